"""Chains of element-wise operations as one pass over memory, for training on a CPU.

TensorFlow fuses none of them there, and XLA's matrix products are slower than oneDNN's. So XLA
gets just these chains. It compiles again for each size, so sizes are rounded up to few.
"""

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterator

import tensorflow as tf

from shared.tf import quiet

Function = Callable[[tf.Tensor], tf.Tensor]

_LEAST_SIZE = 1 << 18
_enabled = contextvars.ContextVar("fusion", default=False)
_compiled = functools.partial(tf.function, jit_compile=True, autograph=False)


@contextlib.contextmanager
def enabled(on: bool = True) -> Iterator[None]:
    """For what is traced in the block."""
    if on:
        _start_compiler()
    token = _enabled.set(on)
    try:
        yield
    finally:
        _enabled.reset(token)


def is_enabled() -> bool:
    return _enabled.get()


@functools.cache
def _start_compiler() -> None:
    """It announces its first program, whatever the log level."""
    with tf.init_scope(), quiet.silenced():
        _compiled(tf.negative)(tf.constant(0.0))


def _rounded_up(size: tf.Tensor) -> tf.Tensor:
    """To a power of two, or one and a half times that."""
    size = tf.maximum(size, _LEAST_SIZE)
    exponent = tf.cast(tf.math.log(tf.cast(size, tf.float32)) / math.log(2), tf.int32)
    step = 2 ** (exponent - 1)
    return (size + step - 1) // step * step


def _cut_to(like: tf.Tensor, flat: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.reshape(flat[: tf.size(like)], tf.shape(like)), like.shape)


def element_wise(function: Function) -> Function:
    """Fused, `function` computes in float32, and keeps nothing but its slope for the gradient."""

    @_compiled
    def value_and_slope(x: tf.Tensor) -> list[tf.Tensor]:
        exact = tf.cast(x, tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(exact)
            y = function(exact)
        return [tf.cast(part, x.dtype) for part in (y, tape.gradient(y, exact))]

    @tf.custom_gradient
    def fused(x: tf.Tensor) -> tuple[tf.Tensor, Function]:
        filler = tf.zeros([_rounded_up(tf.size(x)) - tf.size(x)], x.dtype)
        flat = tf.concat([tf.reshape(tf.stop_gradient(x), [-1]), filler], 0)
        y, slope = (_cut_to(x, part) for part in value_and_slope(flat))
        return y, lambda dy: dy * slope

    return lambda x: fused(x) if is_enabled() else function(x)


@_compiled
def _mask(size: tf.Tensor, keys: tf.Tensor, rate: float, dtype: tf.DType) -> tf.Tensor:
    def stirred(bits: tf.Tensor, shift: int) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift))

    # The multipliers are those of Chris Wellons's hash, lowbias32.
    bits = stirred(tf.cast(tf.range(size), tf.uint32) + keys[0], 16) * 0x7FEB352D
    bits = stirred(stirred(bits + keys[1], 15) * 0x846CA68B, 16)
    return tf.cast(tf.where(bits >= int(rate * 2**32), 1 / (1 - rate), 0.0), dtype)


def dropout_mask(like: tf.Tensor, seed: tf.Tensor, rate: float) -> tf.Tensor:
    """A keyed hash of each element's index. TensorFlow's generators take several times as long."""
    keys = tf.random.stateless_uniform([2], seed, minval=None, maxval=None, dtype=tf.uint32)
    return _cut_to(like, _mask(_rounded_up(tf.size(like)), keys, rate, like.dtype))
