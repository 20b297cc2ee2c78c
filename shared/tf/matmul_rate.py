"""A benchmark round of large matrix products: the most that this machine gives TensorFlow."""

from collections.abc import Callable

import tensorflow as tf

_ROWS, _INNER, _COLUMNS = 4096, 1024, 3072
_PRODUCTS_PER_STEP = 4


def matmul_round(dtype: tf.DType) -> Callable[[int], dict[str, float]]:
    left = tf.cast(tf.random.normal([_ROWS, _INNER]), dtype)
    right = tf.cast(tf.random.normal([_INNER, _COLUMNS]), dtype)
    product = tf.function(lambda a, b: tf.matmul(a, b)[0, 0], autograph=False)

    def run(steps: int) -> dict[str, float]:
        for _ in range(steps * _PRODUCTS_PER_STEP):
            product(left, right).numpy()
        return {"flops": 2 * _ROWS * _INNER * _COLUMNS * steps * _PRODUCTS_PER_STEP}

    return run
