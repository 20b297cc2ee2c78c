"""Batched beam search with a cache. B stories, K beams, T steps, H heads of width d, V words."""

from typing import Any, NamedTuple

import tensorflow as tf

from apps.nhnet.config import Beams
from apps.nhnet.model import Memory, Network
from shared.data.packing import Rows
from shared.tf import attention

_IMPOSSIBLE = -1e7


class _State(NamedTuple):
    step: Any
    live: Any  # [B, K, T + 1] ids, from the start token on
    live_log_probs: Any  # [B, K]
    finished: Any  # [B, 1, T + 1] the best headline that has ended
    finished_scores: Any  # [B, 1]
    cache: Any  # For each block, the keys and the values so far: [B * K, H, step, d].


def _next_logits(network: Network, memory: Memory, state: _State) -> tuple[tf.Tensor, Any]:
    """[B * K, V], and the cache with this step in it."""
    last = tf.gather(state.live, state.step, axis=2)
    order = tf.range(tf.size(last))
    rows = Rows(tf.reshape(order, tf.shape(last)), order, tf.ones_like(last))
    heads, width = network.model.num_decoder_attn_heads, network.model.hidden_size
    cache = []

    def attend(index: int, qkv: tf.Tensor) -> tf.Tensor:
        query, *new = tf.unstack(tf.reshape(qkv, [-1, 3, heads, 1, width // heads]), axis=1)
        keys, values = (tf.concat(both, 2) for both in zip(state.cache[index], new, strict=True))
        cache.append([keys, values])
        context = tf.matmul(tf.nn.softmax(attention.scores(query, keys)), values)
        return tf.reshape(context, [-1, width])

    words = network.words(tf.reshape(last, [-1]))
    logits = network.decode(memory, words, tf.fill([tf.size(last)], state.step), rows, attend)
    return tf.cast(logits, tf.float32), cache


def search(
    network: Network, memory: Memory, beams: Beams, max_length: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each story's best headline [B, T], padded after its end token, and its score [B]."""
    model, size, stories = network.model, beams.beam_size, tf.shape(memory.votes)[0]

    def penalty(length: Any) -> tf.Tensor:
        return ((5 + tf.cast(length, tf.float32)) / 6) ** beams.alpha

    def pick(values: tf.Tensor, indexes: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, indexes, batch_dims=1)

    def can_improve(state: _State) -> tf.Tensor:
        best_live = state.live_log_probs[:, 0] / penalty(max_length)
        # Log-probabilities only fall, so no live beam can score more than this.
        return (state.step < max_length) & tf.reduce_any(state.finished_scores[:, 0] <= best_live)

    def extend(state: _State) -> list[_State]:
        logits, cache = _next_logits(network, memory, state)
        # The best 2K overall are among the best 2K of each beam. At most K of them are endings.
        top_logits, top_ids = tf.math.top_k(logits, 2 * size)
        log_sums = top_logits[:, :1] - tf.math.log(tf.reduce_max(tf.nn.softmax(logits), -1, True))
        totals = top_logits - log_sums + tf.reshape(state.live_log_probs, [-1, 1])
        log_probs, chosen = tf.math.top_k(tf.reshape(totals, [stories, -1]), 2 * size)
        parents, ids = chosen // (2 * size), pick(tf.reshape(top_ids, [stories, -1]), chosen)
        is_new = tf.range(max_length + 1) == state.step + 1
        candidates = tf.where(is_new, ids[:, :, None], pick(state.live, parents))
        ends = ids == model.end_token_id

        live_log_probs, kept = tf.math.top_k(tf.where(ends, _IMPOSSIBLE * 2, log_probs), size)
        sources = tf.reshape(pick(parents, kept) + tf.range(stories)[:, None] * size, [-1])
        scores = tf.where(ends, log_probs / penalty(state.step + 1), _IMPOSSIBLE)
        finished_scores, best = tf.math.top_k(tf.concat([state.finished_scores, scores], 1), 1)
        return [
            _State(
                state.step + 1,
                pick(candidates, kept),
                live_log_probs,
                pick(tf.concat([state.finished, candidates], 1), best),
                finished_scores,
                tf.nest.map_structure(lambda cached: tf.gather(cached, sources), cache),
            )
        ]

    heads = model.num_decoder_attn_heads
    depth = model.hidden_size // heads
    blank = [model.start_token_id] + [model.pad_token_id] * max_length
    # All beams start alike, so only the first may be extended.
    first_only = [0.0] + [_IMPOSSIBLE] * (size - 1)
    start = _State(
        tf.constant(0),
        tf.tile([[blank]], [stories, size, 1]),
        tf.tile([first_only], [stories, 1]),
        tf.tile([[blank]], [stories, 1, 1]),
        tf.fill([stories, 1], _IMPOSSIBLE),
        [[tf.zeros([stories * size, heads, 0, depth], network.dtype)] * 2]
        * model.num_decoder_layers,
    )
    shapes = tf.nest.map_structure(lambda value: tf.TensorShape([None] * value.shape.rank), start)
    cached = tf.TensorShape([None, heads, None, depth])
    shapes = shapes._replace(cache=[[cached] * 2] * model.num_decoder_layers)
    [end] = tf.while_loop(can_improve, extend, [start], shape_invariants=[shapes])

    has_ended = end.finished_scores[:, 0] > _IMPOSSIBLE
    return (
        tf.where(has_ended[:, None], end.finished[:, 0, 1:], end.live[:, 0, 1:]),
        tf.where(has_ended, end.finished_scores[:, 0], end.live_log_probs[:, 0]),
    )
