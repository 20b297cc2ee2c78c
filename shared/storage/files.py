"""One way to use a path, on disk or in a bucket. Paths are strings that `resolve` has seen."""

import contextlib
import glob
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from shared.errors import UserError
from shared.storage import disk, gcs
from shared.storage.file import File, crc32c_of_file

# Names a file that is built into the program, by its path in the repository.
EMBEDDED = "embedded:"
# Without this mark, a copy that was cut short would look like files of the user's.
_COPYING = ".copying"


def resolve(path: str) -> str:
    """The form of a user's path that means the same from any directory."""
    if remote := re.match(r"(?:gs://|/gcs/)(.*)", path):
        return "gs://" + re.sub("/+", "/", remote[1]).strip("/")
    if path.startswith(EMBEDDED):
        return path
    if scheme := re.match(r"\w+://", path):
        raise UserError(f"{path}: paths are local or gs://, and {scheme[0]} is neither.")
    return os.path.abspath(os.path.expanduser(path))


def is_remote(path: str) -> bool:
    return path.startswith("gs://")


def _backend(path: str) -> Any:
    return gcs if is_remote(path) else disk


def join(folder: str, *names: str) -> str:
    return "/".join([folder, *names])


def stat(path: str) -> File | None:
    """None unless `path` is a file."""
    return _backend(path).stat(path)


def find(folder: str, prefix: str = "") -> dict[str, File]:
    """The files at any depth whose path below `folder` starts with `prefix`, by that path."""
    found = _backend(folder).find(folder, prefix)
    return {file.path[len(folder) + 1 :]: file for file in sorted(found, key=lambda f: f.path)}


def checksum(file: File) -> str:
    return file.crc32c or crc32c_of_file(file.path)


def read_bytes(path: str) -> bytes:
    return _backend(path).read_bytes(path)


def write_bytes(path: str, content: bytes) -> None:
    _backend(path).write_bytes(path, content)


def read_json(path: str) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def write_json(path: str, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2).encode() + b"\n")


def put(source: Path, path: str) -> None:
    _backend(path).put(source, path)


def remove(path: str) -> None:
    _backend(path).remove(path)


def check_writable(folder: str) -> None:
    """Fails now, with the reason, rather than at the first save. Leaves nothing behind."""
    if is_remote(folder):
        probe = join(folder, f".write-test-{uuid.uuid4().hex}")
        write_bytes(probe, b"test")
        remove(probe)
        return
    nearest = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error


def was_cut_short(folder: str) -> bool:
    """Whether `output_folder` began to fill it, and did not finish."""
    return stat(join(folder, _COPYING)) is not None


def refuse_clashes(folder: str, last: str, names: Iterable[str]) -> None:
    """As `output_folder` will, for a caller who would rather know before the work."""
    present = find(folder).keys()
    if not {last, _COPYING} & present and (clashes := set(names) & present):
        raise UserError(f"{folder} already holds {min(clashes)}. Choose another folder.")


@contextlib.contextmanager
def output_folder(folder: str, last: str) -> Iterator[Path]:
    """Gives a scratch folder, and copies it to `folder` if the block succeeds.

    The file named `last` marks the output as complete. A folder that holds other things than an
    earlier output with that mark is refused, so nothing of the user's is overwritten.
    """
    check_writable(folder)
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        made = find(scratch)
        refuse_clashes(folder, last, made)
        write_bytes(join(folder, _COPYING), b"copying\n")
        remove(join(folder, last))
        for name in sorted(made, key=lambda name: name == last):
            put(Path(made[name].path), join(folder, name))
        remove(join(folder, _COPYING))


def _patterns(patterns: str) -> list[str]:
    if not is_remote(resolve(patterns)) and os.path.exists(patterns):
        return [patterns]
    return [pattern.strip() for pattern in patterns.split(",") if pattern.strip()]


def resolve_patterns(patterns: str) -> str:
    return ",".join(map(resolve, _patterns(patterns)))


def expand(patterns: str, flag: str) -> list[File]:
    """The files that comma-separated files, folders and globs name. Each part must match."""
    matched = []
    for pattern in map(resolve, _patterns(patterns)):
        if pattern.startswith(EMBEDDED):
            pattern = embedded(pattern.removeprefix(EMBEDDED))
        found = [file] if (file := stat(pattern)) else _visible(find(pattern))
        if not found and glob.has_magic(pattern):
            found = sorted(_backend(pattern).glob(pattern), key=lambda file: file.path)
        if not found:
            raise UserError(f"--{flag}: no file matches {pattern}.")
        matched += found
    if not matched:
        raise UserError(f"--{flag} is needed: give files, folders or globs.")
    return matched


def _visible(listing: dict[str, File]) -> list[File]:
    return [file for name, file in listing.items() if not re.search(r"(^|/)\.", name)]


def embedded(repository_path: str) -> str:
    from runfiles import Runfiles

    return Runfiles.Create().Rlocation(f"trainyard/{repository_path}", source_repo="")
