"""What `optimizer` names, and a wrapper that keeps gradient norms for the log."""

import collections

import tensorflow as tf

from apps.deberta.config import Training
from shared.tf import weights
from shared.tf.optimizers import AdamW, Optimizer
from shared.tf.step import Gradients
from shared.tf.weights import Variables, assign

_EPSILON = 1e-6


class Lamb:
    """Adam's direction, scaled for each weight to that weight's own norm."""

    def __init__(self, variables: Variables, training: Training) -> None:
        self._variables, self._training = variables, training
        self.slots = {"m": weights.zeros(variables), "v": weights.zeros(variables)}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        training = self._training
        beta1, beta2 = training.opt_beta_1, training.opt_beta_2
        # The bias corrections, moved onto scalars.
        root = tf.sqrt(1 - beta2**update)
        correction = root / (1 - beta1**update)
        for name, gradient in gradients.items():
            weight, m, v = self._variables[name], self.slots["m"][name], self.slots["v"][name]
            mean = assign(m, m * beta1 + gradient * (1 - beta1))
            square = assign(v, v * beta2 + tf.square(gradient) * (1 - beta2))
            direction = mean / (tf.sqrt(square) + _EPSILON * root) * correction
            is_matrix, ratio = weight.shape.rank > 1, 1.0
            if is_matrix:
                direction += weight * training.weight_decay_rate
            if is_matrix or not training.skip_adaptive:
                size, length = (tf.sqrt(tf.nn.l2_loss(x)) for x in (weight, direction))
                ratio = tf.where((size > 0) & (length > 0), size / length, 1.0)
            tf.raw_ops.ResourceApplyGradientDescent(
                var=weight.handle, alpha=learning_rate * ratio, delta=direction
            )


class Recording:
    """`norms` has the last update's gradient norm of each block, after clipping."""

    def __init__(self, optimizer: Optimizer, variables: Variables) -> None:
        self._optimizer, self.slots = optimizer, optimizer.slots
        self._blocks = collections.defaultdict(list)
        for name in variables:
            self._blocks["/".join(name.split("/")[:2])].append(name)
        self.norms = {block: tf.Variable(0.0) for block in self._blocks}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, update: tf.Tensor) -> None:
        for block, names in self._blocks.items():
            assign(self.norms[block], tf.linalg.global_norm([gradients[name] for name in names]))
        self._optimizer.apply(gradients, learning_rate, update)


def make(variables: Variables, training: Training) -> Optimizer:
    if training.optimizer == "lamb":
        return Lamb(variables, training)
    betas = training.opt_beta_1, training.opt_beta_2
    return AdamW(variables, *betas, _EPSILON, training.weight_decay_rate)
