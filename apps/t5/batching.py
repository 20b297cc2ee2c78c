"""Lays out an update's examples so that little work goes to padding.

Dense layers see one flat list of tokens. Attention sees a row per example, and examples of like
length share a micro-batch.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from apps.t5.examples import Example
from apps.t5.vocabulary import EOS_ID, PAD_ID
from shared.data import packing
from shared.data.packing import Rows


class Side(NamedTuple):
    """What the encoder, or the decoder, reads."""

    ids: Any  # [N]
    packed_row: Any  # [N] the row that each token has in the original's layout
    rows: Rows


class Batch(NamedTuple):
    encoder: Side
    decoder: Side
    labels: Any  # [N] PAD_ID where there is none


# Keeps a device in step with the others when it has no example. It has no label.
FILLER = Example(np.array([EOS_ID]), np.array([PAD_ID]))


def side(sequences: Sequence[np.ndarray], packed_rows: Sequence[int] = ()) -> Side:
    lengths = list(map(len, sequences))
    tokens = packing.token_count(lengths)
    owners = packing.flatten([np.repeat(packed_rows or [0] * len(lengths), lengths)], tokens)
    return Side(packing.flatten(sequences, tokens), owners, packing.one_per_row(lengths, tokens))


def batch(examples: Sequence[Example], packed_rows: Sequence[int] = ()) -> Batch:
    targets = [example.targets for example in examples]
    decoder = side([np.append(PAD_ID, ids[:-1]) for ids in targets], packed_rows)
    encoder = side([example.inputs for example in examples], packed_rows)
    return Batch(encoder, decoder, packing.flatten(targets, len(decoder.ids)))


def by_length(
    lengths: Sequence[tuple[int, ...]], tokens: int, replicas: int = 1
) -> Iterator[list[int]]:
    """Groups of indexes, longest first, that give each replica at most `tokens`, once padded."""
    group: list[int] = []
    widest = 0
    for index in sorted(range(len(lengths)), key=lambda index: lengths[index], reverse=True):
        if group and (len(group) // replicas + 1) * max(widest, *lengths[index]) > tokens:
            yield group
            group, widest = [], 0
        group.append(index)
        widest = max(widest, *lengths[index])
    yield group


def microbatches(
    rows: Sequence[Sequence[Example]], replicas: int, tokens: int
) -> list[list[Batch]]:
    """For each pass through the model, a batch per replica."""
    examples = [example for row in rows for example in row]
    owners = [number for number, row in enumerate(rows) for _ in row]
    lengths = [(len(example.inputs), len(example.targets)) for example in examples]
    return [
        [
            batch([examples[i] for i in own] or [FILLER], [owners[i] for i in own])
            for own in (group[replica::replicas] for replica in range(replicas))
        ]
        for group in by_length(lengths, tokens, replicas)
    ]
