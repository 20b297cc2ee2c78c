"""Masked language modelling and replaced-token detection, as sums that add up over any split.

N tokens, P predictions and V pieces.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from apps.deberta.batching import Batch
from apps.deberta.config import DISCRIMINATOR, GENERATOR, Config, Objective
from apps.deberta.model import Network
from shared.tf import layers, logits
from shared.tf.layers import Dropout
from shared.tf.weights import Weights

_EPSILON = 1e-6
_BLOCK = 64


class Sums(NamedTuple):
    """The first three are over predictions, and the rest over tokens."""

    masked_lm_loss: Any
    guessed_right: Any
    sampled_right: Any
    disc_loss: Any
    judged_right: Any
    caught: Any
    flagged: Any
    replaced: Any


def shares(tokens: int, predictions: int) -> np.ndarray:
    """What turns each of the sums into a mean."""
    return 1 / (np.array([predictions] * 3 + [tokens] * 5) + _EPSILON)


def loss_weights(config: Config) -> np.ndarray:
    weights = Sums(*[0.0] * len(Sums._fields))._replace(masked_lm_loss=1.0)
    if config.model.electra_objective:
        rules = config.objective
        weights = weights._replace(masked_lm_loss=rules.gen_weight, disc_loss=rules.disc_weight)
    return np.array(weights, np.float32)


def metrics(means: Sequence[float], config: Config) -> dict[str, float]:
    """Under the original's names."""
    mean = Sums(*map(float, means))
    found = {
        "total_loss": float(np.dot(means, loss_weights(config))),
        "masked_lm_loss": mean.masked_lm_loss,
        "masked_lm_accuracy": mean.guessed_right,
    }
    if config.model.electra_objective:
        found |= {
            "sampled_masked_lm_accuracy": mean.sampled_right,
            "disc_loss": mean.disc_loss,
            "disc_accuracy": mean.judged_right,
            "disc_precision": mean.caught / mean.flagged if mean.flagged else 0.0,
            "disc_recall": mean.caught / mean.replaced if mean.replaced else 0.0,
        }
    return found


def sample(scores: tf.Tensor, truth: tf.Tensor, draws: tf.Tensor, rules: Objective) -> tf.Tensor:
    """[P] ids from float32 [P, V], by where each draw falls among the summed probabilities."""
    if rules.temperature != 1:
        scores /= rules.temperature
    if rules.disallow_correct:
        at_truth = tf.stack([tf.range(tf.size(truth)), truth], 1)
        scores = tf.tensor_scatter_nd_update(scores, at_truth, tf.fill(tf.shape(truth), -1e30))
    # A running sum is slow, so it finds a block of ids first, and then the id within it.
    size = math.gcd(scores.shape[-1], _BLOCK)
    blocks = tf.reshape(tf.nn.softmax(scores), [tf.size(draws), -1, size])
    sums = tf.reduce_sum(blocks, -1)
    totals = tf.cumsum(sums, -1)
    target = (1 - draws[:, None]) * totals[:, -1:]
    block = tf.searchsorted(totals, target)
    left = target - tf.gather(totals - sums, block, batch_dims=1)
    within = tf.cumsum(tf.gather(blocks, block[:, 0], batch_dims=1), -1)
    left = tf.clip_by_value(left, 1e-30, within[:, -1:])
    return (block * size + tf.searchsorted(within, left))[:, 0]


def read(
    config: Config, weights: Weights, batch: Batch, dropout: Dropout | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """A batch's `Sums` as one vector, and the generator's [P] guesses. Training has `dropout`."""
    tokens, count = batch.tokens, tf.size(batch.masked_ids)
    is_prediction, places = batch.places < count, tf.minimum(batch.places, count - 1)
    truth = tf.gather(tokens.ids, places)
    if config.objective.uniform_generator:
        x, table = (tf.zeros([size, 1]) for size in (tf.size(places), config.model.vocab_size))
        bias = None
    else:
        generator = Network(config, weights, GENERATOR, dropout)
        hidden = generator.read(tokens._replace(ids=batch.masked_ids))
        x, table, bias = generator.word_head(layers.embed(hidden, places))

    def choose(scores: tf.Tensor, truth: tf.Tensor, draws: tf.Tensor) -> list[tf.Tensor]:
        best = tf.argmax(scores, -1, tf.int32)
        is_sampled = config.model.electra_objective
        return [best, sample(scores, truth, draws, config.objective) if is_sampled else best]

    labels, aside = tf.where(is_prediction, truth, -1), [tf.convert_to_tensor(batch.draws)]
    loss, (guesses, samples) = logits.summed_loss(
        x, table, labels, bias, trains=dropout is not None, look=choose, aside=aside
    )

    def total(counted: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.where(counted, tf.cast(values, tf.float32), 0.0))

    sums = Sums(*[0.0] * len(Sums._fields))._replace(
        masked_lm_loss=loss,
        guessed_right=total(is_prediction, guesses == truth),
    )
    if not config.model.electra_objective:
        return tf.stack(sums), guesses

    change = tf.where(is_prediction, samples - truth, 0)
    change = tf.math.unsorted_segment_sum(change, places, count)
    discriminator = Network(config, weights, DISCRIMINATOR, dropout)
    hidden = discriminator.read(tokens._replace(ids=tokens.ids + change))
    verdicts = discriminator.replaced_logits(hidden, tokens)
    is_real, is_replaced, is_flagged = tokens.sequences > 0, change != 0, verdicts > 0
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(is_replaced, tf.float32), verdicts)
    sums = sums._replace(
        sampled_right=total(is_prediction, samples == truth),
        disc_loss=total(is_real, losses),
        judged_right=total(is_real, is_flagged == is_replaced),
        caught=total(is_replaced, is_flagged),
        flagged=total(is_real, is_flagged),
        replaced=total(is_real, is_replaced),
    )
    return tf.stack(sums), guesses
