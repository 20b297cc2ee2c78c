"""transformers' T5. It trains as an expert runs it: an update in parts of like length.

It evaluates and answers in batches, which the tuned peer first sorts by length.
"""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from shared.benchmark import contender, torch_peer
from shared.benchmark.contender import Report, Round, Work
from shared.benchmark.torch_peer import padded

# Padded prompt tokens in one part.
_PART_TOKENS = 2048
_BATCH_SIZE = 32
_EOS_ID = 1

# Each one's inputs and targets.
Examples = Sequence[Sequence[list[int]]]


def _summed_loss(model: Any, examples: Examples) -> torch.Tensor:
    inputs, targets = zip(*examples, strict=True)
    ids = padded(inputs, 0)
    loss = model(ids, ids != 0, labels=padded(targets, -100), use_cache=False).loss
    return loss.float() * sum(map(len, targets))


def _labels(examples: Examples) -> int:
    return sum(len(targets) for _, targets in examples)


def _train(work: Work, model: Any) -> Round:
    model, rate = model.to(torch_peer.PLACE).train(), work["settings"]["learning_rate"]
    optimizer = transformers.Adafactor(model.parameters(), rate, relative_step=False)
    if work.compiles:
        model.compile(dynamic=True)
    take = work.turns(work["rows"])

    def step(update: Examples) -> float:
        left, total = sorted(update, key=lambda example: -len(example[0])), 0.0
        while left:
            size = max(1, _PART_TOKENS // len(left[0][0]))
            with torch_peer.autocast(work):
                share = _summed_loss(model, left[:size]) / _labels(update)
            share.backward()
            left, total = left[size:], total + share.item()
        optimizer.step()
        optimizer.zero_grad()
        return total

    def run_round(steps: int) -> Report:
        updates = [[example for row in take(1) for example in row] for _ in range(steps)]
        tokens = sum(len(ids) for update in updates for example in update for ids in example)
        return {"work": tokens, "outcome": sum(map(step, updates)) / steps}

    return run_round


def _answer(work: Work, model: Any) -> Round:
    """Evaluation also takes the loss, as Seq2SeqTrainer does."""
    model, evaluates = torch_peer.for_inference(model, work), work["workload"] == "evaluate"
    take = work.turns(example for [example] in work["rows"])

    def run_round(steps: int) -> Report:
        examples, loss, written = take(steps), 0.0, 0
        for batch in torch_peer.batches(work, examples, _BATCH_SIZE, lambda e: len(e[0])):
            ids = padded([inputs for inputs, _ in batch], 0)
            replies = model.generate(ids, attention_mask=ids != 0)[:, 1:]
            written += int(((replies == _EOS_ID).cumsum(1) == 0).sum())
            loss += float(_summed_loss(model, batch)) if evaluates else 0
        outcome = loss / _labels(examples) if evaluates else written
        return {"work": len(examples), "outcome": outcome}

    return run_round


if __name__ == "__main__":
    given = Work.read()
    start = _train if given["workload"] == "train" else _answer
    contender.serve(
        start(given, transformers.T5ForConditionalGeneration.from_pretrained(given.folder))
    )
