"""Scores the weights on every held-out row once, with the same masks each time."""

import itertools
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from apps.deberta import objective
from apps.deberta.batching import Batch, Masking
from apps.deberta.config import Config
from apps.deberta.rows import Row
from apps.deberta.tokenizer import Tokenizer
from shared.data.feed import batched
from shared.run import progress
from shared.run.results import Evaluation, Sample
from shared.tf.step import compile_for_batches
from shared.tf.weights import Variables, Weights

_SAMPLE_TOKENS = 48
_SAMPLES = 4


class Evaluator:
    def __init__(
        self, config: Config, words: Tokenizer | None, variables: Variables, dtype: tf.DType
    ) -> None:
        self._config, self._words, self._masking = config, words, Masking(config)
        self._read = compile_for_batches(
            lambda batch: objective.read(config, Weights.of(variables, dtype), batch)
        )

    def __call__(self, rows: Iterable[Row], data: str) -> Evaluation:
        training, size = self._config.training, self._config.model.vocab_size
        batches = batched(progress.counted(rows, "evaluated"), training.eval_batch_size)
        sums, uses = np.zeros(len(objective.Sums._fields)), np.zeros(size)
        count = predictions = 0
        samples: list[Sample] = []
        for group in itertools.islice(batches, training.num_eval_steps or None):
            batch = self._masking.batch(group)
            more, guesses = self._read(batch)
            sums += more.numpy()
            uses += np.bincount(np.concatenate([row.ids for row in group]), minlength=size)
            count += len(group)
            predictions += sum(map(self._masking.count, group))
            samples = samples or self._samples(batch, guesses.numpy())
        means = sums * objective.shares(int(uses.sum()), predictions)
        scores = objective.metrics(means.tolist(), self._config)
        # The masked-LM loss of knowing these rows' token frequencies and nothing else.
        counts = uses[self._masking.is_candidate & (uses > 0)]
        scores["unigram_entropy"] = float(
            -counts @ np.log(counts / counts.sum()) / max(counts.sum(), 1)
        )
        cut_short_by = "--num_eval_steps" if next(batches, None) else ""
        loss = scores.pop("total_loss")
        return Evaluation(loss, count, f"{count} of {data}", scores, samples, cut_short_by)

    def _samples(self, batch: Batch, guesses: np.ndarray) -> list[Sample]:
        if self._words is None:
            return []
        tokens, is_real = batch.tokens, batch.places < len(batch.masked_ids)
        filled = tokens.ids.copy()
        filled[batch.places[is_real]] = guesses[is_real]
        samples = []
        for number in range(1, min(_SAMPLES, tokens.sequences.max()) + 1):
            own = np.flatnonzero(tokens.sequences == number)[1:-1][:_SAMPLE_TOKENS]
            masked, *texts = (
                self._words.decode(ids[own], marks=True)
                for ids in (batch.masked_ids, filled, tokens.ids)
            )
            samples.append(Sample([masked], texts[0], texts[1]))
        return samples
