"""A finished model on one device: its loss on examples, and its logits one token at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from apps.t5 import batching, network, parameters, sublayers
from apps.t5.batching import Batch, Side
from apps.t5.config import Model
from apps.t5.examples import Example
from apps.t5.network import Network
from apps.t5.sublayers import Place, Weights
from shared.tf.step import compile_for_batches

# By a layer's scope: its keys and values, each [R, H, W, d].
Cache = dict[str, list[tf.Tensor]]

# Of prompts, in one pass. On a CPU, more would only add padding and memory.
_CPU_PART_TOKENS = 2048


class Context(NamedTuple):
    """What the decoder needs to add a token to each of R replies."""

    prompts: Cache
    padding: tf.Tensor
    replies: Cache

    def rows(self, chosen: np.ndarray | list[int]) -> "Context":
        # A gather would hold the prompts' keys and values twice.
        if np.array_equal(chosen, np.arange(len(self.padding))):
            return self
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), self)

    def reordered(self, chosen: np.ndarray) -> "Context":
        """As `rows`, where each row keeps its prompt."""
        return self._replace(
            replies=tf.nest.map_structure(lambda x: tf.gather(x, chosen), self.replies)
        )


def _filled(memory: tf.Tensor, side: Side) -> tf.Tensor:
    """With the rows that `side` has after its last real token."""
    return tf.pad(memory, [[0, len(side.ids) - len(memory)], [0, 0]])


class Reader:
    def __init__(self, model: Model, arrays: Mapping[str, np.ndarray], dtype: tf.DType) -> None:
        self._model, self._dtype = model, dtype
        self._weights = {name: tf.Variable(value) for name, value in self._typed(arrays)}
        self._weights.setdefault(parameters.LOGITS, self._weights[parameters.EMBEDDING])
        self._encode = compile_for_batches(lambda side: self._network(side).encode())
        self._losses = compile_for_batches(self._summed_losses)
        self._start = tf.function(self._first_context, autograph=False, reduce_retracing=True)
        self._step: Any = None

    def _typed(self, arrays: Mapping[str, np.ndarray]) -> Iterator[tuple[str, tf.Tensor]]:
        """Kernels are cast once here, instead of at every token."""
        exact = (parameters.NORM, parameters.POSITION_BIAS, parameters.EMBEDDING)
        for name, array in arrays.items():
            yield name, tf.cast(array, tf.float32 if name.endswith(exact) else self._dtype)
        if parameters.LOGITS not in arrays and self._dtype != tf.float32:
            yield parameters.LOGITS, tf.cast(arrays[parameters.EMBEDDING], self._dtype)

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, value in self._typed(arrays):
            self._weights[name].assign(value)

    def _place(
        self, encoder: Side | None, decoder: Side | None = None, labels: Any = None
    ) -> Place:
        return Place(self._model, self._dtype, Batch(encoder, decoder, labels))  # type: ignore[arg-type]

    def _network(self, *batch: Any) -> Network:
        weights = {name: variable.value() for name, variable in self._weights.items()}
        return Network(self._model, weights, network.on_one_device(self._place(*batch)))

    def _summed_losses(self, inputs: tuple[Batch, tf.Tensor]) -> tf.Tensor:
        return self._network(*inputs[0]).summed_losses(inputs[1])

    def _parts(self, prompts: Sequence[np.ndarray]) -> Iterator[tuple[slice, slice]]:
        """Runs of prompts, and the tokens that each has in the flat list of them all."""
        starts = np.cumsum([0, *map(len, prompts)])
        on_cpu, first = "CPU" in self._weights[parameters.EMBEDDING].device, 0
        for end in range(1, len(prompts) + 1):
            if end == len(prompts) or (on_cpu and starts[end] - starts[first] >= _CPU_PART_TOKENS):
                yield slice(first, end), slice(starts[first], starts[end])
                first = end

    def encode(self, prompts: Sequence[np.ndarray]) -> tuple[Side, tf.Tensor]:
        side = batching.side(prompts)
        encoded = [
            self._encode(batching.side(prompts[rows]))[: tokens.stop - tokens.start]
            for rows, tokens in self._parts(prompts)
        ]
        return side, _filled(tf.concat(encoded, 0), side)

    def cross_entropy(self, examples: Sequence[Example], memory: tf.Tensor) -> float:
        """Summed over the replies' tokens."""
        total = 0.0
        for rows, tokens in self._parts([example.inputs for example in examples]):
            batch = batching.batch(examples[rows])
            total += float(self._losses((batch, _filled(memory[tokens], batch.encoder)))[0])
        return total

    def _first_context(self, side: Side, memory: tf.Tensor) -> Context:
        model, layers = self._model, self._network(side)
        blocks = range(model.num_layers)
        crossing = [parameters.scope("decoder", block, 1) for block in blocks]
        empty = tf.zeros(
            [tf.shape(side.rows.slots)[0], model.num_heads, 0, model.d_kv], self._dtype
        )
        return Context(
            {at: layers.layer(sublayers.memory_heads, at, memory) for at in crossing},
            sublayers.padding_bias(side, self._dtype),
            {parameters.scope("decoder", block, 0): [empty, empty] for block in blocks},
        )

    def start(self, side: Side, memory: tf.Tensor) -> Context:
        return self._start(side, memory)

    def _next_logits(self, tokens: tf.Tensor, context: Context) -> tuple[tf.Tensor, Cache]:
        model, replies = self._model, {}

        def head(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
            return tf.reshape(sublayers.dense(x, kernel), [-1, model.num_heads, 1, model.d_kv])

        def output(mixed: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
            return tf.cast(
                sublayers.dense(tf.reshape(mixed, [-1, kernel.shape[0]]), kernel), tf.float32
            )

        def over_reply(place: Place, weights: Weights, x: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
            x = sublayers.normed(place, weights, x)
            q, *new = (head(x, weights[f"SelfAttention/{name}"]) for name in "qkv")
            grown = zip(context.replies[place.scope], new, strict=True)
            k, v = replies[place.scope] = [tf.concat(pair, axis=2) for pair in grown]
            bias = sublayers.position_bias(table, tf.range(1 - tf.shape(k)[2], 1)[None], False)
            return output(
                sublayers.attend(q, k, v, tf.cast(bias, q.dtype)), weights["SelfAttention/o"]
            )

        def over_prompt(place: Place, weights: Weights, x: tf.Tensor) -> tf.Tensor:
            q = head(sublayers.normed(place, weights, x), weights["EncDecAttention/q"])
            k, v = context.prompts[place.scope]
            return output(sublayers.attend(q, k, v, context.padding), weights["EncDecAttention/o"])

        layers = self._network(None, Side(tokens, None, None))  # type: ignore[arg-type]
        x = layers.stack("decoder", [[over_reply, layers.position_table("decoder")], [over_prompt]])
        return sublayers.logits(self._place(None), x, self._weights[parameters.LOGITS]), replies

    def step(self, tokens: np.ndarray, context: Context) -> tuple[np.ndarray, Context]:
        """The logits that follow each reply's newest token."""
        if self._step is None:
            any_size = [None, self._model.num_heads, None, self._model.d_kv]
            shapes = tf.nest.map_structure(lambda x: tf.TensorSpec(any_size, x.dtype), context)
            shapes = shapes._replace(padding=tf.TensorSpec([None, 1, 1, None], self._dtype))
            traced = tf.function(self._next_logits, autograph=False)
            self._step = traced.get_concrete_function(tf.TensorSpec([None], tf.int32), shapes)
        logits, replies = self._step(tf.constant(tokens, tf.int32), context)
        return logits.numpy(), context._replace(replies=replies)
