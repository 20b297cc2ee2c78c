"""NHNet: BERT reads each article alone, the articles vote on one another, and the decoder attends
within each article and mixes the results by those votes. bert2bert is the case of one article.

B stories of up to A articles. N article tokens, at most L in a story. M headline tokens, at most
T in a story. H heads of width d, D = H * d, and V words.
"""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from apps.nhnet.batching import Articles, Headlines
from apps.nhnet.config import Config
from shared.data.packing import Rows
from shared.tf import attention, layers
from shared.tf.layers import Dropout
from shared.tf.weights import Weights

_NORM_EPSILON = 1e-12
_ACTIVATIONS = {
    "gelu": layers.gelu_tanh,
    "relu": tf.nn.relu,
    "swish": tf.nn.silu,
    "silu": tf.nn.silu,
    "tanh": tf.tanh,
}

# From a block's index and its [M, 3 * D] queries, keys and values, to [M, D].
SelfAttention = Callable[[int, tf.Tensor], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Memory:
    """All that the decoder needs of the articles. A story's beams share it."""

    keys_and_values: Sequence[Sequence[tf.Tensor]]  # For each block, two of [B, H, L, d].
    membership: tf.Tensor  # [B, A, L] 1 where a slot belongs to an article
    votes: tf.Tensor  # [B, A]


class Network:
    """A view of the weights that lives within one compiled function."""

    def __init__(self, config: Config, weights: Weights, dropout: Dropout | None = None) -> None:
        self.model, self._training = config.model, config.training
        self._weights, self._dropout = weights, dropout or Dropout()
        self.dtype = weights["words"].dtype

    def headline_logits(self, articles: Articles, headlines: Headlines) -> tuple[tf.Tensor, Memory]:
        """[M, V], each token given the true ones before it."""
        # One look-up, since each costs a gradient of the size of the whole table.
        words = self.words(tf.concat([articles.ids, headlines.ids], 0))
        article_words, headline_words = tf.split(
            words, [tf.size(articles.ids), tf.size(headlines.ids)], num=2
        )
        memory = self.read(articles, tf.ensure_shape(article_words, [None, words.shape[1]]))
        heads = self.model.num_decoder_attn_heads
        attend = self._packed_attention(headlines.rows, heads, causal=True)
        headline_words = tf.ensure_shape(headline_words, [None, words.shape[1]])
        return self.decode(
            memory, headline_words, headlines.positions, headlines.rows, attend
        ), memory

    def words(self, ids: tf.Tensor) -> tf.Tensor:
        return layers.embed(self._weights.float32("words"), ids)

    def read(self, articles: Articles, words: tf.Tensor) -> Memory:
        encoder = self._weights / "encoder"
        segments = layers.embed(encoder.float32("segments"), articles.segments)
        x = self._embed(encoder, words + segments, articles.positions)
        attend = self._packed_attention(articles.rows, self.model.num_attention_heads, causal=False)
        for index in range(self.model.num_hidden_layers):
            x = self._self_attention(encoder, index, x, attend)
            x = self._feed_forward(encoder / f"{index}/feed_forward", x)

        keys_and_values = [
            attention.to_heads(
                layers.dense(self._weights / f"decoder/{index}/cross_attention/kv", x),
                articles.story_rows,
                self.model.num_decoder_attn_heads,
                parts=2,
            )
            for index in range(self.model.num_decoder_layers)
        ]
        numbers = tf.range(tf.shape(articles.present)[1])
        membership = tf.cast(articles.owners[:, None, :] == numbers[:, None], tf.float32)
        return Memory(keys_and_values, membership, self._votes(x, articles))

    def _votes(self, encoded: tf.Tensor, articles: Articles) -> tf.Tensor:
        """[B, A]. In float32, because the scores are unscaled sums over the whole width."""
        present = tf.cast(articles.present, tf.float32)
        if self.model.model_type == "bert2bert":
            return present
        summaries = tf.cast(layers.embed(encoded, articles.first_tokens), tf.float32)

        def project(name: str) -> tf.Tensor:
            weights = self._weights / f"voting/{name}"
            projected = tf.matmul(summaries, weights.float32("kernel")) + weights.float32("bias")
            return projected * present[:, :, None]

        agreement = tf.matmul(project("query"), project("key"), transpose_b=True)
        from_others = tf.reduce_sum(agreement * (1 - tf.eye(tf.shape(present)[1])), -1)
        return tf.nn.softmax(tf.where(articles.present, from_others, -1e30))

    def decode(
        self,
        memory: Memory,
        words: tf.Tensor,
        positions: tf.Tensor,
        rows: Rows,
        attend: SelfAttention,
    ) -> tf.Tensor:
        """[M, V] logits. `rows` puts each token in its story's row."""
        decoder = self._weights / "decoder"
        x = self._embed(decoder, words, positions)
        for index in range(self.model.num_decoder_layers):
            x = self._self_attention(decoder, index, x, attend)
            x = self._cross_attention(decoder / f"{index}/cross_attention", index, x, rows, memory)
            x = self._feed_forward(decoder / f"{index}/feed_forward", x)
        return tf.matmul(x, self._weights["words"], transpose_b=True)

    def _embed(self, stack: Weights, words: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        x = words + layers.embed(stack.float32("positions"), positions)
        x = tf.cast(layers.layer_norm(stack / "norm", x, _NORM_EPSILON), self.dtype)
        return self._dropout(x, self._training.hidden_dropout_prob)

    def _add_output(self, sublayer: Weights, x: tf.Tensor, inner: tf.Tensor) -> tf.Tensor:
        change = layers.dense(sublayer / "output", inner)
        x += self._dropout(change, self._training.hidden_dropout_prob)
        return layers.layer_norm(sublayer / "norm", x, _NORM_EPSILON)

    def _feed_forward(self, sublayer: Weights, x: tf.Tensor) -> tf.Tensor:
        inner = _ACTIVATIONS[self.model.hidden_act](layers.dense(sublayer / "inner", x))
        return self._add_output(sublayer, x, inner)

    def _packed_attention(self, rows: Rows, heads: int, causal: bool) -> SelfAttention:
        bias = attention.packed_bias(rows, self.dtype, causal)
        rate = self._training.attention_probs_dropout_prob
        return lambda _, qkv: attention.self_attention(qkv, rows, bias, heads, self._dropout, rate)

    def _self_attention(
        self, stack: Weights, index: int, x: tf.Tensor, attend: SelfAttention
    ) -> tf.Tensor:
        sublayer = stack / f"{index}/attention"
        return self._add_output(sublayer, x, attend(index, layers.dense(sublayer / "qkv", x)))

    def _cross_attention(
        self, sublayer: Weights, index: int, x: tf.Tensor, rows: Rows, memory: Memory
    ) -> tf.Tensor:
        keys, values = memory.keys_and_values[index]
        [queries] = attention.to_heads(layers.dense(sublayer / "query", x), rows, keys.shape[1])
        scores = tf.cast(attention.scores(queries, keys), tf.float32)
        mixed = tf.cast(_voted_softmax(scores, memory), self.dtype)
        mixed = self._dropout(mixed, self._training.attention_probs_dropout_prob)
        return self._add_output(sublayer, x, attention.from_heads(tf.matmul(mixed, values), rows))


def _voted_softmax(scores: tf.Tensor, memory: Memory) -> tf.Tensor:
    """[B, H, T, L]: a softmax within each article, times that article's vote.

    So one product with a story's values gives the voted sum of its articles' contexts.
    """
    shape, heads, membership = tf.shape(scores), scores.shape[1], memory.membership
    scores = tf.reshape(scores, [shape[0], -1, shape[3]])
    outside = (membership - 1) * 1e9
    # Each article has its own maximum: with the story's, a weak article would underflow to 0 / 0.
    peaks = tf.stop_gradient(tf.reduce_max(scores[:, :, None, :] + outside[:, None], -1))
    shift = tf.matmul(peaks, membership) - tf.reduce_max(outside, 1, keepdims=True)
    exponentials = tf.exp(scores - shift)
    sums = tf.matmul(exponentials, membership, transpose_b=True)
    absent = 1 - tf.reduce_max(membership, -1)[:, None]
    factors = tf.matmul(memory.votes[:, None] / (sums + absent), membership)
    return tf.reshape(exponentials * factors, [shape[0], heads, shape[2], shape[3]])
