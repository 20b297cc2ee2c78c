"""Prepares the next updates' input in the background, and remembers where training stands."""

import dataclasses
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from shared.data.dataset import Position, RecordDataset
from shared.storage import files

T = TypeVar("T")
U = TypeVar("U")

# Cuts the stream into updates whose sizes depend on the examples.
Grouping = Callable[[Iterator[tuple[T, Position]]], Iterator[list[tuple[T, Position]]]]

_POSITION = "data_position.json"


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


class Feed(Generic[T, U]):
    """Every rank draws the same examples, and `prepare` picks out its own share."""

    def __init__(
        self,
        dataset: RecordDataset[T],
        seed: int,
        examples_per_update: int | Grouping[T],
        prepare: Callable[[list[T]], U],
        checkpoint: Path | None,
    ) -> None:
        self._position = dataset.start()
        # Seconds, in the last `take`.
        self.waited = 0.0
        if checkpoint:
            self._position = Position(**files.read_json(str(checkpoint / _POSITION)))
        stream, size = dataset.shuffled(seed, self._position), examples_per_update
        draws = batched(stream, size) if isinstance(size, int) else size(stream)
        self._ready: queue.Queue[tuple[U, Position] | Exception] = queue.Queue(maxsize=4)

        def fill() -> None:
            try:
                for draw in draws:
                    self._ready.put((prepare([example for example, _ in draw]), draw[-1][1]))
            except Exception as error:
                self._ready.put(error)

        threading.Thread(target=fill, daemon=True).start()

    def take(self) -> U:
        started = time.perf_counter()
        item = self._ready.get()
        self.waited = time.perf_counter() - started
        if isinstance(item, Exception):
            raise item
        update, self._position = item
        return update

    def save(self, checkpoint: Path) -> None:
        files.write_json(str(checkpoint / _POSITION), dataclasses.asdict(self._position))
