"""vocabulary.Tokenizer in core TensorFlow operations, so that serving needs no tensorflow-text."""

import itertools

import tensorflow as tf

from apps.nhnet.vocabulary import END, PAD, START, TIDYING, UNKNOWN, Tokenizer

# Cleaning changes nothing in the other planes, which are unassigned or private.
_CODE_POINTS = (range(0xD800), range(0xE000, 0x30000), range(0xE0000, 0xE01F0))
# Python lower-cases a capital sigma at the end of a word to the final form.
_FINAL_SIGMA = (r"([\p{Lu}\p{Ll}]\p{Mn}*)Σ(\p{Mn}*)($|[^\p{Lu}\p{Ll}\p{Mn}])", r"\1ς\2\3")


def _table(entries: dict, missing: object) -> tf.lookup.StaticHashTable:
    values = tf.lookup.KeyValueTensorInitializer(list(entries), list(entries.values()))
    return tf.lookup.StaticHashTable(values, missing)


class GraphTokenizer(tf.Module):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        vocabulary, splitter = tokenizer.vocabulary, tokenizer.splitter
        changed = {
            chr(code): splitter[code]
            for code in itertools.chain(*_CODE_POINTS)
            if splitter[code] != chr(code)
        }
        # No replacement contains a line end, so one can stand for "unchanged".
        self._replacements = _table(changed, "\n")
        self._ids = _table(vocabulary.ids, -1)
        markers = (PAD, START, END)
        spelled = ["" if piece in markers else f" {piece}" for piece in vocabulary.pieces]
        self._spellings = tf.constant([*spelled, f" {UNKNOWN}"])
        self._longest_piece = max(map(len, vocabulary.pieces))
        self._longest_word, self._lower_case = tokenizer.longest_word, splitter.lower_case
        self._unknown = vocabulary.ids[UNKNOWN]
        self.marker_ids = (vocabulary.ids[START], vocabulary.ids[END])

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """[texts] to [texts, pieces]."""
        if self._lower_case:
            texts = tf.strings.regex_replace(texts, *_FINAL_SIGMA)
        characters = tf.strings.unicode_split(texts, "UTF-8")
        replaced = self._replacements.lookup(characters.values)
        cleaned = characters.with_values(tf.where(replaced == "\n", characters.values, replaced))
        words = tf.strings.split(tf.strings.reduce_join(cleaned, axis=1))
        return words.with_values(self._word_pieces(words.values)).merge_dims(1, 2)

    def _word_pieces(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Takes the longest known piece off all unfinished words at once, until none is left."""
        lengths = tf.strings.length(words, unit="UTF8_CHAR")
        sizes = tf.range(1, self._longest_piece + 1)

        def take_piece(used: tf.Tensor, failed: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
            active = tf.where(~failed & (used < lengths))
            word, start, length = (tf.gather_nd(each, active) for each in (words, used, lengths))
            shape = [tf.size(word), self._longest_piece]
            arguments = (tf.broadcast_to(a, shape) for a in (word[:, None], start[:, None], sizes))
            marks = tf.where(start > 0, "##", "")[:, None]
            found = self._ids.lookup(marks + tf.strings.substr(*arguments, unit="UTF8_CHAR"))
            fits = (found >= 0) & (sizes <= (length - start)[:, None])
            size = tf.reduce_max(tf.where(fits, sizes, 0), 1)
            piece = tf.gather(found, tf.maximum(size - 1, 0), batch_dims=1)
            column = tf.tensor_scatter_nd_update(tf.fill(tf.shape(used), -1), active, piece)
            return [
                tf.tensor_scatter_nd_add(used, active, size),
                tf.tensor_scatter_nd_update(failed, active, size == 0),
                tf.concat([ids, column[:, None]], 1),
            ]

        _, failed, ids = tf.while_loop(
            lambda used, failed, ids: tf.reduce_any(~failed & (used < lengths)),
            take_piece,
            [tf.zeros_like(lengths), lengths > self._longest_word, tf.fill([tf.size(words), 0], 0)],
            shape_invariants=[tf.TensorShape(shape) for shape in ([None], [None], [None, None])],
        )
        unknown = tf.where(failed, self._unknown, -1)[:, None]
        ids = tf.concat([unknown, tf.where(failed[:, None], -1, ids)], 1)
        return tf.ragged.boolean_mask(ids, ids >= 0)

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        known = tf.minimum(ids, tf.size(self._spellings) - 1)
        text = tf.strings.reduce_join(tf.gather(self._spellings, known), axis=1)
        text = tf.strings.strip(tf.strings.regex_replace(text, " ##", ""))
        for pattern, replacement in TIDYING:
            text = tf.strings.regex_replace(text, pattern, replacement)
        return text
