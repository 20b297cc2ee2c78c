"""T5's layers, as one device computes them on its slice of the weights.

x is a flat list of tokens, float32 [N, D]. Where heads, d_ff or the vocabulary are split over
devices, a layer's result is this device's part of a sum. R rows of W slots; H heads of width d.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from apps.t5.batching import Batch, Side
from apps.t5.config import Model
from apps.t5.parameters import BUCKETS, EPSILON, MAX_DISTANCE, NORM
from apps.t5.vocabulary import PAD_ID
from shared.tf import attention, layers

# By the name below the layer's scope.
Weights = Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Noise:
    rate: float
    # [3]: for the update, and for this micro-batch, and the number of packed rows in the update.
    seeds: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a layer runs: on which device, on which tokens, and at which point of the model."""

    model: Model
    dtype: tf.DType
    batch: Batch
    noise: Noise | None = None
    shard: int = 0  # Among the devices that share one copy of the model.
    shards: int = 1
    replica: int = 0
    scope: str = ""

    @property
    def in_encoder(self) -> bool:
        return self.scope.startswith("encoder")

    @property
    def side(self) -> Side:
        return self.batch.encoder if self.in_encoder else self.batch.decoder

    @property
    def heads(self) -> int:
        return self.model.num_heads // self.shards

    def _mask(self, shape: list[Any], seed: tf.Tensor, site: str, dtype: tf.DType) -> tf.Tensor:
        assert self.noise
        number = zlib.crc32(f"{self.scope} {site}".encode()) >> 1
        kept = tf.random.stateless_uniform(shape, [seed, number]) >= self.noise.rate
        return tf.cast(tf.cast(kept, tf.float32) / (1 - self.noise.rate), dtype)

    def drop(self, x: tf.Tensor, site: str) -> tf.Tensor:
        """As in Mesh TensorFlow, one mask serves all tokens of a packed row."""
        if not self.noise:
            return x
        masks = self._mask([self.noise.seeds[2], x.shape[-1]], self.noise.seeds[0], site, x.dtype)
        return x * tf.gather(masks, self.side.packed_row)

    def drop_keys(self, values: tf.Tensor) -> tf.Tensor:
        """One mask serves all queries, so dropping a key's weight is dropping its value."""
        if not self.noise:
            return values
        shape = [*tf.unstack(tf.shape(values))[:3], 1]
        site = f"keys {self.shard} {self.replica}"
        return values * self._mask(shape, self.noise.seeds[1], site, values.dtype)


@tf.custom_gradient
def _standardize(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + EPSILON)
    y = x * scale
    return y, lambda dy: (dy - y * tf.reduce_mean(dy * y, -1, keepdims=True)) * scale


def normed(place: Place, weights: Weights, x: tf.Tensor) -> tf.Tensor:
    return tf.cast(_standardize(x) * weights[NORM], place.dtype)


