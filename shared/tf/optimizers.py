"""Optimizers as one fused kernel per variable. Every replica applies the same gradient."""

from typing import Protocol

import tensorflow as tf

from shared.tf import weights
from shared.tf.weights import Variables, assign


class Optimizer(Protocol):
    # By kind, then by weight. Each kind is saved as `optimizer_KIND.safetensors`.
    slots: dict[str, Variables]

    def apply(
        self, gradients: dict[str, tf.Tensor], learning_rate: tf.Tensor, update: tf.Tensor
    ) -> None:
        """Runs on each replica. `update` is a float that counts from 1."""


class Adam:
    """Keras's form: epsilon is added before the bias correction, not after."""

    def __init__(self, variables: Variables, beta1: float, beta2: float, epsilon: float) -> None:
        self._variables = variables
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self.slots = {"m": weights.zeros(variables), "v": weights.zeros(variables)}

    def apply(
        self, gradients: dict[str, tf.Tensor], learning_rate: tf.Tensor, update: tf.Tensor
    ) -> None:
        powers = {"beta1_power": self._beta1**update, "beta2_power": self._beta2**update}
        for name, gradient in gradients.items():
            tf.raw_ops.ResourceApplyAdam(
                var=self._variables[name].handle,
                m=self.slots["m"][name].handle,
                v=self.slots["v"][name].handle,
                lr=learning_rate,
                beta1=self._beta1,
                beta2=self._beta2,
                epsilon=self._epsilon,
                grad=gradient,
                **powers,
            )


def decay(variable: tf.Variable, share: tf.Tensor) -> None:
    """Takes `share` of each weight away."""
    assign(variable, variable * (1 - share))


class AdamW(Adam):
    """Adam with decoupled weight decay on matrices. Biases and norms do not decay."""

    def __init__(
        self, variables: Variables, beta1: float, beta2: float, epsilon: float, weight_decay: float
    ) -> None:
        super().__init__(variables, beta1, beta2, epsilon)
        self._weight_decay = weight_decay

    def apply(
        self, gradients: dict[str, tf.Tensor], learning_rate: tf.Tensor, update: tf.Tensor
    ) -> None:
        for name in gradients:
            if self._weight_decay and self._variables[name].shape.rank > 1:
                decay(self._variables[name], learning_rate * self._weight_decay)
        super().apply(gradients, learning_rate, update)
