"""What the peers that are built on transformers do alike."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from shared.benchmark.contender import Work

T = TypeVar("T")

PLACE = "cuda" if torch.cuda.is_available() else "cpu"


def padded(rows: Sequence[Sequence[int]], filler: int, side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, filler, side).to(PLACE)


def autocast(work: Work) -> Any:
    dtype = getattr(torch, work["precision"])
    return contextlib.nullcontext() if dtype == torch.float32 else torch.autocast(PLACE, dtype)


def for_inference(model: Any, work: Work) -> Any:
    """With its weights in the compute type, as `from_pretrained(dtype=...)` gives them."""
    model = model.to(PLACE, getattr(torch, work["precision"])).eval().requires_grad_(False)
    if work.compiles:
        model.forward = torch.compile(model.forward, dynamic=True)
    return model


def batches(
    work: Work, examples: Sequence[T], size: int, length: Callable[[T], int]
) -> Iterator[Sequence[T]]:
    """In the input's order. A tuned peer sorts by length first."""
    examples = sorted(examples, key=length, reverse=True) if work.is_tuned else examples
    return (examples[start : start + size] for start in range(0, len(examples), size))


def tokenized(work: Work, kind: str, folder: Path, *steps: Callable[[Any], Any]) -> Any:
    """As transformers' example scripts: load the input as `kind`, map batches, and save."""
    import datasets

    processes = len(os.sched_getaffinity(0)) if work.is_tuned else None
    table = datasets.load_dataset(kind, data_files=work["input"], cache_dir=str(folder))["train"]
    for step in steps:
        table = table.map(step, batched=True, remove_columns=table.column_names, num_proc=processes)
    table.save_to_disk(folder / "saved")
    return table


def count_ids(table: Any, column: str = "input_ids") -> int:
    return sum(len(chunk.flatten()) for chunk in table.data.column(column).chunks)
