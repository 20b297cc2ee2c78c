"""What a data flag names: raw text files, or records that may come with a description."""

import dataclasses
import functools
import posixpath
from typing import Any

from shared.data import fingerprint, prepared, tfrecord
from shared.errors import UserError
from shared.storage import files
from shared.storage.file import File


@dataclasses.dataclass(frozen=True)
class Source:
    flag: str
    files: list[File]
    is_raw: bool

    @classmethod
    def of(cls, patterns: str, flag: str, split: str) -> "Source":
        """A folder that :preprocess wrote stands for its records of `split`."""
        found = files.expand(patterns, flag)
        outputs = {
            posixpath.dirname(f.path) for f in found if f.path.endswith(prepared.DESCRIPTION)
        }
        found = [
            file
            for file in found
            if posixpath.dirname(file.path) not in outputs
            or posixpath.basename(file.path).startswith(f"{split}.tfrecord")
        ]
        filled = [file for file in found if file.size]
        if not filled:
            what = f"{found[0].path} is empty" if found else f"{patterns} holds no {split} records"
            raise UserError(f"--{flag}: {what}.")
        # Looking into every remote shard would take a request for each.
        probed = filled[:1] if files.is_remote(filled[0].path) else filled
        kinds = {tfrecord.is_tfrecord(file): file.path for file in probed}
        if len(kinds) > 1:
            raise UserError(
                f"--{flag} mixes records ({kinds[True]}) with a file that is none or is damaged "
                f"({kinds[False]}). Name only one kind."
            )
        return cls(flag, filled, is_raw=False in kinds)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.files[0].path)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint.fingerprint(self.files)

    @functools.cached_property
    def prepared(self) -> dict[str, Any] | None:
        """How :preprocess made these records, if it did."""
        return None if self.is_raw else prepared.description(self.folder)
