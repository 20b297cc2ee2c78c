"""Layers on a flat list of tokens, x: [N, D].

On a CPU each element-wise operation is a pass over memory. The hand-written gradients here take
fewer passes, and keep fewer tensors, than automatic ones.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from shared.tf import fusion, products
from shared.tf.weights import Weights

Gradient = Callable[[tf.Tensor], tf.Tensor]


class Dropout:
    """Masks follow from `seed` and the order of calls alone. With no seed, nothing is dropped."""

    def __init__(self, seed: tf.Tensor | None = None) -> None:
        self._seed = seed
        self._calls = 0

    def next_seed(self) -> tf.Tensor:
        self._calls += 1
        return tf.add(self._seed, [0, self._calls])

    def __call__(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or rate == 0:
            return x
        if fusion.is_enabled():
            return x * fusion.dropout_mask(x, self.next_seed(), rate)
        # Sixteen random bits for each element, instead of a whole float.
        size = tf.size(x)
        words = tf.random.stateless_uniform(
            [(size + 1) // 2], self.next_seed(), minval=None, maxval=None, dtype=tf.int32
        )
        bits = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size], tf.shape(x))
        kept = bits >= min(round(rate * 2**16), 2**16 - 1) - 2**15
        return x * (tf.cast(kept, x.dtype) * (1 / (1 - rate)))


def dense(weights: Weights, x: tf.Tensor) -> tf.Tensor:
    return products.times(x, weights["kernel"], weights["bias"])


def layer_norm(weights: Weights, x: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Computed in float32, and returned in the type of `x`."""

    @tf.custom_gradient
    def standardize(x: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        centered = x - tf.reduce_mean(x, -1, keepdims=True)
        scale = tf.math.rsqrt(tf.reduce_mean(tf.square(centered), -1, keepdims=True) + epsilon)
        y = centered * scale

        def gradient(dy: tf.Tensor) -> tf.Tensor:
            along = y * tf.reduce_mean(dy * y, -1, keepdims=True)
            return (dy - along - tf.reduce_mean(dy, -1, keepdims=True)) * scale

        return y, gradient

    y = standardize(tf.cast(x, tf.float32)) * weights.float32("gamma")
    return tf.cast(tf.nn.bias_add(y, weights.float32("beta")), x.dtype)


@fusion.element_wise
@tf.custom_gradient
def gelu_tanh(x: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
    """As x * sigmoid(a x + b x^3), which equals the tanh form."""
    a = 2 * math.sqrt(2 / math.pi)
    b = 0.044715 * a
    curve = tf.square(x) * b
    gate = tf.sigmoid((curve + a) * x)

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        return (tf.raw_ops.SigmoidGrad(y=gate, dy=(curve * 3 + a) * x) + gate) * dy

    return x * gate, gradient


def embed(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Rows of `table`, with a dense gradient: a sparse one is slow to add to a tied output's."""

    @tf.custom_gradient
    def look_up(table: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        rows = table.shape[0] or tf.shape(table)[0]
        return tf.gather(table, ids), lambda dy: tf.math.unsorted_segment_sum(dy, ids, rows)

    return look_up(table)


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """Float32 [N], from logits [N, V]. With smoothing, other ids share that much of the target."""
    others = smoothing / (logits.shape[-1] - 1)
    extra = 1 - smoothing - others

    @tf.custom_gradient
    def loss(logits: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        probabilities = tf.nn.softmax(logits)
        log_sum = tf.reduce_max(logits, -1) - tf.math.log(tf.reduce_max(probabilities, -1))
        label_at = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)
        losses = log_sum - extra * tf.gather_nd(logits, label_at)
        if smoothing:
            losses -= others * tf.reduce_sum(logits, -1)

        def gradient(dy: tf.Tensor) -> tf.Tensor:
            spread = (probabilities - others if smoothing else probabilities) * dy[:, None]
            return tf.tensor_scatter_nd_sub(spread, label_at, extra * dy)

        return losses, gradient

    return loss(tf.cast(logits, tf.float32))
