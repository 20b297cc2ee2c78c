"""Examples from record files, in file order or in a shuffled order that can be resumed at once.

An epoch shuffles the shards, takes them a window at a time, and shuffles all the records of a
window. Records stay on disk, and only their offsets are in memory.
"""

import collections
import contextlib
import dataclasses
import itertools
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np

from shared.data import fingerprint, tfrecord
from shared.data.rows import BadRow, RowCheck, report_left_out
from shared.data.shuffle import permutation
from shared.errors import UserError
from shared.storage import cache, disk, files
from shared.storage.file import File

T = TypeVar("T")

# Shards per window. Local ones are bounded by open files, remote ones by the wait to download.
_LOCAL_WINDOW = 128
_REMOTE_WINDOW = 8
# Bounds a window's offsets in memory, and its downloads on disk.
_WINDOW_BYTES = 2_000_000_000


@dataclasses.dataclass(frozen=True)
class Position:
    """Where the next example is. A checkpoint holds one, so resuming replays nothing."""

    window_shards: int
    epoch: int = 0
    window: int = 0
    offset: int = 0


@dataclasses.dataclass
class _Shard:
    file: File
    stream: BinaryIO
    spans: np.ndarray  # The offset and length of each usable record.


class RecordDataset(Generic[T]):
    def __init__(
        self,
        shards: Sequence[File],
        parse: Callable[[bytes], T],
        parse_settings: Any,
        skip_bad_rows: bool,
    ) -> None:
        """`parse` may raise BadRow or LeftOut. `parse_settings` is JSON data that decides when."""
        self._shards = list(shards)
        self._parse = parse
        self._verdict_key = (parse_settings, skip_bad_rows)
        self._skip_bad_rows = skip_bad_rows
        self._is_remote = any(files.is_remote(shard.path) for shard in shards)
        self._reported: set[File] = set()

    def check(self) -> int | None:
        """Checks and counts every local record. A remote shard is checked when first read."""
        if self._is_remote:
            return None
        count, left_out = 0, collections.Counter[str]()
        for file in self._shards:
            with open(file.path, "rb") as stream:
                spans, reasons = self._index(file, stream)
            count += len(spans)
            left_out.update(reasons)
        self._reported.update(self._shards)
        report_left_out(left_out)
        if not count:
            raise self._empty()
        return count

    def _empty(self) -> UserError:
        others = " and the files with it" if len(self._shards) > 1 else ""
        return UserError(f"No usable example in {self._shards[0].path}{others}.")

    def _index(self, file: File, stream: BinaryIO) -> tuple[np.ndarray, dict[str, int]]:
        name = cache.key(file.size, fingerprint.checksum(file), self._verdict_key)
        path = cache.folder("indexes") / name
        if not path.exists():
            check, usable, number = RowCheck(self._skip_bad_rows), [], 1
            try:
                for span in tfrecord.spans(stream):
                    with check.row(f"{file.path}, record {number}"):
                        self._parse(tfrecord.read(stream, *span))
                        usable.append(span)
                    number += 1
            except BadRow:
                with check.row(f"{file.path}, record {number}"):
                    raise
            with disk.replacing(path) as temporary, temporary.open("wb") as index:
                spans = np.array(usable, np.int64).reshape(-1, 2)
                np.savez(index, spans=spans, left_out=json.dumps(check.left_out))
        with np.load(path) as index:
            return index["spans"], json.loads(index["left_out"].item())

    def _open(self, file: File, stack: contextlib.ExitStack) -> _Shard:
        stream = stack.enter_context(cache.local_file(file).open("rb"))
        spans, left_out = self._index(file, stream)
        if file not in self._reported:
            self._reported.add(file)
            report_left_out(left_out)
        return _Shard(file, stream, spans)

    def _read(self, shard: _Shard, index: int) -> T:
        try:
            return self._parse(tfrecord.read(shard.stream, *shard.spans[index].tolist()))
        except BadRow as problem:
            raise UserError(f"{shard.file.path} changed while in use: {problem}.") from None

    def __iter__(self) -> Iterator[T]:
        count = 0
        for file in self._shards:
            with contextlib.ExitStack() as stack:
                shard = self._open(file, stack)
                count += len(shard.spans)
                yield from (self._read(shard, index) for index in range(len(shard.spans)))
        if not count:
            raise self._empty()

    def start(self) -> Position:
        return Position(_REMOTE_WINDOW if self._is_remote else _LOCAL_WINDOW)

    def _windows(self, seed: int, epoch: int, window_shards: int) -> list[list[File]]:
        windows: list[list[File]] = [[]]
        for index in permutation(len(self._shards), seed, epoch):
            shard, window = self._shards[index], windows[-1]
            full = sum(file.size for file in window) + shard.size > _WINDOW_BYTES
            if window and (full or len(window) == window_shards):
                windows.append([])
            windows[-1].append(shard)
        return windows

    def shuffled(self, seed: int, position: Position) -> Iterator[tuple[T, Position]]:
        """Endless examples from `position` on, each with the position that follows it."""
        size, first_window, first_offset = position.window_shards, position.window, position.offset
        for epoch in itertools.count(position.epoch):
            windows = self._windows(seed, epoch, size)
            found = first_window + first_offset
            for number in range(first_window, len(windows)):
                with contextlib.ExitStack() as stack:
                    shards = [self._open(file, stack) for file in windows[number]]
                    ends = np.cumsum([len(shard.spans) for shard in shards])
                    order = permutation(int(ends[-1]), seed, epoch, number + 1)
                    found += len(order)
                    for offset in range(first_offset, len(order)):
                        if offset == len(order) // 2 and number + 1 < len(windows):
                            _download_ahead(windows[number + 1])
                        owner = int(np.searchsorted(ends, order[offset], side="right"))
                        # Counted from the shard's end.
                        example = self._read(shards[owner], int(order[offset] - ends[owner]))
                        yield example, Position(size, epoch, number, offset + 1)
                first_offset = 0
            first_window = 0
            if not found:
                raise self._empty()


class InFileOrder(RecordDataset[T]):
    """For benchmarks, where a peer must get the same examples in each update."""

    def shuffled(self, seed: int, position: Position) -> Iterator[tuple[T, Position]]:
        while True:
            yield from ((example, position) for example in self)


def _download_ahead(window: Sequence[File]) -> None:
    def download() -> None:
        # The reader meets the same failure if it lasts, and reports it.
        with contextlib.suppress(Exception):
            for file in window:
                cache.local_file(file)

    threading.Thread(target=download, daemon=True).start()
