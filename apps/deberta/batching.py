"""Masks rows, and lays them out as a flat list of N tokens, with P predictions among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apps.deberta.config import Config
from apps.deberta.rows import Row
from shared.data import packing
from shared.data.packing import Capacity, Rows

_HIDDEN_SHARE = 0.85


class Masks(NamedTuple):
    """Of one row."""

    positions: np.ndarray
    is_hidden: np.ndarray  # The others keep their token, and are predicted all the same.
    draws: np.ndarray  # From [0, 1): they choose the generator's samples.


class Tokens(NamedTuple):
    ids: Any  # [N]
    positions: Any  # [N]
    segments: Any  # [N]
    sequences: Any  # [N] the number of the token's row, from 1; 0 for a filler
    rows: Rows


class Batch(NamedTuple):
    tokens: Tokens  # Unmasked.
    masked_ids: Any  # [N]
    places: Any  # [P] the token that each prediction is for; N for a filler
    draws: Any  # [P]


class Masking:
    def __init__(self, config: Config) -> None:
        self._share, self._most = config.objective.mask_prob, config.most_predictions
        self._mask_id = config.objective.mask_token_id
        self.is_candidate = np.ones(config.model.vocab_size, bool)
        self.is_candidate[config.objective.ignored] = False

    def count(self, row: Row) -> int:
        wanted = min(max(round(self._share * len(row.ids)), 1), self._most)
        return min(wanted, int(self.is_candidate[row.ids].sum()))

    def masks(self, row: Row) -> Masks:
        count, candidates = self.count(row), np.flatnonzero(self.is_candidate[row.ids])
        # Raw bits, because NumPy keeps only their stream the same between versions.
        bits = np.random.PCG64(row.draw).random_raw(len(candidates) + 2 * count)
        keys, coins, draws = np.split(bits >> 40, [len(candidates), len(candidates) + count])
        positions = np.sort(candidates[np.argsort(keys, kind="stable")[:count]])
        return Masks(positions, coins < _HIDDEN_SHARE * 2**24, (draws / 2**24).astype(np.float32))

    def batch(self, rows: Sequence[Row], capacity: Capacity | None = None) -> Batch:
        laid_out, masks = tokens(rows, capacity), [self.masks(row) for row in rows]
        starts = np.cumsum([0, *(len(row.ids) for row in rows[:-1])])
        places = np.concatenate(
            [start + own.positions for start, own in zip(starts, masks, strict=True)]
        )
        masked_ids = laid_out.ids.copy()
        masked_ids[places[np.concatenate([own.is_hidden for own in masks])]] = self._mask_id
        slots = packing.token_count([len(places) or 1])
        if capacity:
            # Rounding adds at most one prediction to each row.
            by_tokens = int(self._share * len(masked_ids)) + capacity.examples + 1
            slots = min(capacity.examples * self._most, by_tokens)
        draws = np.zeros(slots, np.float32)
        draws[: len(places)] = np.concatenate([own.draws for own in masks])
        return Batch(laid_out, masked_ids, packing.flatten([places], slots, len(masked_ids)), draws)


def tokens(rows: Sequence[Row], capacity: Capacity | None = None) -> Tokens:
    lengths = [len(row.ids) for row in rows]
    packed = packing.pack(lengths, capacity)
    columns = (
        [row.ids for row in rows],
        [np.arange(length) for length in lengths],
        [row.segments for row in rows],
        [np.full(length, number) for number, length in enumerate(lengths, 1)],
    )
    ids, positions, segments, sequences = (packing.flatten(c, len(packed.places)) for c in columns)
    return Tokens(ids, positions, segments, sequences, packed)
