"""Files on a local disk. A file that is written appears whole or not at all, and is durable."""

import contextlib
import glob as globbing
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from shared.storage.file import File


def stat(path: str) -> File | None:
    with contextlib.suppress(FileNotFoundError):
        if os.path.isfile(path):
            return File(path, os.path.getsize(path))
    return None


def _existing(paths: Iterator[str]) -> list[File]:
    return [found for path in paths if (found := stat(path))]


def find(folder: str, prefix: str) -> list[File]:
    def below(top: str) -> Iterator[str]:
        yield top
        for parent, _, names in os.walk(top, followlinks=True):
            yield from (os.path.join(parent, name) for name in names)

    tops = globbing.iglob(globbing.escape(f"{folder}/{prefix}") + "*", include_hidden=True)
    return _existing(path for top in tops for path in below(top))


def glob(pattern: str) -> list[File]:
    return _existing(globbing.iglob(pattern, recursive=True))


def read_bytes(path: str) -> bytes:
    return Path(path).read_bytes()


def is_temporary(name: str) -> bool:
    """Whether `replacing` made this name. A killed process leaves such files behind."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.tmp", os.path.basename(name)))


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Gives a temporary name, which becomes `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        move(temporary, str(path))
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: str, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def put(source: Path, path: str) -> None:
    with replacing(path) as temporary:
        shutil.copyfile(source, temporary)


def move(source: Path, path: str) -> None:
    """Renames within one file system."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sync(source)
    os.replace(source, path)
    sync(Path(path).parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    Path(path).unlink(missing_ok=True)


def remove_empty_folders(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
