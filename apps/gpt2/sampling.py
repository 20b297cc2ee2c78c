"""Continues prompts, a batch at a time, with a cache of keys and values.

B prompts, T cache slots, H heads of width d, and V pieces.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from apps.gpt2 import batching
from apps.gpt2.batching import Tokens
from apps.gpt2.config import Model, Sampling
from apps.gpt2.model import Network
from apps.gpt2.vocabulary import Vocabulary
from shared.data import packing
from shared.tf import attention, products
from shared.tf.step import compile_for_batches
from shared.tf.weights import Variables, Weights

# Keys, then values, of each block: [B, H, T, d]. Slot t holds position t.
Cache = list[tf.Tensor]

# The cache grows by this many tokens at a time. In between it is written in place, so it is
# seldom copied, and attention reads few empty slots.
_STAGE = 32


def fill_cache(network: Network, prompts: Tokens) -> Cache:
    """`prompts` has a row for each."""
    cache: Cache = []
    packed = network.packed_attention(prompts.rows)

    def attend(index: int, qkv: tf.Tensor) -> tf.Tensor:
        cache.extend(attention.to_heads(qkv, prompts.rows, network.model.num_heads, parts=3)[1:])
        return packed(index, qkv)

    network.decode(prompts.ids, prompts.positions, attend)
    return cache


def next_logits(
    network: Network, ids: tf.Tensor, positions: tf.Tensor, cache: Cache
) -> tuple[tf.Tensor, Cache]:
    """[B, V] after one more token of each prompt, and `cache`, which now holds that token too."""
    cache, (_, heads, _, depth) = list(cache), cache[0].shape
    count, slots = tf.size(ids), tf.shape(cache[0])[2]
    written = tf.range(count * heads) * slots + tf.repeat(positions, heads)
    is_seen = tf.range(slots) <= positions[:, None, None, None]
    bias = attention.mask_bias(is_seen, network.dtype)

    def attend(index: int, qkv: tf.Tensor) -> tf.Tensor:
        query, *new = tf.unstack(tf.reshape(qkv, [-1, 3, heads, depth]), axis=1)
        for place, entry in enumerate(new, 2 * index):
            old, entry = (tf.reshape(part, [-1, depth]) for part in (cache[place], entry))
            # A scatter would copy the whole cache for each token.
            updated = tf.raw_ops.InplaceUpdate(x=old, i=written, v=entry)
            cache[place] = tf.reshape(updated, [count, heads, slots, depth])
        scores = attention.scores(tf.expand_dims(query, 2), cache[2 * index])
        mixed = tf.matmul(tf.nn.softmax(scores + bias), cache[2 * index + 1])
        return tf.reshape(mixed, [-1, heads * depth])

    return network.logits(network.decode(ids, positions, attend)), cache


def choose(logits: tf.Tensor, draws: tf.Tensor, sampling: Sampling) -> tf.Tensor:
    """[B] ids, from float32 logits and a draw from [0, 1) for each row."""
    if sampling.temperature == 0:
        return tf.argmax(logits, -1, tf.int32)
    ids, size = None, logits.shape[-1]
    if sampling.top_k or sampling.nucleus_sampling:
        logits, ids = tf.math.top_k(logits, min(sampling.top_k or size, size))
    shifted = logits - tf.reduce_max(logits, -1, keepdims=True)
    probabilities = tf.nn.softmax(shifted / max(sampling.temperature, 1e-30))
    if sampling.nucleus_sampling:
        # The token that crosses top_p stays.
        before = tf.cumsum(probabilities, -1, exclusive=True)
        probabilities = tf.where(before < sampling.top_p, probabilities, 0.0)
    sums = tf.cumsum(probabilities, -1)
    index = tf.searchsorted(sums, (1 - draws[:, None]) * sums[:, -1:])[:, 0]
    return index if ids is None else tf.gather(ids, index, batch_dims=1)


class Sampler:
    def __init__(
        self,
        model: Model,
        variables: Variables,
        dtype: tf.DType,
        sampling: Sampling,
        end_id: int,
        *,
        frozen: bool,
    ) -> None:
        """`frozen` promises that the variables no longer change, so they are cast only once."""
        self._model, self._sampling, self._end_id = model, sampling, end_id
        self._variables, self._dtype = variables, dtype
        self._cast = {name: tf.cast(v, dtype) for name, v in variables.items()} if frozen else {}
        self._seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
        self._fill = compile_for_batches(
            lambda prompts: fill_cache(Network(model, self._weights()), prompts)
        )
        depth, row = model.embedding_size // model.num_heads, tf.TensorSpec([None], tf.int32)
        cache = [tf.TensorSpec([None, model.num_heads, None, depth], dtype)] * 2 * model.num_layers
        self._stage = tf.function(
            self._run_stage,
            input_signature=[row, row, row, tf.TensorSpec([None, None]), cache],
            autograph=False,
        )

    def _weights(self) -> Weights:
        if self._cast:
            return Weights(self._variables, self._cast)
        return Weights.of(self._variables, self._dtype)

    def _run_stage(
        self, ids: tf.Tensor, positions: tf.Tensor, left: tf.Tensor, draws: tf.Tensor, cache: Cache
    ) -> tuple[tf.Tensor, tf.Tensor, Cache]:
        """Up to one token per row of `draws`, and `left` per prompt. Ids of -1 fill the rest."""
        weights, steps = self._weights(), tf.shape(draws)[0]
        slots = tf.minimum(tf.reduce_max(positions) + steps, self._model.context)
        room = tf.maximum(slots - tf.shape(cache[0])[2], 0)
        cache = [tf.pad(part, [[0, 0], [0, 0], [0, room], [0, 0]]) for part in cache]

        def advance(step: Any, ids: Any, left: Any, written: Any, cache: Cache) -> tuple[Any, ...]:
            newest = tf.minimum(positions + step, slots - 1)
            with products.frozen(bool(self._cast)):
                logits, cache = next_logits(Network(self._model, weights), ids, newest, cache)
            logits = tf.cast(logits, tf.float32)
            ids = tf.ensure_shape(choose(logits, draws[step], self._sampling), [None])
            written = tf.tensor_scatter_nd_update(written, [[step]], [tf.where(left > 0, ids, -1)])
            left = tf.ensure_shape(tf.where(ids == self._end_id, 0, left - 1), [None])
            return step + 1, ids, left, written, cache

        _, _, left, written, cache = tf.while_loop(
            lambda step, _, left, *rest: (step < steps) & tf.reduce_any(left > 0),
            advance,
            (0, ids, left, tf.fill(tf.shape(draws), -1), cache),
            parallel_iterations=1,
        )
        return written, left, cache

    def __call__(self, prompts: Sequence[Sequence[int]], first: int = 0) -> list[list[int]]:
        """The new ids, with the end mark if one came. Each prompt must fit the context.

        Draws follow from the seed and a prompt's number, from `first`, whatever its batch.
        """
        lengths = [len(prompt) for prompt in prompts]
        rows = packing.one_per_row(lengths, packing.token_count(lengths))
        cache = self._fill(batching.tokens(prompts, rows))
        ids = np.array([prompt[-1] for prompt in prompts], np.int32)
        positions = np.array(lengths, np.int32) - 1
        left = np.minimum(self._model.context - positions, min(self._sampling.seq_len, 2**30))
        streams = [np.random.default_rng([self._seed, first + n]) for n in range(len(prompts))]
        stages = []
        while left.max() > 0:
            steps = min(_STAGE, int(left.max()))
            draws = np.stack([stream.random(steps, np.float32) for stream in streams], axis=1)
            written, left, cache = self._stage(ids, positions, left, draws, cache)
            stages.append(written.numpy())
            ids, left = np.maximum(stages[-1][-1], 0), left.numpy()
            positions = (positions + steps).astype(np.int32)
        return [column[column >= 0].tolist() for column in np.concatenate(stages).T]


def continuation(words: Vocabulary, prompt: Sequence[int], new: Sequence[int]) -> str:
    """Decoded with its prompt, because a vocabulary may drop the space that starts a text."""
    known = list(prompt[1:])
    whole = words.decode([*known, *(token for token in new if token != words.eos_id)])
    return whole[len(words.decode(known)) :]
