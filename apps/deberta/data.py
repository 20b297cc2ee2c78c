"""From --train_data or --eval_data to rows. Raw files are tokenized once, and cached."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from apps.deberta import config, rows, tokenizer
from apps.deberta.config import Config
from apps.deberta.rows import Packing, Row
from apps.deberta.tokenizer import Tokenizer
from shared.data import prepared, text
from shared.data.dataset import Position, RecordDataset
from shared.data.feed import batched
from shared.data.rows import LeftOut, RowCheck, report_left_out
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import progress

Part = Literal["training", "held out", "all"]
_LINES_AT_ONCE = 2000


class Rows(RecordDataset[Row]):
    """A row's masks follow from its place in the order, whatever rank or batch it falls in."""

    def __iter__(self) -> Iterator[Row]:
        return (row._replace(draw=(index,)) for index, row in enumerate(super().__iter__()))

    def shuffled(self, seed: int, position: Position) -> Iterator[tuple[Row, Position]]:
        for row, after in super().shuffled(seed, position):
            yield row._replace(draw=(seed, after.epoch, after.window, after.offset)), after


def _lines(source: Source, check: RowCheck, blanks_separate: bool = True) -> Iterator[str]:
    """With an empty one wherever a document ends."""
    for file in source.files:
        stripped = (line.strip() for _, line in text.lines(file, check))
        yield from (line for line in stripped if line or blanks_separate)
        yield ""


def learn_tokenizer(source: Source, size: int, lower_case: bool, skip_bad_rows: bool) -> Tokenizer:
    def build(folder: Path) -> dict[str, Any]:
        log.info("Learning a tokenizer of up to %d pieces.", size)
        lines = filter(None, _lines(source, RowCheck(skip_bad_rows)))
        learned = tokenizer.learn(map(str.lower, lines) if lower_case else lines, size)
        (folder / tokenizer.FILE).write_bytes(learned.content)
        return {}

    recipe = ["deberta tokenizer", source.fingerprint, size, lower_case, skip_bad_rows]
    return tokenizer.load(str(prepared.cached(recipe, build)[0]))


def records(
    source: Source,
    words: Tokenizer,
    rules: Packing,
    check: RowCheck,
    tally: collections.Counter[str] | None = None,
) -> Iterator[bytes]:
    """`tally` counts the tokens, and those that are cut."""
    tally = collections.Counter() if tally is None else tally
    paragraphs = (
        ids if line else None
        for lines in batched(_lines(source, check, rules.blanks_separate_docs), _LINES_AT_ONCE)
        for line, ids in zip(lines, words.encode(lines), strict=True)
    )
    packed = rows.pack(paragraphs, rules, (words.ids["cls"], words.ids["sep"]), tally)
    for row in progress.counted(packed, "row"):
        yield row.record(rules.max_seq_length, words.ids["pad"])
    if not tally["tokens"]:
        raise UserError(f"--{source.flag}: no text in {source.files[0].path}.")
    if tally["cut"]:
        log.warning(
            "%d of %d tokens did not fit their rows and were cut. --keep_overflow keeps them.",
            *(tally["cut"], tally["tokens"]),
        )


def _tokenized(source: Source, words: Tokenizer, length: int, skip_bad_rows: bool) -> Path:
    rules, check = Packing(length), RowCheck(skip_bad_rows)

    def build(folder: Path) -> dict[str, Any]:
        prepared.write_shards(records(source, words, rules, check), folder, config.RECORDS)
        return {"left_out": check.left_out}

    digest = hashlib.sha256(words.content).hexdigest()
    recipe = ["deberta rows", source.fingerprint, dataclasses.asdict(rules), digest, skip_bad_rows]
    folder, details = prepared.cached(recipe, build)
    report_left_out(details["left_out"], "line")
    return folder


def load(
    source: Source,
    chosen: Config,
    words: Tokenizer | None,
    skip_bad_rows: bool,
    part: Part,
) -> tuple[Rows, int | None]:
    """The rows, and their number unless they are in a bucket."""
    shards, length = source.files, chosen.text.max_seq_length
    if source.is_raw:
        if words is None:
            raise UserError(f"--{source.flag} is text, so --vocab_file must name a tokenizer.")
        shards = prepared.shards(_tokenized(source, words, length, skip_bad_rows), config.RECORDS)
    elif words and source.prepared and source.prepared["tokenizer"] != words.fingerprint:
        raise UserError(
            f"--{source.flag} was prepared with another tokenizer than this run's. "
            "Prepare it again, with the run's as --vocab_file."
        )
    percent = 0 if part == "all" else chosen.text.held_out_percent
    rules = (length, chosen.model.vocab_size, percent, part == "held out")

    def parse(record: bytes) -> Row:
        row = rows.parse_record(record, length, chosen.model.vocab_size)
        if row.is_held_out(percent) != (part == "held out"):
            raise LeftOut("kept for training" if part == "held out" else "held out for evaluation")
        return row

    dataset = Rows(shards, parse, ["deberta", rules], skip_bad_rows)
    if count := dataset.check():
        log.info("--%s%s: %d rows.", source.flag, f", {part}" if percent else "", count)
    return dataset, count
