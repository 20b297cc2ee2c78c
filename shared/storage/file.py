"""What both kinds of storage say about a file."""

import dataclasses
from pathlib import Path

import google_crc32c


@dataclasses.dataclass(frozen=True)
class File:
    path: str
    size: int
    # A bucket lists checksums. On disk one costs a read, so `files.checksum` finds it on demand.
    crc32c: str | None = None


def crc32c_of_bytes(content: bytes) -> str:
    return f"{google_crc32c.value(content):08x}"


def crc32c_of_file(path: str | Path) -> str:
    """CRC-32C, because it is the one checksum that Cloud Storage keeps for every object."""
    value = 0
    with open(path, "rb") as stream:
        while chunk := stream.read(1 << 20):
            value = google_crc32c.extend(value, chunk)
    return f"{value:08x}"
