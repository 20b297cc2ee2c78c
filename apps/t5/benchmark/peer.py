"""transformers' T5 as an expert runs it: autocast, and an update in parts of like length."""

import itertools
import sys

import torch
import transformers

from apps.t5.benchmark import work
from shared.benchmark import contender

# Padded prompt tokens in one part.
_PART_TOKENS = 2048


def _padded(sequences: list[list[int]], filler: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sequences)), True, filler)


def main(folder: str) -> None:
    described, updates = work.read(folder)
    model = transformers.T5ForConditionalGeneration.from_pretrained(folder).train()
    rate = described["settings"]["learning_rate"]
    optimizer = transformers.Adafactor(model.parameters(), rate, relative_step=False)

    def step(update: work.Update) -> int:
        left = sorted(update, key=lambda example: -len(example[0]))
        labels = sum(len(targets) for _, targets in update)
        while left:
            size = max(1, _PART_TOKENS // len(left[0][0]))
            (inputs, targets), left = map(list, zip(*left[:size], strict=True)), left[size:]
            ids = _padded(inputs, 0)
            with torch.autocast("cpu", torch.bfloat16, described["precision"] == "bfloat16"):
                loss = model(ids, ids != 0, labels=_padded(targets, -100), use_cache=False).loss
            (loss * sum(map(len, targets)) / labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        return work.tokens(update)

    contender.serve(lambda steps: {"work": sum(map(step, itertools.islice(updates, steps)))})


if __name__ == "__main__":
    main(sys.argv[1])
