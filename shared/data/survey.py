"""What --dry_run says of the data: its size, its lengths, and what evaluation shares with it."""

import collections
import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from shared.run import progress

T = TypeVar("T")

_MOST_EXAMPLES = 200_000


def _describe(
    split: str, examples: Iterable[Mapping[str, Any]], unknown_id: int | None
) -> list[bytes]:
    """Returns a digest of each example."""
    lengths: dict[str, list[int]] = collections.defaultdict(list)
    digests, unknown = [], 0
    for parts in progress.counted(itertools.islice(examples, _MOST_EXAMPLES), "surveyed"):
        digest = hashlib.blake2b(digest_size=8)
        for name, values in parts.items():
            ids = np.asarray(values, np.int32)
            lengths[name].append(len(ids))
            unknown += int(np.count_nonzero(ids == unknown_id))
            digest.update(ids.tobytes() + b"|")
        digests.append(digest.digest())
    tokens = sum(map(sum, lengths.values()))
    first = "the first " if len(digests) == _MOST_EXAMPLES else ""
    size = f"{first}{len(digests):,} examples, {tokens:,} tokens"
    print(f"{split}: {size}, {unknown / tokens:.2%} unknown.")
    for name, sizes in lengths.items():
        least, median, long, most = np.percentile(sizes, [0, 50, 95, 100], method="nearest")
        print(f"  {name}: {least} to {most} tokens. Half have at most {median}, and 95% {long}.")
    return digests


def report(
    train: Iterable[T],
    validation: Iterable[T] | None,
    parts: Callable[[T], Mapping[str, Any]],
    unknown_id: int | None = None,
) -> None:
    """`parts` gives an example's sequences of ids, by the names that users know."""
    trained = set(_describe("Training data", map(parts, train), unknown_id))
    if validation is not None:
        scored = _describe("Evaluation data", map(parts, validation), unknown_id)
        shared = sum(digest in trained for digest in scored)
        share = f"{shared / len(scored):.1%}"
        print(f"{shared:,} evaluation examples ({share}) are training examples too.")
