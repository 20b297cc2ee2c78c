"""Packs paragraphs into the original's rows, and reads and writes its records of them."""

import collections
import dataclasses
import itertools
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shared.data import tfrecord
from shared.data.rows import BadRow
from shared.settings import setting

_ONE_SEGMENT_SHARE = 0.1
_SHORT_SHARE = 0.05
_SHORTEST = 5


@dataclasses.dataclass(frozen=True)
class Packing:
    max_seq_length: int = setting(128, "Tokens in a row.", minimum=8)
    blanks_separate_docs: bool = setting(True, "A blank line ends a row.")
    double_sep: bool = setting(False, "Two [SEP] between the segments, as in RoBERTa.")
    constant_segment_ids: bool = setting(False, "The second segment is of type 0 too.")
    keep_overflow: bool = setting(
        True, "What does not fit starts the next row. Off with --corpus_dir: it is cut."
    )
    seed: int = setting(1314, "Fixes how rows are split.", minimum=0)


class Row(NamedTuple):
    """Without padding."""

    ids: Any
    segments: Any
    # Seeds its masks. A row has another one in each epoch.
    draw: tuple[int, ...] = ()

    def record(self, length: int, pad_id: int) -> bytes:
        missing = length - len(self.ids)
        return tfrecord.encode(
            {
                "input_ids": [*self.ids, *[pad_id] * missing],
                "input_mask": [1] * len(self.ids) + [0] * missing,
                "segment_ids": [*self.segments, *[0] * missing],
            }
        )

    def is_held_out(self, percent: int) -> bool:
        """By content, so that copies all fall on one side."""
        return zlib.crc32(np.asarray(self.ids, "<i4").tobytes()) % 100 < percent


def parse_record(record: bytes, length: int, vocab_size: int) -> Row:
    features = tfrecord.Features(record)
    limits = {"input_ids": vocab_size, "input_mask": 2, "segment_ids": 2}
    ids, mask, segments = (features.integers(name, below) for name, below in limits.items())
    for name, values in zip(limits, (ids, mask, segments), strict=True):
        if len(values) != length:
            raise BadRow(f"{name} has {len(values)} values, but max_seq_length is {length}")
    real = int(mask.sum())
    if not real or not mask[:real].all():
        raise BadRow("input_mask is not a run of ones and then zeros")
    return Row(ids[:real], segments[:real])


def _split(lines: Sequence[list[int]], target: int, draw: random.Random) -> tuple[list[int], ...]:
    """Into two segments, at a line end near the middle."""
    middle = float("inf") if draw.random() < _ONE_SEGMENT_SHARE else (target - 3) // 2
    first = list(lines[0])
    for count, line in enumerate(lines[1:], 1):
        if len(first) + len(line) >= middle and (len(first) >= middle or draw.random() < 0.5):
            return first, list(itertools.chain(*lines[count:]))
        first += line
    return first, []


def pack(
    paragraphs: Iterable[list[int] | None],
    rules: Packing,
    marks: tuple[int, int],
    tally: collections.Counter[str],
) -> Iterator[Row]:
    """None ends a document. `marks` are [CLS] and [SEP]. `tally` counts tokens, and those cut."""
    (cls, sep), room = marks, rules.max_seq_length - 2
    between = [sep] * (1 + rules.double_sep)
    draw, target = random.Random(rules.seed), rules.max_seq_length
    waiting: list[list[int]] = []
    length = 0
    for paragraph in itertools.chain(paragraphs, [None]):
        tally["tokens"] += len(paragraph or ())
        lines = [paragraph]
        if paragraph and rules.keep_overflow:
            lines = [paragraph[start : start + room] for start in range(0, len(paragraph), room)]
        for line in lines:
            if line:
                waiting.append(line)
                length += len(line)
            while waiting and (line is None or length >= target):
                first, second = _split(waiting, target, draw)
                fitting = max(room - len(first) - len(between), 0)
                overflow, first, second = (
                    first[room:] + second[fitting:],
                    first[:room],
                    second[:fitting],
                )
                head = [cls, *first, *(between if second else [sep])]
                tail = [*second, sep] if second else []
                kind = int(not rules.constant_segment_ids)
                yield Row(head + tail, [0] * len(head) + [kind] * len(tail))
                if not rules.keep_overflow:
                    tally["cut"] += len(overflow)
                    overflow = []
                waiting, length = [overflow] if overflow else [], len(overflow)
                is_short = draw.random() < _SHORT_SHARE
                target = rules.max_seq_length
                target = draw.randint(_SHORTEST, target) if is_short else target
