"""The loss over the vocabulary, in few passes over the logits. N tokens, width D, and V pieces."""

from typing import Any

import tensorflow as tf

from shared.tf import layers


def token_losses(x: tf.Tensor, table: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Float32 [N]: the cross-entropy of the logits of x [N, D] against table [V, D].

    The softmax is the only pass over [N, V]: the rest works on its labelled entries or on [N, D].
    """
    if x.dtype == tf.float16:
        # Small probabilities underflow in float16. bfloat16 has the range of float32.
        return layers.cross_entropy(tf.matmul(x, table, transpose_b=True), labels)

    @tf.custom_gradient
    def loss(x: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, Any]:
        probabilities = tf.nn.softmax(tf.matmul(x, table, transpose_b=True))
        label_at = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)
        right = tf.gather_nd(probabilities, label_at)

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            d_logits = tf.tensor_scatter_nd_update(probabilities, label_at, right - 1)
            weight = tf.cast(dy, x.dtype)[:, None]
            d_table = tf.matmul(d_logits, x * weight, transpose_a=True)
            return tf.matmul(d_logits, table) * weight, d_table

        # A token's reported loss tops out at 85. Its gradient is right all the same.
        return -tf.math.log(tf.cast(right, tf.float32) + 1e-37), gradient

    return loss(x, table)
