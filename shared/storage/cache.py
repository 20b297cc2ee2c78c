"""This machine's cache folder, and the bounded part of it that holds downloads."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shared.log import log
from shared.storage import disk, files, gcs
from shared.storage.file import File, crc32c_of_file

_DEFAULT_LIMIT_GB = 20
_WORTH_ANNOUNCING_BYTES = 100_000_000


def folder(purpose: str) -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("TRAINYARD_CACHE") or user_cache / "trainyard").absolute() / purpose
    path.mkdir(parents=True, exist_ok=True)
    return path


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@contextlib.contextmanager
def exclusive(purpose: str) -> Iterator[Path]:
    """`folder(purpose)`, once no other process of this machine is changing it."""
    path = folder(purpose)
    with (path / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield path


def local_file(file: File) -> Path:
    if not files.is_remote(file.path):
        return Path(file.path)
    name = file.path.rsplit("/", 1)[1]
    return local_folder({name: file}) / name


def local_prefix(prefix: str) -> str:
    """For the files PREFIX.*, as of a checkpoint. TensorFlow must never see a gs:// path."""
    if not files.is_remote(prefix):
        return prefix
    folder, name = prefix.rsplit("/", 1)
    return str(local_folder(files.find(folder, f"{name}.")) / name)


def local_folder(objects: Mapping[str, File]) -> Path:
    """A folder that holds each object under its key. Open the files soon: later calls may evict."""
    with exclusive("downloads") as downloads:
        entry = downloads / key({name: (f.path, f.size, f.crc32c) for name, f in objects.items()})
        entry.mkdir(exist_ok=True)
        os.utime(entry)
        _evict(downloads, keep=entry, room=sum(file.size for file in objects.values()))
        for name, file in objects.items():
            copy = entry / name
            if not copy.is_file() or crc32c_of_file(copy) != file.crc32c:
                if file.size >= _WORTH_ANNOUNCING_BYTES:
                    log.info("Downloading %s (%.0f MB).", file.path, file.size / 1e6)
                gcs.get(file.path, copy)
        return entry


def _evict(downloads: Path, keep: Path, room: int) -> None:
    """Removes the entries used longest ago, until `room` more bytes fit."""
    left = float(os.environ.get("TRAINYARD_CACHE_GB", _DEFAULT_LIMIT_GB)) * 1e9 - room
    others = [entry for entry in downloads.iterdir() if entry.is_dir() and entry != keep]
    for entry in sorted(others, key=os.path.getmtime, reverse=True):
        left -= sum(file.size for file in disk.find(str(entry), ""))
        if left < 0:
            shutil.rmtree(entry)
