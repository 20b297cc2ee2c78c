"""Tokenized data: record files, then `prepared.json`, which says how they were made."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shared import versions
from shared.data import tfrecord
from shared.storage import cache, disk, files
from shared.storage.file import File

DESCRIPTION = "prepared.json"
_SHARD_BYTES = 64_000_000

Details = dict[str, Any]


def _describe(folder: Path, details: Mapping[str, Any]) -> None:
    files.write_json(str(folder / DESCRIPTION), versions.stamped(details))


def description(folder: str) -> Details | None:
    path = files.join(folder, DESCRIPTION)
    if files.stat(path) is None:
        return None
    details: Details = files.read_json(path)
    versions.refuse_newer(details, path)
    return details


@contextlib.contextmanager
def output(folder: str, details: Mapping[str, Any]) -> Iterator[Path]:
    """Gives a scratch folder for records, which then replace those of an earlier output."""
    earlier = (description(folder) or {}).get("sizes", {})
    with files.output_folder(folder, last=DESCRIPTION) as scratch:
        yield scratch
        sizes = _sizes(scratch)
        _describe(scratch, {**details, "sizes": sizes})
        # Old shards would be read along with the new ones.
        for name in earlier.keys() - sizes.keys():
            files.remove(files.join(folder, name))


def cached(recipe: Any, build: Callable[[Path], Mapping[str, Any]]) -> tuple[Path, Details]:
    """The folder that `build` fills, and what it returned. It runs once per `recipe`.

    The recipe is JSON data that holds all that the result depends on.
    """
    with cache.exclusive(f"prepared/{cache.key(versions.FORMAT_VERSION, recipe)}") as entry:
        folder = entry / "data"
        details = description(str(folder))
        if details is None or details["sizes"] != _sizes(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            details = {**build(folder), "sizes": _sizes(folder)}
            for name in details["sizes"]:
                disk.sync(folder / name)
            _describe(folder, details)
        return folder, details


def _sizes(folder: Path) -> dict[str, int]:
    return {name: f.size for name, f in files.find(str(folder)).items() if name != DESCRIPTION}


def write_shards(records: Iterable[bytes], folder: Path, split: str) -> None:
    """Writes `SPLIT.tfrecord-00000` and on, in order."""
    remaining = iter(records)
    for number, first in enumerate(remaining):
        with (folder / f"{split}.tfrecord-{number:05d}").open("wb") as shard:
            for record in itertools.chain([first], remaining):
                shard.write(tfrecord.frame(record))
                if shard.tell() >= _SHARD_BYTES:
                    break


def deal(records: Iterable[bytes], paths: Sequence[Path]) -> None:
    """Writes records to `paths` in turn, as the original trainers do."""
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(path.open("wb")) for path in paths]
        for shard, record in zip(itertools.cycle(shards), records):
            shard.write(tfrecord.frame(record))


def shards(folder: str | Path, split: str) -> list[File]:
    return list(files.find(str(folder), f"{split}.tfrecord").values())
