"""What --optimizer names: Muon, and the original's optimizers with Keras's constants."""

import tensorflow as tf

from apps.gpt2.config import Training
from shared.tf import weights
from shared.tf.optimizers import Adam, AdamW, Optimizer, decay
from shared.tf.step import Gradients
from shared.tf.weights import Variables, assign

_KERAS_EPSILON = 1e-7


def orthogonalize(matrix: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Brings all singular values near 1, by five steps of Muon's Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = tf.cast(matrix * tf.math.rsqrt(2 * tf.nn.l2_loss(matrix) + 1e-14), dtype)
    first_term = 3.4445 * tf.eye(min(matrix.shape), dtype=dtype)
    for _ in range(5):
        # The polynomial is formed on the smaller side, and nothing is transposed in memory.
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        factor = first_term - 4.7750 * gram + 2.0315 * tf.matmul(gram, gram)
        x = tf.matmul(x, factor) if is_tall else tf.matmul(factor, x)
    return tf.cast(x, tf.float32)


class Muon:
    """Orthogonalized Nesterov momentum for the blocks' matrices, and AdamW for the rest.

    Its updates are scaled to the usual size of AdamW's, so that one learning rate serves both.
    """

    def __init__(self, variables: Variables, training: Training, dtype: tf.DType) -> None:
        self._matrices = {name: v for name, v in variables.items() if name.endswith("/kernel")}
        self._rest = _adamw(
            {n: v for n, v in variables.items() if n not in self._matrices}, training
        )
        self._training = training
        self._dtype = tf.bfloat16 if dtype == tf.bfloat16 else tf.float32
        self.slots = self._rest.slots | {"momentum": weights.zeros(self._matrices)}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        others = {name: value for name, value in gradients.items() if name not in self._matrices}
        self._rest.apply(others, learning_rate, update)
        momentum = self._training.muon_momentum
        for name, matrix in self._matrices.items():
            slot = self.slots["momentum"][name]
            total = slot * momentum + gradients[name]
            assign(slot, total)
            if self._training.weight_decay:
                decay(matrix, learning_rate * self._training.weight_decay)
            tf.raw_ops.ResourceApplyGradientDescent(
                var=matrix.handle,
                alpha=learning_rate * (0.2 * max(matrix.shape) ** 0.5),
                delta=orthogonalize(total * momentum + gradients[name], self._dtype),
            )


class Sgd:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.slots: dict[str, Variables] = {}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        for name, gradient in gradients.items():
            tf.raw_ops.ResourceApplyGradientDescent(
                var=self._variables[name].handle, alpha=learning_rate, delta=gradient
            )


class RmsProp:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.slots = {"v": weights.zeros(variables)}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        for name, gradient in gradients.items():
            slot = self.slots["v"][name]
            mean_square = 0.9 * slot + 0.1 * tf.square(gradient)
            assign(slot, mean_square)
            tf.raw_ops.ResourceApplyGradientDescent(
                var=self._variables[name].handle,
                alpha=learning_rate,
                delta=gradient * tf.math.rsqrt(mean_square + _KERAS_EPSILON),
            )


class Adadelta:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.slots = {"v": weights.zeros(variables), "u": weights.zeros(variables)}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        for name, gradient in gradients.items():
            tf.raw_ops.ResourceApplyAdadelta(
                var=self._variables[name].handle,
                accum=self.slots["v"][name].handle,
                accum_update=self.slots["u"][name].handle,
                lr=learning_rate,
                rho=0.95,
                epsilon=_KERAS_EPSILON,
                grad=gradient,
            )


def _adamw(variables: Variables, training: Training) -> AdamW:
    betas = training.adam_beta1, training.adam_beta2
    return AdamW(variables, *betas, training.adam_epsilon, training.weight_decay)


def make(variables: Variables, training: Training, dtype: tf.DType) -> Optimizer:
    match training.optimizer:
        case "adam":
            return Adam(variables, training.adam_beta1, training.adam_beta2, training.adam_epsilon)
        case "adamw":
            return _adamw(variables, training)
        case "muon":
            return Muon(variables, training, dtype)
        case "rms":
            return RmsProp(variables)
        case "adadelta":
            return Adadelta(variables)
    return Sgd(variables)
