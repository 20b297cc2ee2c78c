"""Scores a model on every example once, and lets it continue the first few."""

import itertools
import math
from collections.abc import Iterable, Iterator

import tensorflow as tf

from apps.gpt2 import batching, sampling
from apps.gpt2.batching import Batch
from apps.gpt2.config import Config, Sampling
from apps.gpt2.examples import Example
from apps.gpt2.model import Network
from apps.gpt2.vocabulary import Vocabulary
from shared.run import progress
from shared.run.results import Evaluation, Sample
from shared.tf.step import compile_for_batches
from shared.tf.weights import Variables, Weights

_GROUP_TOKENS = 1024
_SAMPLES = 4
_PROMPT_TOKENS = 8
_SAMPLING = Sampling(seq_len=48, seed=0)


def perplexity(loss: float) -> float:
    # Keeps a diverged run's figure within what TensorBoard's float32 holds.
    return math.exp(min(loss, 88))


def _groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """By tokens: a training batch of short lines is too small for matrix products at full speed."""
    group, tokens = list[Example](), 0
    for example in examples:
        if group and tokens + len(example.inputs) > _GROUP_TOKENS:
            yield group
            group, tokens = [], 0
        group.append(example)
        tokens += len(example.inputs)
    yield group


class Evaluator:
    def __init__(
        self, config: Config, words: Vocabulary, variables: Variables, dtype: tf.DType
    ) -> None:
        self._training, self._words = config.training, words

        def loss(batch: Batch) -> tf.Tensor:
            network = Network(config.model, Weights.of(variables, dtype))
            return network.summed_loss(batch, trains=False)

        self._loss = compile_for_batches(loss)
        self._sampler = sampling.Sampler(
            config.model, variables, dtype, _SAMPLING, words.eos_id, frozen=False
        )

    def __call__(self, examples: Iterable[Example], data: str) -> Evaluation:
        remaining = progress.counted(examples, "evaluated")
        most = self._training.eval_steps * self._training.batch_size or None
        total, count, tokens, text_bytes = 0.0, 0, 0, 0
        prompts: list[list[int]] = []
        for group in _groups(itertools.islice(remaining, most)):
            total += float(self._loss(batching.batch(group)))
            count += len(group)
            tokens += sum(len(example.targets) for example in group)
            text_bytes += sum(example.text_bytes(self._words) for example in group)
            prompts += [self._prompt(example) for example in group[: _SAMPLES - len(prompts)]]
        loss = total / tokens
        scores = {
            "perplexity": perplexity(loss),
            "bits_per_byte": total / math.log(2) / max(text_bytes, 1),
        }
        samples = self._samples(prompts) if math.isfinite(loss) else []
        cut_short_by = "--eval_steps" if next(remaining, None) else ""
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