def dense(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.matmul(x, tf.cast(kernel, x.dtype))


def _output(place: Place, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.cast(place.drop(dense(x, kernel), "output"), tf.float32)


def _own(place: Place, ids: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Ids within this device's `size` rows of the vocabulary, and 1.0 for those that are there."""
    local = ids - place.shard * size
    return tf.clip_by_value(local, 0, size - 1), tf.cast((local >= 0) & (local < size), tf.float32)


def embed(place: Place, weights: Weights, table: tf.Tensor) -> tf.Tensor:
    ids, is_own = _own(place, place.side.ids, table.shape[0])
    rows = layers.embed(table, ids)
    return place.drop(rows * is_own[:, None] if place.shards > 1 else rows, "embedding")


def _buckets(bidirectional: bool) -> np.ndarray:
    """For each key's offset from its query, from -MAX_DISTANCE to MAX_DISTANCE."""
    offset = np.arange(-MAX_DISTANCE, MAX_DISTANCE + 1)
    count = BUCKETS // 2 if bidirectional else BUCKETS
    distance, exact = np.abs(offset) if bidirectional else np.maximum(-offset, 0), count // 2
    # In float32, as the library: some distances lie on a bucket's edge.
    ratio = np.log(np.maximum(distance, 1).astype(np.float32) / exact)
    far = exact + (ratio / np.float32(math.log(MAX_DISTANCE / exact)) * (count - exact)).astype(int)
    bucket = np.where(distance < exact, distance, np.minimum(far, count - 1))
    return (bucket + (offset > 0) * count * bidirectional).astype(np.int32)


def position_bias(table: tf.Tensor, offsets: tf.Tensor, bidirectional: bool) -> tf.Tensor:
    """[H, queries, keys], from the table [H, BUCKETS]."""
    near = tf.clip_by_value(offsets, -MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
    values = layers.embed(tf.transpose(table), tf.gather(_buckets(bidirectional), near))
    return tf.transpose(values, [2, 0, 1])


def padding_bias(side: Side, dtype: tf.DType) -> tf.Tensor:
    return attention.mask_bias(side.rows.segments[:, None, None, :] > 0, dtype)


def to_heads(place: Place, x: tf.Tensor, kernels: list[tf.Tensor], side: Side) -> list[tf.Tensor]:
    """[R, H, W, d] for each kernel, by one matrix product."""
    joined = tf.concat([tf.cast(kernel, x.dtype) for kernel in kernels], axis=1)
    return attention.to_heads(tf.matmul(x, joined), side.rows, place.heads, len(kernels))


def attend(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    # T5 folds the usual scale into the initial weights.
    return attention.mix(tf.matmul(q, k, transpose_b=True) + bias, v, lambda weights: weights)


def self_attention(place: Place, weights: Weights, x: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    x, side = normed(place, weights, x), place.side
    q, k, v = to_heads(place, x, [weights[f"SelfAttention/{name}"] for name in "qkv"], side)
    column = tf.range(tf.shape(side.rows.slots)[1])
    offsets = column - column[:, None]
    bias = tf.cast(position_bias(table, offsets, place.in_encoder), place.dtype)
    if place.in_encoder:
        bias += padding_bias(side, place.dtype)
    else:
        # Padding comes last in a row, so this hides it too.
        bias += attention.mask_bias(offsets <= 0, place.dtype)
    mixed = attend(q, k, place.drop_keys(v), bias)
    return _output(place, attention.from_heads(mixed, side.rows), weights["SelfAttention/o"])


def memory_heads(place: Place, weights: Weights, memory: tf.Tensor) -> list[tf.Tensor]:
    memory, encoder = tf.cast(memory, place.dtype), place.batch.encoder
    return to_heads(place, memory, [weights[f"EncDecAttention/{name}"] for name in "kv"], encoder)


def cross_attention(place: Place, weights: Weights, x: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
    [q] = to_heads(place, normed(place, weights, x), [weights["EncDecAttention/q"]], place.side)
    k, v = memory_heads(place, weights, memory)
    mixed = attend(q, k, place.drop_keys(v), padding_bias(place.batch.encoder, place.dtype))
    return _output(
        place, attention.from_heads(mixed, place.side.rows), weights["EncDecAttention/o"]
    )


def feed_forward(place: Place, weights: Weights, x: tf.Tensor) -> tf.Tensor:
    x = normed(place, weights, x)
    if place.model.version == "1.0":
        hidden = tf.nn.relu(dense(x, weights["DenseReluDense/wi/kernel"]))
    else:
        gate, linear = (dense(x, weights[f"DenseReluDense/wi_{i}/kernel"]) for i in (0, 1))
        hidden = layers.gelu_tanh(gate) * linear
    hidden = place.drop(hidden, f"hidden {place.shard}")
    return _output(place, hidden, weights["DenseReluDense/wo/kernel"])


def final_norm(place: Place, weights: Weights, x: tf.Tensor) -> tf.Tensor:
    return place.drop(_standardize(x) * weights[NORM], "output")


def logits(place: Place, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Float32 [N, this device's part of the vocabulary]."""
    is_tied = place.model.version == "1.0"
    x = tf.cast(x * place.model.d_model**-0.5 if is_tied else x, place.dtype)
    return tf.cast(tf.matmul(x, tf.cast(kernel, place.dtype), transpose_b=is_tied), tf.float32)


def label_scores(place: Place, weights: Weights, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """[N, shards + 1]: each shard's log-sum-exp in a column of its own, then the label's logit."""
    scores = logits(place, x, kernel)
    labels, is_own = _own(place, place.batch.labels, scores.shape[1])
    label_at = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)

    @tf.custom_gradient
    def reduce(scores: tf.Tensor) -> tuple[Any, Callable[..., tf.Tensor]]:
        shares = tf.nn.softmax(scores)
        log_sum = tf.reduce_max(scores, -1) - tf.math.log(tf.reduce_max(shares, -1))

        def gradient(d_sum: tf.Tensor, d_label: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_add(shares * d_sum[:, None], label_at, d_label)

        return (log_sum, tf.gather_nd(scores, label_at)), gradient

    log_sum, of_label = reduce(scores)
    columns = log_sum[:, None] * tf.one_hot(place.shard, place.shards)
    return tf.concat([columns, (of_label * is_own)[:, None]], axis=1)


def summed_losses(place: Place, weights: Weights, scores: tf.Tensor) -> tf.Tensor:
    """[2]: the labels' cross-entropy, and their squared log-sum-exp, which z-loss weighs."""
    log_sum = tf.reduce_logsumexp(scores[:, :-1], axis=1)
    counts = tf.cast(tf.not_equal(place.batch.labels, PAD_ID), tf.float32)
    return tf.reduce_sum(tf.stack([log_sum - scores[:, -1], tf.square(log_sum)]) * counts, axis=1)
