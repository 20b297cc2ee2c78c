"""Chooses replies, token by token: the likeliest, a sample, or the best of several beams."""

from collections.abc import Sequence

import numpy as np
import scipy.special

from apps.t5.config import Decoding
from apps.t5.inference import Context, Reader
from apps.t5.vocabulary import EOS_ID, PAD_ID

# Prompt tokens to answer at once, padding included. Their keys and values set the peak memory.
GROUP_TOKENS = 12288
# Mesh TensorFlow's length penalty.
_ALPHA = 0.6


def replies(
    reader: Reader, context: Context, numbers: Sequence[int], rules: Decoding, limit: int
) -> list[list[int]]:
    """At most `limit` ids for each prompt. Its samples follow from the seed and its number."""
    if rules.beam_size > 1:
        rows = (context.rows(np.full(rules.beam_size, row)) for row in range(len(numbers)))
        return [_beam_search(reader, beams, rules.beam_size, limit) for beams in rows]
    draws = [np.random.default_rng([rules.seed, number]) for number in numbers]
    written: list[list[int]] = [[] for _ in numbers]
    rows_of, tokens = np.arange(len(numbers)), np.full(len(numbers), PAD_ID)
    is_open = np.ones(len(numbers), bool)
    for _ in range(limit):
        logits, context = reader.step(tokens, context)
        tokens = _sample(logits, [draws[row] for row in rows_of], rules)
        is_open &= tokens != EOS_ID
        for row, token in zip(rows_of[is_open], tokens[is_open].tolist(), strict=True):
            written[row].append(token)
        if not is_open.any():
            break
        # Dropping finished rows copies all the others, so it waits until it pays.
        if is_open.mean() <= 0.75:
            kept = np.flatnonzero(is_open)
            context, rows_of, tokens, is_open = (
                context.rows(kept),
                rows_of[kept],
                tokens[kept],
                is_open[kept],
            )
    return written


def _sample(
    logits: np.ndarray, draws: Sequence[np.random.Generator], rules: Decoding
) -> np.ndarray:
    if not rules.temperature:
        return logits.argmax(axis=1)
    if 0 < rules.keep_top_k < logits.shape[1]:
        least = np.partition(logits, -rules.keep_top_k, axis=1)[:, -rules.keep_top_k, None]
        logits = np.where(logits < least, -np.inf, logits)
    totals = np.exp((logits - logits.max(axis=1, keepdims=True)) / rules.temperature).cumsum(
        1, float
    )
    points = np.array([draw.random() for draw in draws]) * totals[:, -1]
    return (totals > points[:, None]).argmax(axis=1)


def _penalty(length: int) -> float:
    return ((5 + length) / 6) ** _ALPHA


def _beam_search(reader: Reader, context: Context, beams: int, limit: int) -> list[int]:
    alive = np.full((beams, 1), PAD_ID)
    # All beams start alike, so only the first may grow.
    scores = np.where(np.arange(beams) == 0, 0.0, -np.inf)
    best, best_score = None, -np.inf
    for length in range(1, limit + 1):
        logits, context = reader.step(alive[:, -1], context)
        grown = (scores[:, None] + scipy.special.log_softmax(logits, axis=1)).ravel()
        top = np.argpartition(-grown, min(2 * beams, grown.size - 1))[: 2 * beams]
        top = top[np.argsort(-grown[top], kind="stable")]
        parents, tokens = np.divmod(top, logits.shape[1])
        for ended in np.flatnonzero(tokens == EOS_ID)[:1]:
            if (score := grown[top[ended]] / _penalty(length)) > best_score:
                best, best_score = alive[parents[ended]], score
        kept = np.flatnonzero(tokens != EOS_ID)[:beams]
        alive, scores = np.column_stack([alive[parents[kept]], tokens[kept]]), grown[top[kept]]
        if best_score >= scores[0] / _penalty(limit):
            break
        context = context.reordered(parents[kept])
    return (alive[0] if best is None else best)[1:].tolist()
