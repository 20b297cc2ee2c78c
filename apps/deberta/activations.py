"""What hidden_act and conv_act name."""

import math
from collections.abc import Callable

import tensorflow as tf

from shared.tf import fusion, layers


@fusion.element_wise
@tf.custom_gradient
def gelu(x: tf.Tensor) -> tuple[tf.Tensor, layers.Gradient]:
    """The erf form, in fewer passes over `x` than the automatic gradient takes."""
    scaled = x * math.sqrt(0.5)
    below = tf.math.erf(scaled) * 0.5 + 0.5

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        density = tf.exp(-0.5 * math.log(math.pi) - tf.square(scaled))
        return (density * scaled + below) * dy

    return x * below, gradient


def _glu(x: tf.Tensor) -> tf.Tensor:
    value, gate = tf.split(x, 2, -1)
    return value * tf.sigmoid(gate)


BY_NAME: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "gelu": gelu,
    "gelu_new": layers.gelu_tanh,
    "gelu_fast": layers.gelu_tanh,
    "gelu_10": lambda x: tf.clip_by_value(gelu(x), -10, 10),
    "quick_gelu": lambda x: x * tf.sigmoid(1.702 * x),
    "relu": tf.nn.relu,
    "silu": lambda x: x * tf.sigmoid(x),
    "swish": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "tanh": tf.tanh,
    "glu": _glu,
}
