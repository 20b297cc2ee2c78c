"""The loss over a vocabulary, without ever holding all logits.

N tokens of width D, V pieces, and C chunks of n tokens. A chunk's gradient is taken as soon as its
logits are there, so nothing of size [n, V] waits for the backward pass.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

# Each chunk adds to the table's whole gradient, which fewer tokens would not repay.
CHUNK_TOKENS = 2048
# Small probabilities underflow in float16. bfloat16 has the range of float32.
_FLOAT16_SCALE = 1024.0

# From a chunk's float32 logits, its labels and its part of `aside`, to tensors of [n].
Look = Callable[..., Sequence[tf.Tensor]]


@dataclasses.dataclass(frozen=True)
class _Output:
    table: tf.Tensor
    bias: tf.Tensor | None
    look: Look | None
    trains: bool

    def read(self, x: tf.Tensor, labels: tf.Tensor, *aside: tf.Tensor) -> tuple[Any, Any]:
        """What adds up over the chunks, and what each token has of its own."""
        counts, labels = tf.cast(labels >= 0, tf.float32), tf.maximum(labels, 0)
        label_at = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)
        logits = tf.matmul(x, self.table, transpose_b=True)
        logits = logits if self.bias is None else tf.nn.bias_add(logits, self.bias)
        # Plain training needs no pass over [n, V] but the softmax, in the compute type.
        is_exact = self.look or not self.trains or x.dtype == tf.float16
        logits = tf.cast(logits, tf.float32) if is_exact else logits
        probabilities = tf.nn.softmax(logits)
        right = tf.gather_nd(probabilities, label_at)
        if is_exact:
            log_sum = tf.reduce_max(logits, -1) - tf.math.log(tf.reduce_max(probabilities, -1))
            losses = log_sum - tf.gather_nd(logits, label_at)
        else:
            # A token's reported loss tops out at 85. Its gradient is right all the same.
            losses = -tf.math.log(tf.cast(right, tf.float32) + 1e-37)
        sums = [tf.reduce_sum(losses * counts)]
        own = list(self.look(logits, labels, *aside)) if self.look else []
        if self.trains:
            d_logits = tf.tensor_scatter_nd_update(probabilities, label_at, right - 1)
            if x.dtype == tf.float16:
                d_logits, counts = d_logits * _FLOAT16_SCALE, counts / _FLOAT16_SCALE
            d_logits, counts = tf.cast(d_logits, x.dtype), tf.cast(counts, x.dtype)[:, None]
            own.append(tf.matmul(d_logits, self.table) * counts)
            sums += [
                tf.cast(tf.matmul(d_logits, factor, transpose_a=True), tf.float32)
                for factor in ([x * counts] if self.bias is None else [x * counts, counts])
            ]
        return sums, own

    def read_all(self, x: tf.Tensor, labels: tf.Tensor, *aside: tf.Tensor) -> tuple[Any, Any]:
        tokens = tf.shape(x)[0]
        chunks = (tokens + CHUNK_TOKENS - 1) // CHUNK_TOKENS
        size = (tokens + chunks - 1) // chunks

        def cut(values: tf.Tensor, filler: int = 0) -> tf.Tensor:
            rest = list(values.shape[1:])
            padding = [[0, chunks * size - tokens], *[[0, 0]] * len(rest)]
            return tf.reshape(
                tf.pad(values, padding, constant_values=filler), [chunks, size, *rest]
            )

        inputs = [cut(x), cut(labels, -1), *map(cut, aside)]

        def add(index: tf.Tensor, sums: Any, own: Any) -> tuple[tf.Tensor, Any, Any]:
            more, new = self.read(*(tf.gather(values, index) for values in inputs))
            placed = [
                tf.tensor_scatter_nd_update(whole, [[index]], part[None])
                for whole, part in zip(own, new, strict=True)
            ]
            return index + 1, [a + b for a, b in zip(sums, more, strict=True)], placed

        sums, own = self.read(*(values[0] for values in inputs))
        own = [tf.repeat(part[None], chunks, axis=0) for part in own]
        _, sums, own = tf.while_loop(
            lambda index, *_: index < chunks, add, (1, sums, own), parallel_iterations=1
        )
        return sums, [tf.reshape(part, [-1, *part.shape[2:]])[:tokens] for part in own]


def summed_loss(
    x: tf.Tensor,
    table: tf.Tensor,
    labels: tf.Tensor,
    bias: tf.Tensor | None = None,
    *,
    trains: bool,
    look: Look | None = None,
    aside: Sequence[tf.Tensor] = (),
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The cross-entropy of x [N, D] against a float32 table [V, D], and what `look` found.

    A negative label counts for nothing. Only if it `trains` is there a gradient.
    """

    def read(x: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, Any]:
        table, bias, *_ = *(tf.cast(tf.stop_gradient(each), x.dtype) for each in weights), None
        return _Output(table, bias, look, trains).read_all(tf.stop_gradient(x), labels, *aside)

    @tf.custom_gradient
    def with_gradient(x: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, Any]:
        (loss, *d_weights), (*found, d_x) = read(x, *weights)

        def gradient(dy: tf.Tensor, *_: Any) -> list[tf.Tensor]:
            scaled = [tf.reshape(d, w.shape) * dy for d, w in zip(d_weights, weights, strict=True)]
            return [tf.cast(tf.cast(d_x, tf.float32) * dy, x.dtype), *scaled]

        return [loss, *found], gradient

    given = (x, table) if bias is None else (x, table, bias)
    loss, *found = with_gradient(*given) if trains else tf.nest.flatten(read(*given))
    return loss, found
