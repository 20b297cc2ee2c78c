"""One network, generator or discriminator: a post-norm encoder and its head.

DeBERTa adds relative positions to the attention scores, and a convolution beside the first block.
N tokens, R rows of W slots, H heads of width d, D = H * d, E embedding width, and V pieces.
"""

import functools
from collections.abc import Sequence

import tensorflow as tf

from apps.deberta import activations, parameters, relative
from apps.deberta.batching import Tokens
from apps.deberta.config import DEBERTA, DISCRIMINATOR, GENERATOR, Config
from shared.data.packing import round_up
from shared.tf import attention, layers, products
from shared.tf.layers import Dropout
from shared.tf.weights import Weights


class Network:
    """A view of the weights that lives within one compiled function."""

    def __init__(
        self, config: Config, weights: Weights, role: str, dropout: Dropout | None = None
    ) -> None:
        self._model, self._role = config.model.sized_for(role), role
        self._weights, self._generator = weights / role, weights / GENERATOR
        self._dtype = self._weights["head/dense/bias"].dtype
        # Rows come in multiples of 16 slots.
        self._longest = round_up(config.text.max_seq_length, 16)
        dropout, rates = dropout or Dropout(), config.objective
        self._drop = functools.partial(dropout, rate=rates.hidden_dropout_prob)
        self._drop_attention = functools.partial(dropout, rate=rates.attention_probs_dropout_prob)

    def read(self, tokens: Tokens) -> tf.Tensor:
        """[N, D]."""
        model, activation = self._model, activations.BY_NAME[self._model.hidden_act]
        x = embedded = self._embed(tokens)
        bias = attention.packed_bias(tokens.rows, self._dtype)[:, 0]
        distances = None
        if model.relative_attention:
            rows = relative.table_rows(model, self._longest, tf.shape(bias)[-1])
            used = self._weights["relative/table"][rows[0] : rows[-1] + 1]
            distances = self._norm(self._weights / "relative", used), rows - rows[0]
        for index in range(model.num_hidden_layers):
            sublayer = self._weights / f"{index}/attention"
            x = self._add(sublayer, x, self._attend(sublayer, x, tokens, bias, distances))
            sublayer = self._weights / f"{index}/feed_forward"
            x = self._add(sublayer, x, activation(layers.dense(sublayer / "inner", x)))
            if index == 0 and model.conv_kernel_size:
                x = self._norm(self._weights / "conv", x + self._convolve(embedded, tokens))
        return x

    def word_head(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The generator's head up to its last layer: [P, E], and that layer's table and bias."""
        head = self._weights / "head"
        x = activations.BY_NAME[self._model.masked_lm_act](layers.dense(head / "dense", x))
        return self._norm(head, x), self._weights.float32("embeddings/words"), head.float32("bias")

    def word_logits(self, x: tf.Tensor) -> tf.Tensor:
        """[P, D] to [P, V]."""
        x, words = self.word_head(x)[0], self._weights["embeddings/words"]
        return tf.nn.bias_add(tf.matmul(x, words, transpose_b=True), self._weights["head/bias"])

    def replaced_logits(self, x: tf.Tensor, tokens: Tokens) -> tf.Tensor:
        """The discriminator's head: [N, D] to float32 [N]."""
        head = self._weights / "head"
        if self._model.add_ctx_in_head:
            x = self._norm(head, x + layers.embed(x, tf.range(tf.shape(x)[0]) - tokens.positions))
        x = activations.BY_NAME[self._model.hidden_act](layers.dense(head / "dense", x))
        return tf.cast(layers.dense(head / "classifier", x)[:, 0], tf.float32)

    def _look_up(self, table: str, ids: tf.Tensor) -> tf.Tensor:
        name, model = f"embeddings/{table}", self._model
        if self._role != DISCRIMINATOR or not model.shared_embeddings:
            return layers.embed(self._weights.float32(name), ids)
        if not model.disentangled_gradients:
            return layers.embed(self._generator.float32(name), ids)
        borrowed = tf.gather(tf.stop_gradient(self._generator.float32(name)), ids)
        return borrowed + layers.embed(self._weights.float32(name), ids)

    def _embed(self, tokens: Tokens) -> tf.Tensor:
        model, embeddings = self._model, self._weights / "embeddings"
        ids = {
            "words": tokens.ids,
            "positions": tokens.positions + model.first_position,
            "segments": tf.minimum(tokens.segments, model.type_vocab_size - 1),
        }
        x = tf.add_n([self._look_up(table, ids[table]) for table in parameters.table_rows(model)])
        if model.embedding_size != model.hidden_size:
            x = tf.matmul(tf.cast(x, self._dtype), embeddings["projection"])
        return self._drop(tf.cast(self._norm(embeddings, x), self._dtype))

    def _attend(
        self,
        weights: Weights,
        x: tf.Tensor,
        tokens: Tokens,
        bias: tf.Tensor,
        distances: tuple[tf.Tensor, tf.Tensor] | None,
    ) -> tf.Tensor:
        heads = self._model.num_attention_heads
        depth = self._model.hidden_size // heads
        scale = (depth * (3 if self._model.model_type == DEBERTA else 1)) ** -0.5

        def project(x: tf.Tensor, parts: Sequence[str]) -> tf.Tensor:
            # Every score has one query in it, so scaling its weights saves a pass over the scores.
            kernel, offset = (
                tf.concat(
                    [weights[f"query/{leaf}"] * scale, *(weights[f"{p}/{leaf}"] for p in parts)], -1
                )
                for leaf in ("kernel", "bias")
            )
            return products.times(x, kernel, offset)

        qkv = project(x, ["key", "value"])
        queries, keys, values = attention.to_heads(qkv, tokens.rows, heads, 3, heads_first=True)
        scores = tf.matmul(queries, keys, transpose_b=True) + bias
        if distances is not None:
            table, rows = distances
            by_query, by_key = tf.split(project(self._drop(table), ["key"]), 2, 1)
            to_positions = relative.scores(queries, layers.embed(by_key, rows[::-1]))
            from_positions = relative.scores(keys, layers.embed(by_query, rows))
            scores = tf.add_n([scores, to_positions, tf.transpose(from_positions, [0, 1, 3, 2])])
        mixed = attention.mix(scores, values, self._drop_attention)
        return attention.from_heads(mixed, tokens.rows, heads_first=True)

    def _convolve(self, x: tf.Tensor, tokens: Tokens) -> tf.Tensor:
        """One matrix product with each token's neighbours. Those of another row count as zeros."""
        size, count = self._model.conv_kernel_size, tf.shape(x)[0]
        ends = [(size - 1) // 2, size // 2]
        padded, owners = tf.pad(x, [ends, [0, 0]]), tf.pad(tokens.sequences, [ends])
        neighbours = [
            padded[shift : shift + count]
            * tf.cast(owners[shift : shift + count] == tokens.sequences, x.dtype)[:, None]
            for shift in range(size)
        ]
        convolved = layers.dense(self._weights / "conv/dense", tf.concat(neighbours, -1))
        return activations.BY_NAME[self._model.conv_act](self._drop(convolved))

    def _add(self, sublayer: Weights, x: tf.Tensor, inner: tf.Tensor) -> tf.Tensor:
        return self._norm(sublayer, x + self._drop(layers.dense(sublayer / "output", inner)))

    def _norm(self, owner: Weights, x: tf.Tensor) -> tf.Tensor:
        return layers.layer_norm(owner / "norm", x, self._model.norm_epsilon)
