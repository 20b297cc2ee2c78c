"""Which examples an update holds, and how they are laid out with little padding.

An update's examples follow from the seed and the step alone. They are sorted by length and dealt
to the ranks, and each rank pads them in parts. The parts' gradients add up to the whole batch's.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from shared.data.packing import round_up
from shared.data.shuffle import permutation

IGNORED = -100
Tensors = dict[str, torch.Tensor]
Row = dict[str, Any]

# Enough for full-speed matrix products on a CPU, and little enough to stay near its caches.
CPU_PART_TOKENS = 2048
_WIDTH_MULTIPLE = 8
_SMALLEST_BUCKET = 64


@dataclasses.dataclass(frozen=True)
class Order:
    """Each epoch is shuffled anew. Like the original, it ends after its last full update."""

    examples: int
    per_update: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        return max(self.examples // self.per_update, 1)

    def indices(self, done: int) -> list[int]:
        epoch, step = divmod(done, self.steps_per_epoch)
        start = step * self.per_update
        return _permutation(self.examples, self.seed, epoch)[start:][: self.per_update].tolist()


_permutation = functools.lru_cache(maxsize=1)(permutation)


@dataclasses.dataclass(frozen=True)
class Buckets:
    """Few shapes, for compiled code: inputs are a power of two wide, or as the longest."""

    rows: int
    longest_input: int
    longest_labels: int

    def shape(self, input_width: int) -> tuple[int, int, int]:
        width = max(1 << (input_width - 1).bit_length(), _SMALLEST_BUCKET)
        return self.rows, min(width, self.longest_input), self.longest_labels


@dataclasses.dataclass(frozen=True)
class Layout:
    pad_id: int
    # Padding never goes past it, since a model may have no later position.
    longest_input: int
    # Most input tokens in a part, padding included. None: a batch is one part.
    part_tokens: int | None = None
    buckets: Buckets | None = None

    def _width(self, length: int) -> int:
        return max(length, min(round_up(length, _WIDTH_MULTIPLE), self.longest_input))

    def parts(self, rows: Sequence[Row]) -> list[Tensors]:
        """`rows` are sorted, longest first. No rows give one part that counts for nothing."""
        if not rows or self.part_tokens is None:
            return [self.pad(rows)]
        parts, start = [], 0
        while start < len(rows):
            left = len(rows) - start
            count = max(self.part_tokens // self._width(len(rows[start]["input_ids"])), 1)
            # A last part of a few rows would cost a whole pass over the weights.
            count = left if left <= count * 5 // 4 else count
            parts.append(self.pad(rows[start : start + count]))
            start += count
        return parts

    def pad(self, rows: Sequence[Row]) -> Tensors:
        def longest(column: str) -> int:
            return max((len(row.get(column, ())) for row in rows), default=0) or 1

        count, width, label_width = len(rows) or 1, longest("input_ids"), longest("labels")
        width = self._width(width)
        if self.buckets:
            count, width, label_width = self.buckets.shape(longest("input_ids"))
        inputs = np.full((count, width), self.pad_id, np.int64)
        labels = np.full((count, label_width), IGNORED, np.int64)
        mask = np.zeros_like(inputs)
        # A filler row attends to one token, because attention to none is not a number.
        mask[:, 0] = 1
        for index, row in enumerate(rows):
            ids, targets = row["input_ids"], row.get("labels", ())
            inputs[index, : len(ids)], mask[index, : len(ids)] = ids, 1
            labels[index, : len(targets)] = targets
        arrays = {"input_ids": inputs, "attention_mask": mask, "labels": labels}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


@dataclasses.dataclass(frozen=True)
class MicroBatch:
    parts: list[Tensors]
    # Of the whole update, over all ranks.
    labels: int
    tokens: int


def longest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -len(row["input_ids"]))


def label_count(rows: Sequence[Row]) -> int:
    return sum(len(row["labels"]) - row["labels"].count(IGNORED) for row in rows)


def micro_batches(
    rows: Sequence[Row], layout: Layout, count: int, rank: int = 0, ranks: int = 1
) -> list[MicroBatch]:
    """One rank's share of an update. Dealing in turn gives the ranks equal work."""
    labels = label_count(rows)
    tokens = labels + sum(len(row["input_ids"]) for row in rows)
    own = longest_first(rows)[rank::ranks]
    size = -(-len(own) // count)
    return [
        MicroBatch(layout.parts(own[number * size : (number + 1) * size]), max(labels, 1), tokens)
        for number in range(count)
    ]
