"""The exported model: text in, text out, in TensorFlow's own operations.

B stories, A article slots of S tokens.
"""

import logging
from pathlib import Path

import tensorflow as tf

from apps.nhnet.batching import Articles
from apps.nhnet.graph_tokenizer import GraphTokenizer
from apps.nhnet.trained import Trained
from shared.data.packing import Rows


def _rows(filled: tf.Tensor) -> Rows:
    """The layout in which the flat tokens are the `filled` slots, in order."""
    segments = tf.cast(filled, tf.int32)
    places = tf.cast(tf.where(tf.reshape(filled, [-1]))[:, 0], tf.int32)
    before = tf.reshape(tf.cumsum(tf.reshape(segments, [-1]), exclusive=True), tf.shape(filled))
    return Rows(tf.where(filled, before, tf.size(places)), places, segments)


class _Server(tf.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model_weights = list(trained.variables.values())
        self.tokenizer = GraphTokenizer(trained.tokenizer)
        signature = [tf.TensorSpec([None, None], tf.string, "articles")]
        self.serve = tf.function(
            lambda articles: self._serve(trained, articles), signature, autograph=False
        )

    def _serve(self, trained: Trained, texts: tf.Tensor) -> dict[str, tf.Tensor]:
        """`texts` is [stories, articles]. An empty text is no article."""
        model, text = trained.config.model, trained.config.text
        stories, columns = tf.shape(texts)[0], tf.shape(texts)[1]
        pieces = self.tokenizer.encode(tf.reshape(texts, [-1]))[:, : text.len_passage - 2]
        has_words = tf.reshape(pieces.row_lengths() > 0, [stories, columns])
        earlier = tf.cumsum(tf.cast(has_words, tf.int32), axis=1, exclusive=True)
        present = has_words & (earlier < len(text.passage_list))
        tf.debugging.Assert(tf.reduce_all(tf.reduce_any(present, 1)), ["A story has no text."])

        start, end = (tf.fill([stories * columns, 1], i) for i in self.tokenizer.marker_ids)
        marked = tf.concat([start, pieces, end], 1)
        ids = marked.to_tensor()
        width = tf.shape(ids)[1]
        filled = tf.sequence_mask(marked.row_lengths(), width) & tf.reshape(present, [-1, 1])
        rows = _rows(filled)
        owners = tf.tile(tf.range(columns), [stories])[:, None]
        owners = tf.where(filled & (ids != model.pad_token_id), owners, -1)
        articles = Articles(
            ids=tf.gather(tf.reshape(ids, [-1]), rows.places),
            positions=rows.places % width,
            segments=tf.zeros_like(rows.places),
            rows=rows,
            story_rows=_rows(tf.reshape(filled, [stories, -1])),
            owners=tf.reshape(owners, [stories, -1]),
            first_tokens=tf.where(present, tf.reshape(rows.slots[:, 0], [stories, columns]), 0),
            present=present,
        )
        headlines, scores, votes = trained.write(articles, tf.float32)
        markers = [model.pad_token_id, model.start_token_id, model.end_token_id]
        words = tf.ragged.boolean_mask(
            headlines, tf.reduce_all(headlines[..., None] != markers, -1)
        )
        return {"headline": self.tokenizer.decode(words), "score": scores, "votes": votes}


def save(trained: Trained, folder: Path) -> None:
    tf.get_logger().setLevel(logging.ERROR)
    server = _Server(trained)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    # It warns of every hand-written gradient, which serving does not use.
    logging.disable(logging.WARNING)
    try:
        tf.saved_model.save(server, str(folder), signatures=server.serve, options=options)
    finally:
        logging.disable(logging.NOTSET)
