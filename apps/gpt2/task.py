"""What shared/tf/job.py needs to train GPT-2: batches, the loss and the optimizer."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from apps.gpt2 import batching, optimizers
from apps.gpt2.batching import Batch
from apps.gpt2.config import Config
from apps.gpt2.examples import Example
from apps.gpt2.model import Network
from apps.gpt2.parameters import parameters
from shared.data.packing import Capacity
from shared.tf.layers import Dropout
from shared.tf.optimizers import Optimizer
from shared.tf.weights import Variables, Weights


class NextTokenTask:
    def __init__(
        self,
        config: Config,
        train_steps: int,
        dtype: tf.DType,
        initial: Callable[[], Mapping[str, np.ndarray]] = dict,
    ) -> None:
        self._config, self._train_steps, self._dtype = config, train_steps, dtype
        self._initial = initial
        self.parameters = parameters(config.model, config.training.initialization)
        self.batch_size = config.training.batch_size
        self.clip_norm = config.training.clip_norm

    def initial_weights(self) -> Mapping[str, np.ndarray]:
        return self._initial()

    def optimizer(self, variables: Variables) -> Optimizer:
        return optimizers.make(variables, self._config.training, self._dtype)

    def learning_rate(self, updates_done: int) -> float:
        return self._config.training.rate(updates_done, self._train_steps)

    def lengths(self, example: Example) -> list[int]:
        return [len(example.inputs)]

    def least_capacity(self, examples: int) -> Capacity:
        return Capacity(examples, rows=1, width=self._config.text.example_length)

    def count(self, example: Example) -> tuple[int, int]:
        return len(example.inputs), len(example.targets)

    def batch(self, examples: Sequence[Example], capacity: Capacity | None) -> Batch:
        return batching.batch(examples, capacity)

    def loss(self, weights: Weights, batch: Batch, dropout: Dropout) -> tf.Tensor:
        network = Network(self._config.model, weights, dropout, self._config.training.dropout)
        return network.summed_loss(batch, trains=True)
