"""Streams a layer's archive. Its bytes follow from names and contents alone."""

import contextlib
import dataclasses
import gzip
import hashlib
import importlib.util
import io
import json
import marshal
import os
import posixpath
import tarfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO


@dataclasses.dataclass(frozen=True)
class Link:
    target: str


@dataclasses.dataclass(frozen=True)
class Folder:
    mode: int = 0o755


@dataclasses.dataclass(frozen=True)
class Script:
    text: str


# By path in the image, without the first slash.
Entries = dict[str, Path | bytes | Link | Folder | Script]


class _Digesting:
    def __init__(self, stream: BinaryIO | gzip.GzipFile) -> None:
        self._stream, self.sha256 = stream, hashlib.sha256()

    def write(self, content: bytes) -> int:
        self.sha256.update(content)
        return self._stream.write(content)


def _bytecode(name: str, source: bytes) -> Iterator[tuple[str, bytes]]:
    """The image's user cannot write it, and would otherwise compile a framework at every start."""
    # Packages ship templates and samples that are not valid Python.
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        code = compile(source, f"/{name}", "exec", dont_inherit=True)
        # The flag 1 means that no time stamp is checked.
        header = importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + importlib.util.source_hash(source)
        yield importlib.util.cache_from_source(name), header + marshal.dumps(code)


def _expanded(entries: Entries) -> Iterator[tuple[str, Any]]:
    """In order, with bytecode, and with each folder before what it holds."""
    seen = {""}

    def with_parents(name: str, entry: Any) -> Iterator[tuple[str, Any]]:
        if name not in seen:
            yield from with_parents(posixpath.dirname(name), Folder())
            seen.add(name)
            yield name, entry

    for name, entry in sorted(entries.items()):
        yield from with_parents(name, entry)
        if name.endswith(".py") and isinstance(entry, Path):
            for compiled in _bytecode(name, entry.read_bytes()):
                yield from with_parents(*compiled)


def _add(archive: tarfile.TarFile, name: str, entry: Any) -> None:
    # Root owns it, and its time is 0.
    member = tarfile.TarInfo(name)
    if isinstance(entry, Folder):
        member.type, member.mode = tarfile.DIRTYPE, entry.mode
        archive.addfile(member)
    elif isinstance(entry, Link):
        member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o777, entry.target
        archive.addfile(member)
    elif isinstance(entry, Path):
        with entry.open("rb") as stream:
            status = os.fstat(stream.fileno())
            member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            archive.addfile(member, stream)
    else:
        content = entry.text.encode() if isinstance(entry, Script) else entry
        member.size, member.mode = len(content), 0o755 if isinstance(entry, Script) else 0o644
        archive.addfile(member, io.BytesIO(content))


def write(entries: Entries, path: Path, description: Path) -> None:
    with path.open("wb") as file:
        packed: Any = _Digesting(file)
        with gzip.GzipFile("", "wb", 1, packed, mtime=0) as compressor:
            plain: Any = _Digesting(compressor)
            with tarfile.open(fileobj=plain, mode="w|", bufsize=1 << 16) as archive:
                for name, entry in _expanded(entries):
                    _add(archive, name, entry)
    digests: Mapping[str, str] = {
        "digest": packed.sha256.hexdigest(),
        "diff_id": plain.sha256.hexdigest(),
    }
    description.write_text(json.dumps(digests))
