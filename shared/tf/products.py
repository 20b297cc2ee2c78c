"""Products with a weight matrix. On a CPU, those of a search's few rows have a faster form.

oneDNN rearranges a bfloat16 matrix for each product, unless it is told that it is constant.
TensorFlow tells it so only of a graph's constants, and keeps some twenty copies of those.
"""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from shared import devices

_frozen = contextvars.ContextVar("frozen", default=False)


@contextlib.contextmanager
def frozen(on: bool = True) -> Iterator[None]:
    """What is traced in the block has no gradient, and may keep the matrices of its first call."""
    has_kernel = devices.cpu_has_bfloat16() and not tf.config.list_logical_devices("GPU")
    token = _frozen.set(on and has_kernel and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0")
    try:
        yield
    finally:
        _frozen.reset(token)


@tf.custom_gradient
def _add_bias(x: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
    """The gradient sums over rows by a matrix product, which a CPU does several times faster."""

    def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        ones = tf.ones([1, tf.shape(dy)[0]], dy.dtype)
        return dy, tf.reshape(tf.matmul(ones, dy), bias.shape)

    return tf.nn.bias_add(x, bias), gradient


def times(
    x: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor | None = None, *, transposed: bool = False
) -> tf.Tensor:
    if not (_frozen.get() and x.dtype == tf.bfloat16):
        y = tf.matmul(x, matrix, transpose_b=transposed)
        return y if bias is None else _add_bias(y, bias)
    value = tf.compat.v1.AttrValue
    attributes = {
        "T": value(type=x.dtype.as_datatype_enum),
        "num_args": value(i=1),
        "fused_ops": value(list=value.ListValue(s=[b"BiasAdd"])),
        "is_filter_const": value(b=True),
        "transpose_b": value(b=transposed),
        "_kernel": value(s=b"MklNameChangeOp"),
    }
    # This kernel, the only one that keeps its matrix, always adds a bias.
    width = matrix.shape[0 if transposed else 1]
    inputs = [x, *map(tf.identity, (matrix, tf.zeros(width, x.dtype) if bias is None else bias))]
    graph = tf.compat.v1.get_default_graph()
    [y] = graph.create_op("_MklNativeFusedMatMul", inputs, name="times", attrs=attributes).outputs
    y.set_shape([x.shape[0], width])
    return y
