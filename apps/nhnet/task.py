"""What shared/tf/job.py needs to train NHNet: batches, the loss and the optimizer."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from apps.nhnet import batching
from apps.nhnet.batching import Batch
from apps.nhnet.config import Config
from apps.nhnet.model import Network
from apps.nhnet.parameters import parameters
from apps.nhnet.stories import Story
from shared.data.packing import Capacity
from shared.tf import layers
from shared.tf.layers import Dropout
from shared.tf.optimizers import Adam
from shared.tf.weights import Variables, Weights


def token_losses(config: Config, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Smoothed cross-entropy less the target's own entropy, so a perfect model scores 0."""
    smoothing, others = config.training.label_smoothing, config.model.vocab_size - 1
    entropy = -(1 - smoothing) * math.log(1 - smoothing)
    if smoothing:
        entropy -= smoothing * math.log(smoothing / others)
    losses = layers.cross_entropy(logits, labels, smoothing) - entropy
    return tf.where(labels == config.model.pad_token_id, 0.0, losses)


class HeadlineTask:
    clip_norm = 0.0

    def __init__(
        self, config: Config, initial: Callable[[], Mapping[str, np.ndarray]] = dict
    ) -> None:
        self._config, self._initial = config, initial
        self.parameters = parameters(config.model, config.training.initializer_range)
        self.batch_size = config.training.train_batch_size

    def initial_weights(self) -> Mapping[str, np.ndarray]:
        return self._initial()

    def optimizer(self, variables: Variables) -> Adam:
        training = self._config.training
        return Adam(variables, training.adam_beta1, training.adam_beta2, training.adam_epsilon)

    def learning_rate(self, updates_done: int) -> float:
        return self._config.learning_rate(updates_done)

    def lengths(self, story: Story) -> list[int]:
        return [len(article.ids) for article in story.articles]

    def least_capacity(self, examples: int) -> Capacity:
        text = self._config.text
        return Capacity(examples, rows=len(text.passage_list), width=text.len_passage)

    def count(self, story: Story) -> tuple[int, int]:
        labels = int(np.count_nonzero(story.title[1:] != self._config.model.pad_token_id))
        return sum(self.lengths(story)) + labels, labels

    def batch(self, stories: Sequence[Story], capacity: Capacity | None) -> Batch:
        text, pad_id = self._config.text, self._config.model.pad_token_id
        return batching.batch(stories, len(text.passage_list), text.len_title, pad_id, capacity)

    def loss(self, weights: Weights, batch: Batch, dropout: Dropout) -> tf.Tensor:
        logits, _ = Network(self._config, weights, dropout).headline_logits(*batch)
        return tf.reduce_sum(token_losses(self._config, logits, batch.headlines.labels))
