"""The simplest data: each filled line of users' text files is an example, as UTF-8."""

from pathlib import Path

from shared.data import prepared, text
from shared.data.dataset import RecordDataset
from shared.data.rows import RowCheck, report_left_out
from shared.data.sources import Source
from shared.errors import UserError


def dataset(patterns: str, flag: str, skip_bad_rows: bool) -> tuple[RecordDataset[bytes], str]:
    """The examples, and the data's fingerprint."""
    source, check = Source.of(patterns, flag, "lines"), RowCheck(skip_bad_rows)

    def build(folder: Path) -> prepared.Details:
        lines = (line for file in source.files for _, line in text.lines(file, check))
        prepared.write_shards((line.encode() for line in lines if line.strip()), folder, "lines")
        if not prepared.shards(folder, "lines"):
            raise UserError(f"--{flag}: no usable line in {source.files[0].path}.")
        return {"left_out": check.left_out}

    folder, details = prepared.cached(["lines", source.fingerprint, skip_bad_rows], build)
    report_left_out(details["left_out"])
    return RecordDataset(
        prepared.shards(folder, "lines"), bytes, "lines", False
    ), source.fingerprint
