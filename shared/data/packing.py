"""Lays out sequences so that no work goes to padding.

Dense layers see one flat list of N tokens. Attention sees the same tokens in R rows of W slots,
several sequences to a row.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# CPU kernels are built per shape. Rounding keeps the shapes few, at a cost of a few tokens.
_TOKEN_MULTIPLE = 32
_WIDTH_MULTIPLE = 16


class Rows(NamedTuple):
    """Where each token sits. NumPy arrays here, and tensors inside a compiled step."""

    slots: Any  # [R, W] the token in each slot; N in an empty slot
    places: Any  # [N] each token's slot, as row * W + column; R * W for a filler token
    segments: Any  # [R, W] the number of the slot's sequence, from 1; 0 in an empty slot


@dataclasses.dataclass(frozen=True)
class Capacity:
    """One shape for every micro-batch, so that XLA compiles once."""

    examples: int
    rows: int
    width: int


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _first_fit(lengths: Sequence[int], width: int) -> list[list[int]]:
    """The sequences of each row. Placing the longest first leaves little space over."""
    rows: list[list[int]] = []
    free = np.full(len(lengths), width)
    for sequence in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        row = int(np.argmax(free >= lengths[sequence]))
        if row == len(rows):
            rows.append([])
        rows[row].append(sequence)
        free[row] -= lengths[sequence]
    return rows


def _lay_out(
    lengths: Sequence[int], rows: Sequence[Sequence[int]], shape: tuple[int, int], tokens: int
) -> Rows:
    slots, segments = np.full(shape, tokens, np.int32), np.zeros(shape, np.int32)
    places = np.full(tokens, slots.size, np.int32)
    starts = np.cumsum([0, *lengths])
    for row, sequences in enumerate(rows):
        column = 0
        for sequence in sequences:
            own = np.arange(starts[sequence], starts[sequence + 1])
            slots[row, column : column + len(own)] = own
            segments[row, column : column + len(own)] = sequence + 1
            places[own] = row * shape[1] + column + np.arange(len(own))
            column += len(own)
    return Rows(slots, places, segments)


def token_count(lengths: Sequence[int]) -> int:
    return round_up(sum(lengths), _TOKEN_MULTIPLE)


def pack(lengths: Sequence[int], capacity: Capacity | None = None) -> Rows:
    """Rows for sequences that follow one another in the flat list."""
    if capacity:
        shape = (capacity.rows, capacity.width)
        return _lay_out(lengths, _first_fit(lengths, capacity.width), shape, shape[0] * shape[1])
    width = round_up(max(lengths), _WIDTH_MULTIPLE)
    rows = _first_fit(lengths, width)
    return _lay_out(lengths, rows, (len(rows), width), token_count(lengths))


def one_per_row(lengths: Sequence[int], tokens: int, shape: tuple[int, int] | None = None) -> Rows:
    """Sequence i in row i, for a flat list of `tokens` tokens."""
    shape = shape or (len(lengths), round_up(max(lengths), _WIDTH_MULTIPLE))
    return _lay_out(lengths, [[index] for index in range(len(lengths))], shape, tokens)


def flatten(sequences: Sequence[np.ndarray], tokens: int, filler: int = 0) -> np.ndarray:
    flat = np.full(tokens, filler, np.int32)
    real = np.concatenate(sequences)
    flat[: len(real)] = real
    return flat


def _rows_needed(examples: Sequence[T], lengths: Callable[[T], Sequence[int]], width: int) -> int:
    return len(_first_fit([length for example in examples for length in lengths(example)], width))


def choose_capacity(
    samples: Sequence[Sequence[T]],
    lengths: Callable[[T], Sequence[int]],
    least: Capacity,
) -> Capacity:
    """Grows `least`, which fits any one example, to the rows that the sample batches need."""
    needed = max(_rows_needed(sample, lengths, least.width) for sample in samples)
    return dataclasses.replace(least, rows=max(needed, least.rows))


def split_to_fit(
    examples: Sequence[T], lengths: Callable[[T], Sequence[int]], capacity: Capacity | None
) -> list[Sequence[T]]:
    """Halves a micro-batch that is too large. Adding the halves' gradients gives the same sum."""
    if not capacity or _rows_needed(examples, lengths, capacity.width) <= capacity.rows:
        return [examples]
    half = len(examples) // 2
    return [
        part
        for examples_half in (examples[:half], examples[half:])
        for part in split_to_fit(examples_half, lengths, capacity)
    ]
