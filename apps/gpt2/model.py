"""GPT-2: pre-norm decoder blocks, learned positions, and an output tied to the token table.

N tokens, R rows of W slots, H heads of width d, D = H * d, and V pieces.
"""

from collections.abc import Callable

import tensorflow as tf

from apps.gpt2.batching import Batch, Tokens
from apps.gpt2.config import Model
from shared.data.packing import Rows
from shared.tf import attention, layers, logits, products
from shared.tf.layers import Dropout
from shared.tf.weights import Weights

_ACTIVATIONS = {"relu": tf.nn.relu, "gelu": layers.gelu_tanh}

# From a block's index and its [N, 3 * D] queries, keys and values, to [N, D].
SelfAttention = Callable[[int, tf.Tensor], tf.Tensor]


class Network:
    """A view of the weights that lives within one compiled function."""

    def __init__(
        self, model: Model, weights: Weights, dropout: Dropout | None = None, rate: float = 0.0
    ) -> None:
        self.model, self._weights = model, weights
        self._dropout, self._rate = dropout or Dropout(), rate
        self.dtype = weights["words"].dtype

    def read(self, tokens: Tokens) -> tf.Tensor:
        """[N, D], each token given those before it in its own example."""
        return self.decode(tokens.ids, tokens.positions, self.packed_attention(tokens.rows))

    def summed_loss(self, batch: Batch, *, trains: bool) -> tf.Tensor:
        table = self._weights.float32("words")
        return logits.summed_loss(self.read(batch.tokens), table, batch.labels, trains=trains)[0]

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        return products.times(x, self._weights["words"], transposed=True)

    def decode(self, ids: tf.Tensor, positions: tf.Tensor, attend: SelfAttention) -> tf.Tensor:
        # The residual stream stays in float32: the norms compute in it anyway.
        x = layers.embed(self._weights.float32("words"), ids)
        x += layers.embed(self._weights.float32("positions"), positions)
        activation = _ACTIVATIONS[self.model.activation]
        for index in range(self.model.num_layers):
            sublayer = self._weights / f"{index}/attention"
            qkv = layers.dense(sublayer / "qkv", self._norm(sublayer, x))
            x += self._output(sublayer, attend(index, qkv))
            sublayer = self._weights / f"{index}/feed_forward"
            inner = layers.dense(sublayer / "inner", self._norm(sublayer, x))
            x += self._output(sublayer, activation(inner))
        return self._norm(self._weights, x)

    def packed_attention(self, rows: Rows) -> SelfAttention:
        bias, heads = attention.packed_bias(rows, self.dtype, causal=True), self.model.num_heads
        return lambda _, qkv: attention.self_attention(
            qkv, rows, bias, heads, self._dropout, self._rate
        )

    def _norm(self, owner: Weights, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(layers.layer_norm(owner / "norm", x, self.model.norm_epsilon), self.dtype)

    def _output(self, sublayer: Weights, inner: tf.Tensor) -> tf.Tensor:
        output = self._dropout(layers.dense(sublayer / "output", inner), self._rate)
        return tf.cast(output, tf.float32)
