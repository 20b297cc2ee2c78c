"""Examples as the arrays that the model reads: a flat list of N tokens, with no padding between."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apps.gpt2.examples import Example
from shared.data import packing
from shared.data.packing import Capacity, Rows


class Tokens(NamedTuple):
    ids: Any  # [N]
    positions: Any  # [N]
    rows: Rows


class Batch(NamedTuple):
    tokens: Tokens
    labels: Any  # [N] the next id; -1 for a filler token


def tokens(sequences: Sequence[Any], rows: Rows) -> Tokens:
    count = len(rows.places)
    positions = [np.arange(len(sequence)) for sequence in sequences]
    return Tokens(packing.flatten(sequences, count), packing.flatten(positions, count), rows)


def batch(examples: Sequence[Example], capacity: Capacity | None = None) -> Batch:
    rows = packing.pack([len(example.inputs) for example in examples], capacity)
    labels = packing.flatten([example.targets for example in examples], len(rows.places), -1)
    return Batch(tokens([example.inputs for example in examples], rows), labels)
