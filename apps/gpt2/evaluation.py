"""Scores a model on every example once, and lets it continue the first few."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from apps.gpt2 import batching, sampling
from apps.gpt2.batching import Batch
from apps.gpt2.config import Config, Sampling
from apps.gpt2.examples import Example
from apps.gpt2.model import Network
from apps.gpt2.vocabulary import Vocabulary
from shared.data.feed import batched
from shared.run import progress
from shared.run.results import Evaluation, Sample
from shared.tf import layers
from shared.tf.step import compile_for_batches
from shared.tf.weights import Variables, Weights

_SAMPLES = 4
_PROMPT_TOKENS = 8
_SAMPLING = Sampling(seq_len=48, seed=0)


def perplexity(loss: float) -> float:
    # Keeps a diverged run's figure within what TensorBoard's float32 holds.
    return math.exp(min(loss, 88))


class Evaluator:
    def __init__(
        self, config: Config, words: Vocabulary, variables: Variables, dtype: tf.DType
    ) -> None:
        self._training, self._words = config.training, words

        def losses(batch: Batch) -> tf.Tensor:
            network = Network(config.model, Weights.of(variables, dtype))
            logits = network.logits(network.read(batch.tokens))
            return layers.cross_entropy(logits, tf.maximum(batch.labels, 0))

        self._losses = compile_for_batches(losses)
        self._sampler = sampling.Sampler(
            config.model, variables, dtype, _SAMPLING, words.eos_id, frozen=False
        )

    def __call__(self, examples: Iterable[Example], data: str) -> Evaluation:
        batches = batched(progress.counted(examples, "evaluated"), self._training.batch_size)
        total, count, tokens, text_bytes = 0.0, 0, 0, 0
        prompts: list[list[int]] = []
        for group in itertools.islice(batches, self._training.eval_steps or None):
            batch = batching.batch(group)
            losses = self._losses(batch).numpy()[batch.labels >= 0]
            total += float(losses.sum(dtype=np.float64))
            count += len(group)
            tokens += len(losses)
            text_bytes += sum(example.text_bytes(self._words) for example in group)
            prompts += [self._prompt(example) for example in group[: _SAMPLES - len(prompts)]]
        loss = total / tokens
        scores = {
            "perplexity": perplexity(loss),
            "bits_per_byte": total / math.log(2) / max(text_bytes, 1),
        }
        samples = self._samples(prompts) if math.isfinite(loss) else []
        cut_short_by = "--eval_steps" if next(batches, None) else ""
        return Evaluation(loss, count, f"{count} of {data}", scores, samples, cut_short_by)

    def _prompt(self, example: Example) -> list[int]:
        start = example.targets[:-1][:_PROMPT_TOKENS].tolist()
        eos_id = self._words.eos_id
        return [self._words.bos_id, *itertools.takewhile(lambda token: token != eos_id, start)]

    def _samples(self, prompts: list[list[int]]) -> list[Sample]:
        words = self._words
        return [
            Sample([words.decode(prompt[1:])], sampling.continuation(words, prompt, new))
            for prompt, new in zip(prompts, self._sampler(prompts), strict=True)
        ]
