"""Names data by its content, so that it may move between folders, disks and buckets."""

import os
from collections.abc import Sequence

from shared.storage import cache, files
from shared.storage.file import File

_REMEMBER_FROM_BYTES = 16_000_000


def checksum(file: File) -> str:
    """Remembered for large local files, so that a restart does not read the whole corpus."""
    if file.crc32c or file.size < _REMEMBER_FROM_BYTES:
        return files.checksum(file)
    status = os.stat(file.path)
    version = (file.path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache.folder("checksums") / cache.key(version)
    if not note.exists():
        files.write_bytes(str(note), files.checksum(file).encode())
    return note.read_text()


def fingerprint(sources: Sequence[File]) -> str:
    digest = cache.key([(file.size, checksum(file)) for file in sources])
    count = "1 file" if len(sources) == 1 else f"{len(sources)} files"
    return f"{count} of {sum(file.size for file in sources):,} bytes, checksum {digest}"
