"""What shared/tf/job.py needs to pre-train: batches, the loss and the optimizer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from apps.deberta import objective, optimizers
from apps.deberta.batching import Batch, Masking
from apps.deberta.config import Config
from apps.deberta.parameters import parameters
from apps.deberta.rows import Row
from shared.data.packing import Capacity
from shared.tf.layers import Dropout
from shared.tf.optimizers import Optimizer
from shared.tf.weights import Variables, Weights


class PretrainingTask:
    clip_norm = 1.0

    def __init__(
        self,
        config: Config,
        schedule_steps: int,
        horovod_ranks: int = 1,
        initial: Callable[[], Mapping[str, np.ndarray]] = dict,
        record_gradients: bool = False,
    ) -> None:
        self.config, self._schedule_steps, self._initial = config, schedule_steps, initial
        self._masking, self._record_gradients = Masking(config), record_gradients
        self.parameters = parameters(config.model)
        self.batch_size = config.training.train_batch_size * horovod_ranks

    def initial_weights(self) -> Mapping[str, np.ndarray]:
        return self._initial()

    def optimizer(self, variables: Variables) -> Optimizer:
        made = optimizers.make(variables, self.config.training)
        return optimizers.Recording(made, variables) if self._record_gradients else made

    def learning_rate(self, updates_done: int) -> float:
        return self.config.training.rate(updates_done, self._schedule_steps)

    def lengths(self, example: Row) -> list[int]:
        return [len(example.ids)]

    def least_capacity(self, examples: int) -> Capacity:
        return Capacity(examples, rows=1, width=self.config.text.max_seq_length)

    def count(self, example: Row) -> tuple[int, int]:
        return len(example.ids), self._masking.count(example)

    def batch(self, examples: Sequence[Row], capacity: Capacity | None) -> Batch:
        return self._masking.batch(examples, capacity)

    def loss(self, weights: Weights, batch: Batch, dropout: Dropout) -> tf.Tensor:
        """The objective's sums. Each passes on the gradient of its weight in the total loss."""
        sums, _ = objective.read(self.config, weights, batch, dropout)

        @tf.custom_gradient
        def weighed(sums: tf.Tensor) -> tuple[tf.Tensor, Any]:
            return tf.identity(sums), lambda dy: dy * objective.loss_weights(self.config)

        return weighed(sums)
