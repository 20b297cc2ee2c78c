"""Cuts paragraphs into examples, and reads and writes the original's records of them."""

import collections
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from apps.gpt2.config import Text
from apps.gpt2.vocabulary import Vocabulary
from shared.data import tfrecord
from shared.data.rows import BadRow

Paragraphs = Iterable[list[int] | None]


class Example(NamedTuple):
    inputs: Any
    targets: Any  # The id that follows each input.

    def record(self) -> bytes:
        return tfrecord.encode({"inputs": list(self.inputs), "targets": list(self.targets)})

    def is_held_out(self, percent: int) -> bool:
        """By content, so that it needs no second file, and copies all fall on one side."""
        return zlib.crc32(np.asarray(self.targets, "<i4").tobytes()) % 100 < percent

    def text_bytes(self, words: Vocabulary) -> int:
        """Of the text that the targets spell. An end mark stands for one line end."""
        sizes = np.where(self.targets == words.eos_id, 1, words.piece_bytes[self.targets])
        added = np.count_nonzero(self.inputs == words.bos_id) if words.adds_space else 0
        return int(sizes.sum() - added)


def cut(
    paragraphs: Paragraphs, words: Vocabulary, rules: Text, left_out: collections.Counter[str]
) -> Iterator[Example]:
    length = rules.example_length
    if rules.examples == "blocks":
        pairs = _document_pairs(paragraphs, words)
        while block := list(itertools.islice(pairs, length)):
            yield Example(*zip(*block, strict=True))
        return
    for ids in paragraphs:
        if ids is None:
            continue
        if len(ids) <= rules.min_seq_len:
            left_out[f"at most {rules.min_seq_len} tokens long (--min_seq_len)"] += 1
            continue
        inputs, targets = [words.bos_id, *ids], [*ids, words.eos_id]
        for start in range(0, len(inputs), length):
            yield Example(inputs[start : start + length], targets[start : start + length])


def _document_pairs(paragraphs: Paragraphs, words: Vocabulary) -> Iterator[tuple[int, int]]:
    for is_break, document in itertools.groupby(paragraphs, key=lambda ids: ids is None):
        if not is_break:
            ids = (token for paragraph in document for token in paragraph or ())
            yield from itertools.pairwise(itertools.chain([words.bos_id], ids, [words.eos_id]))


def parse_record(record: bytes, vocab_size: int, pad_id: int, longest: int) -> Example:
    features = tfrecord.Features(record)
    inputs, targets = (features.integers(name, vocab_size) for name in Example._fields)
    if len(inputs) != len(targets):
        raise BadRow(f"{len(inputs)} inputs, but {len(targets)} targets")
    length = int(np.count_nonzero(targets != pad_id))
    if not length:
        raise BadRow("no targets")
    if pad_id in targets[:length]:
        raise BadRow(f"the padding id {pad_id} comes before the last target")
    if length > longest:
        raise BadRow(f"{length} tokens, but --example_length and --max_seq_len allow {longest}")
    return Example(inputs[:length], targets[:length])
