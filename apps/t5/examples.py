"""Token ids of a prompt and its reply: cutting them to length, records, and packing into rows."""

import bisect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from apps.t5.config import Text
from apps.t5.vocabulary import EOS_ID, PAD_ID, Vocabulary
from shared.data import tfrecord
from shared.data.rows import BadRow

T = TypeVar("T")


class Example(NamedTuple):
    # Both end in EOS_ID.
    inputs: Any
    targets: Any
    # As the user wrote it. Scores compare with this, not with what survives the vocabulary.
    reply: str = ""

    def record(self) -> bytes:
        ids = {"inputs": list(self.inputs), "targets": list(self.targets)}
        return tfrecord.encode({**ids, "targets_pretokenized": self.reply.encode()})


def parse_record(record: bytes, vocab_size: int, rules: Text) -> Example:
    features, sides = tfrecord.Features(record), []
    for name, flag, limit in (
        ("inputs", "in_len", rules.in_len),
        ("targets", "out_len", rules.out_len),
    ):
        ids = features.integers(name, vocab_size)
        if not 0 < len(ids) <= limit or ids.min() == PAD_ID:
            raise BadRow(f"{name} must hold 1 to {limit} (-{flag}) ids, and no padding")
        sides.append(ids)
    return Example(sides[0], sides[1], features.text("targets_pretokenized"))


def fit_prompt(prompt: str, ids: list[int], words: Vocabulary, rules: Text) -> list[int]:
    """The model's input, given the whole prompt's `ids`. The oldest turns go first."""
    room = rules.in_len - 1
    if len(ids) <= room:
        return [*ids, EOS_ID]
    prefix = rules.prompt_prefix if prompt.startswith(rules.prompt_prefix) else ""
    turns = prompt.removeprefix(prefix).split(rules.turn_separator)[-room:]

    def since(first: int) -> list[int]:
        return words.encode(prefix + rules.turn_separator.join(turns[first:]))

    first = bisect.bisect(range(len(turns) - 1), False, key=lambda turn: len(since(turn)) <= room)
    if len(kept := since(first)) > room:
        start = words.encode(prefix)[: room // 2]
        kept = start + kept[len(start) - room :]
    return [*kept, EOS_ID]


def packed(items: Iterable[T], rules: Text, example: Callable[[T], Example]) -> Iterator[list[T]]:
    """The original's rows: examples in order, until the next one does not fit."""
    row: list[T] = []
    inputs = targets = 0
    for item in items:
        more_inputs, more_targets = map(len, example(item)[:2])
        if inputs + more_inputs > rules.in_len or targets + more_targets > rules.out_len:
            yield row
            row, inputs, targets = [], 0, 0
        row.append(item)
        inputs, targets = inputs + more_inputs, targets + more_targets
    if row:
        yield row
