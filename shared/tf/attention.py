"""Attention over packed rows (see shared/data/packing.py).

N tokens, R rows of W slots, H heads of width d, and D = H * d.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shared.data.packing import Rows
from shared.tf.layers import Dropout


def move(values: tf.Tensor, sources: tf.Tensor, destinations: tf.Tensor) -> tf.Tensor:
    """Gathers rows. No row is taken twice, so the gradient is a gather too, not a scatter.

    An index past the end marks padding: it takes any value, and passes no gradient back.
    """
    width = values.shape[-1] or tf.shape(values)[-1]

    @tf.custom_gradient
    def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(dy: tf.Tensor) -> tf.Tensor:
            padded = tf.concat([tf.reshape(dy, [-1, width]), tf.zeros([1, width], dy.dtype)], 0)
            return tf.gather(padded, tf.reshape(destinations, [-1]))

        return tf.gather(values, tf.minimum(sources, tf.shape(values)[0] - 1)), gradient

    return gather(values)


def _indexes(rows: Rows, parts: int, heads: int, heads_first: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """For pieces of width d: where [P, R, H, W] is in [N, P, H], and the other way round."""
    count, width = tf.shape(rows.slots)[0], tf.shape(rows.slots)[1]
    part, head = tf.range(parts)[:, None], tf.range(heads)
    piece, first = part * heads + head, rows.slots * (parts * heads)
    row, column = rows.places // width, rows.places % width
    if heads_first:
        in_flat = first + piece[:, :, None, None]
        in_rows = rows.places[:, None, None] + piece * count * width
    else:
        in_flat = first[:, None, :] + piece[:, None, :, None]
        in_rows = (row * heads * width + column)[:, None, None]
        in_rows += (part * count * heads + head) * width
    is_filler = tf.equal(row, count)[:, None, None]
    return in_flat, tf.where(is_filler, parts * count * heads * width, in_rows)


def to_heads(
    x: tf.Tensor, rows: Rows, heads: int, parts: int = 1, *, heads_first: bool = False
) -> list[tf.Tensor]:
    """[N, parts * D], such as queries, keys and values side by side, to `parts` of [R, H, W, d].

    With `heads_first` each is [H, R, W, d].
    """
    pieces = tf.reshape(x, [-1, x.shape[-1] // (parts * heads)])
    return tf.unstack(move(pieces, *_indexes(rows, parts, heads, heads_first)), parts)


def from_heads(x: tf.Tensor, rows: Rows, *, heads_first: bool = False) -> tf.Tensor:
    """[R, H, W, d], or [H, R, W, d], to [N, D]."""
    heads, depth = x.shape[0 if heads_first else 1], x.shape[3]
    in_flat, in_rows = _indexes(rows, 1, heads, heads_first)
    empty = tf.equal(rows.segments if heads_first else rows.segments[:, None, :], 0)
    in_flat = tf.where(empty, tf.size(in_rows), in_flat)
    return tf.reshape(move(tf.reshape(x, [-1, depth]), in_rows, in_flat), [-1, heads * depth])


def mask_bias(allowed: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """What to add to scores so that keys which are not `allowed` get no probability."""
    return tf.cast(tf.where(allowed, 0.0, -3e4 if dtype == tf.float16 else -1e9), dtype)


def packed_bias(rows: Rows, dtype: tf.DType, causal: bool = False) -> tf.Tensor:
    """[R, 1, W, W]: a token sees its own sequence only."""
    allowed = tf.equal(rows.segments[:, :, None], rows.segments[:, None, :])
    if causal:
        column = tf.range(tf.shape(rows.segments)[1])
        allowed &= column[:, None] >= column
    return mask_bias(allowed[:, None], dtype)


def scores(queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    return tf.matmul(queries * queries.shape[-1] ** -0.5, keys, transpose_b=True)


def mix(scores: tf.Tensor, values: tf.Tensor, drop: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """[.., W, d]: `values` weighted by the softmax of `scores` [.., W, W], after dropout by `drop`.

    The gradient takes fewer passes over the scores than the automatic one.
    """

    @tf.custom_gradient
    def weigh(scores: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, Any]:
        probabilities = tf.nn.softmax(scores)
        kept = drop(probabilities)
        output = tf.matmul(kept, values)

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # The softmax's sum over W keys equals this one over d, which is far shorter.
            along = tf.reduce_sum(tf.cast(dy * output, tf.float32), -1, keepdims=True)
            along = tf.cast(along, dy.dtype)
            d_kept = tf.matmul(dy, values, transpose_b=True)
            if kept is probabilities:
                d_scores = (d_kept - along) * probabilities
            else:
                d_scores = d_kept * kept - probabilities * along
            return d_scores, tf.matmul(kept, dy, transpose_a=True)

        return output, gradient

    return weigh(scores, values)


def self_attention(
    qkv: tf.Tensor, rows: Rows, bias: tf.Tensor, heads: int, dropout: Dropout, rate: float
) -> tf.Tensor:
    """[N, 3 * D] to [N, D]."""
    queries, keys, values = to_heads(qkv, rows, heads, parts=3)
    mixed = mix(scores(queries, keys) + bias, values, lambda x: dropout(x, rate))
    return from_heads(mixed, rows)
