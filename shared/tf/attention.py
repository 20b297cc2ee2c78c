"""Attention over packed rows (see shared/data/packing.py).

N tokens, R rows of W slots, H heads of width d, and D = H * d.
"""

from collections.abc import Callable

import tensorflow as tf

from shared.data.packing import Rows
from shared.tf.layers import Dropout


def _move(values: tf.Tensor, sources: tf.Tensor, destinations: tf.Tensor) -> tf.Tensor:
    """Gathers rows. No row is taken twice, so the gradient is a gather too, not a scatter.

    An index past the end marks padding: it takes any value, and passes no gradient back.
    """
    width = values.shape[-1]

    @tf.custom_gradient
    def move(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(dy: tf.Tensor) -> tf.Tensor:
            padded = tf.concat([tf.reshape(dy, [-1, width]), tf.zeros([1, width], dy.dtype)], 0)
            return tf.gather(padded, tf.reshape(destinations, [-1]))

        return tf.gather(values, tf.minimum(sources, tf.shape(values)[0] - 1)), gradient

    return move(values)


def _indexes(rows: Rows, parts: int, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
    """For pieces of width d: where [P, R, H, W] is in [N, P, H], and the other way round."""
    count, width = tf.shape(rows.slots)[0], tf.shape(rows.slots)[1]
    part, head = tf.range(parts), tf.range(heads)
    piece = part[:, None] * heads + head
    in_flat = rows.slots[None, :, None, :] * (parts * heads) + piece[:, None, :, None]
    row, column = rows.places // width, rows.places % width
    first = (row * heads * width + column)[:, None, None]
    in_rows = first + (part[:, None] * count * heads + head) * width
    is_filler = (row == count)[:, None, None]
    return in_flat, tf.where(is_filler, parts * count * heads * width, in_rows)


def to_heads(x: tf.Tensor, rows: Rows, heads: int, parts: int = 1) -> list[tf.Tensor]:
    """[N, parts * D], such as queries, keys and values side by side, to `parts` of [R, H, W, d]."""
    pieces = tf.reshape(x, [-1, x.shape[-1] // (parts * heads)])
    return tf.unstack(_move(pieces, *_indexes(rows, parts, heads)), parts)


def from_heads(x: tf.Tensor, rows: Rows) -> tf.Tensor:
    """[R, H, W, d] to [N, D]."""
    heads, depth = x.shape[1], x.shape[3]
    in_flat, in_rows = _indexes(rows, 1, heads)
    empty = rows.segments[None, :, None, :] == 0
    in_flat = tf.where(empty, tf.size(in_rows), in_flat)
    return tf.reshape(_move(tf.reshape(x, [-1, depth]), in_rows, in_flat), [-1, heads * depth])


def mask_bias(allowed: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """What to add to scores so that keys which are not `allowed` get no probability."""
    return tf.cast(tf.where(allowed, 0.0, -3e4 if dtype == tf.float16 else -1e9), dtype)


def packed_bias(rows: Rows, dtype: tf.DType, causal: bool = False) -> tf.Tensor:
    """[R, 1, W, W]: a token sees its own sequence only."""
    allowed = rows.segments[:, :, None] == rows.segments[:, None, :]
    if causal:
        column = tf.range(tf.shape(rows.segments)[1])
        allowed &= column[:, None] >= column
    return mask_bias(allowed[:, None], dtype)


def scores(queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    return tf.matmul(queries * queries.shape[-1] ** -0.5, keys, transpose_b=True)


def self_attention(
    qkv: tf.Tensor, rows: Rows, bias: tf.Tensor, heads: int, dropout: Dropout, rate: float
) -> tf.Tensor:
    """[N, 3 * D] to [N, D]."""
    queries, keys, values = to_heads(qkv, rows, heads, parts=3)
    probabilities = dropout(tf.nn.softmax(scores(queries, keys) + bias), rate)
    return from_heads(tf.matmul(probabilities, values), rows)
