"""Scores a model on every example once: its loss, and its greedy replies."""

import math
from collections.abc import Iterable

from apps.t5 import batching, decoding
from apps.t5.config import Config, Decoding
from apps.t5.examples import Example
from apps.t5.inference import Reader
from apps.t5.vocabulary import Vocabulary
from shared.data.feed import batched
from shared.run.progress import Progress
from shared.run.results import Evaluation, Sample

_SAMPLES = 5
# Examples that are sorted by length together.
_WINDOW = 4096


def evaluate(
    reader: Reader, config: Config, words: Vocabulary, examples: Iterable[Example], data: str
) -> Evaluation:
    wanted = config.training.eval_replies or math.inf
    total, count, labels, progress = 0.0, 0, 0, Progress("evaluated", None)
    answers: dict[int, tuple[str, str]] = {}
    samples: dict[int, Sample] = {}
    for start, window in enumerate(batched(examples, _WINDOW)):
        lengths = [(len(example.inputs), len(example.targets)) for example in window]
        for group in batching.by_length(lengths, decoding.GROUP_TOKENS):
            chosen, numbers = [window[i] for i in group], [start * _WINDOW + i for i in group]
            side, memory = reader.encode([example.inputs for example in chosen])
            total += reader.cross_entropy(chosen, memory)
            count, labels = count + len(chosen), labels + sum(len(e.targets) for e in chosen)
            rows = [row for row, number in enumerate(numbers) if number < wanted]
            if rows and math.isfinite(total):
                # Unnamed, so that the rows which are dropped on the way free their memory.
                written = decoding.replies(
                    reader,
                    reader.start(side, memory).rows(rows),
                    rows,
                    Decoding(),
                    config.text.out_len,
                )
                for row, ids in zip(rows, written, strict=True):
                    example, reply = chosen[row], words.decode(ids)
                    reference = example.reply or words.decode(example.targets)
                    answers[numbers[row]] = (reference, reply)
                    if numbers[row] < _SAMPLES:
                        samples[numbers[row]] = Sample(
                            [words.decode(example.inputs)], reply, reference
                        )
            progress.update(count)
    progress.close()
    loss = total / labels
    scores = {"perplexity": math.exp(min(loss, 88)), **_compare(list(answers.values()))}
    cut_short_by = "--eval_replies, for accuracy and BLEU" if wanted < count else ""
    return Evaluation(
        loss, count, data, scores, [samples[n] for n in sorted(samples)], cut_short_by
    )


def _compare(answers: list[tuple[str, str]]) -> dict[str, float]:
    if not answers:
        return {}
    from t5.evaluation import metrics

    references, replies = map(list, zip(*answers, strict=True))
    lowered = ([" ".join(text.lower().split()) for text in side] for side in (references, replies))
    return {**metrics.accuracy(*lowered), **metrics.bleu(references, replies)}
