"""Fills the masks of texts, and then asks the discriminator which tokens were replaced."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from apps.deberta import batching
from apps.deberta.batching import Tokens
from apps.deberta.config import DISCRIMINATOR, GENERATOR, Config
from apps.deberta.model import Network
from apps.deberta.rows import Row
from apps.deberta.tokenizer import Tokenizer
from shared.data.rows import BadRow
from shared.tf.step import compile_for_batches
from shared.tf.weights import Weights


class Line(NamedTuple):
    text: str
    ids: list[int]
    spans: list[tuple[int, int]]


class Inspector:
    def __init__(self, config: Config, words: Tokenizer, weights: Weights, top_k: int) -> None:
        self._config, self._words = config, words

        def guess(inputs: tuple[Tokens, tf.Tensor]) -> Any:
            network = Network(config, weights, GENERATOR)
            logits = network.word_logits(tf.gather(network.read(inputs[0]), inputs[1]))
            probabilities = tf.nn.softmax(tf.cast(logits, tf.float32)[:, : words.size])
            return tf.math.top_k(probabilities, min(top_k, words.size))

        def judge(tokens: Tokens) -> tf.Tensor:
            network = Network(config, weights, DISCRIMINATOR)
            return tf.sigmoid(network.replaced_logits(network.read(tokens), tokens))

        self._guess, self._judge = compile_for_batches(guess), compile_for_batches(judge)

    def encode(self, text: str) -> Line:
        ids, spans = self._words.encode_with_masks(text)
        if len(ids) > (most := self._config.text.max_seq_length):
            raise BadRow(f"{len(ids)} tokens, but the model was trained on at most {most}")
        return Line(text, ids, spans)

    def __call__(self, lines: Sequence[Line]) -> list[dict[str, Any]]:
        words = self._words
        tokens = batching.tokens([Row(line.ids, [0] * len(line.ids)) for line in lines])
        places = np.flatnonzero((tokens.ids == words.ids["mask"]) & (tokens.sequences > 0))
        masks: list[list[Any]] = [[] for _ in lines]
        if len(places):
            probabilities, guesses = map(np.asarray, self._guess((tokens, places)))
            tokens.ids[places] = guesses[:, 0]
            for place, *choices in zip(places, guesses, probabilities.tolist(), strict=True):
                named = [
                    {"token": words.decode([i], marks=True), "probability": p}
                    for i, p in zip(*choices, strict=True)
                ]
                masks[tokens.sequences[place] - 1].append(named)
        verdicts = self._judge(tokens).numpy() if self._config.model.electra_objective else None
        answers, start = [], 0
        for line, choices in zip(lines, masks, strict=True):
            own, start = slice(start, start + len(line.ids)), start + len(line.ids)
            answer = {"text": line.text, "filled": words.decode(tokens.ids[own]), "masks": choices}
            if verdicts is not None:
                answer["replaced"] = [
                    {"token": words.decode([token]), "start": first, "end": last, "probability": p}
                    for token, (first, last), p in zip(
                        tokens.ids[own], line.spans, verdicts[own].tolist(), strict=True
                    )
                    if p > 0.5 and last > first
                ]
            answers.append(answer)
        return answers
