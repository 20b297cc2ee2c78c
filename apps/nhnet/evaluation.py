"""Scores a model on every story once: teacher-forced numbers, and its beam search's headlines."""

import collections
import itertools
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from apps.nhnet import beam_search, scores
from apps.nhnet.batching import Batch
from apps.nhnet.config import Config
from apps.nhnet.model import Network
from apps.nhnet.stories import Story
from apps.nhnet.task import HeadlineTask, token_losses
from apps.nhnet.vocabulary import Vocabulary, tidy
from shared.data.feed import batched
from shared.run import progress
from shared.run.results import Evaluation, Sample
from shared.tf import layers
from shared.tf.step import compile_for_batches
from shared.tf.weights import Variables, Weights

_SAMPLES = 8


class Evaluator:
    def __init__(
        self, config: Config, vocabulary: Vocabulary, variables: Variables, dtype: tf.DType
    ) -> None:
        self._config, self._vocabulary, self._task = config, vocabulary, HeadlineTask(config)
        self._run = compile_for_batches(
            lambda batch: self._outputs(Network(config, Weights.of(variables, dtype)), batch)
        )

    def _outputs(self, network: Network, batch: Batch) -> dict[str, tf.Tensor]:
        config, labels = self._config, batch.headlines.labels
        logits, memory = network.headline_logits(*batch)
        logits = tf.cast(logits, tf.float32)
        ids, _ = beam_search.search(network, memory, config.beams, config.text.len_title)
        return {
            "loss": token_losses(config, logits, labels),
            "accuracy": tf.argmax(logits, -1, tf.int32) == labels,
            "accuracy_top5": tf.math.in_top_k(labels, logits, 5),
            "neg_log_perplexity": -layers.cross_entropy(logits, labels),
            "ids": ids,
            "votes": memory.votes,
        }

    def __call__(self, stories: Iterable[Story], data: str) -> Evaluation:
        training, words = self._config.training, self._vocabulary.words
        batches = batched(progress.counted(stories, "evaluated"), training.eval_batch_size)
        sums: dict[str, float] = collections.defaultdict(float)
        labels = all_right = 0
        headlines, references, first_articles = [], [], []
        samples: list[Sample] = []
        for group in itertools.islice(batches, training.eval_steps or None):
            batch = self._task.batch(group, None)
            outputs = {name: value.numpy() for name, value in self._run(batch).items()}
            real = batch.headlines.labels != self._config.model.pad_token_id
            labels += int(real.sum())
            for name in ("loss", "accuracy", "accuracy_top5", "neg_log_perplexity"):
                sums[name] += float(outputs[name][real].sum(dtype=np.float64))
            wrong = np.append(real & ~outputs["accuracy"], False)
            all_right += int((~wrong[batch.headlines.rows.slots].any(axis=1)).sum())
            for story, ids, votes in zip(group, outputs["ids"], outputs["votes"], strict=True):
                headlines.append(words(self._config.without_markers(ids)))
                references.append(words(self._config.without_markers(story.title)))
                first_articles.append(words(story.articles[0].ids[: 4 * len(ids)]))
                if len(samples) < _SAMPLES:
                    texts = [tidy(words(article.ids)) for article in story.articles]
                    shown = tidy(headlines[-1]), tidy(references[-1])
                    samples.append(Sample(texts, *shown, votes[: len(texts)].tolist()))

        means = {name: total / labels for name, total in sums.items()}
        baseline = scores.rouge(scores.first_words(first_articles, references), references)
        loss = means.pop("loss")
        named = {
            **means,
            "accuracy_per_sequence": all_right / len(headlines),
            "bleu": scores.bleu(headlines, references),
            **scores.rouge(headlines, references),
            "first_words_rouge_l_fscore": baseline["rouge_l_fscore"],
        }
        cut_short_by = "--eval_steps" if next(batches, None) else ""
        return Evaluation(
            loss, len(headlines), f"{len(headlines)} of {data}", named, samples, cut_short_by
        )
