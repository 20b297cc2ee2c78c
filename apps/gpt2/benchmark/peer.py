"""The peer's side of the benchmark: transformers' GPT-2 under its Trainer, or its generate.

Stock pads a batch to its longest line. Tuned joins the lines into one row with no padding, and
samples with a static cache.
"""

import itertools
import json
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from shared.benchmark import contender

Example = Sequence[list[int]]


def _padded(rows: Sequence[list[int]], filler: int, side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, filler, side)


def _pad(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    inputs, targets = zip(*examples, strict=True)
    labels = _padded(targets, -100)
    return {
        "input_ids": _padded(inputs, 0),
        "attention_mask": (labels >= 0).long(),
        "labels": labels,
        "shift_labels": labels,
    }


def _join(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    """transformers keeps the lines apart by where their positions start again."""
    rows = [(inputs, targets, range(len(inputs))) for inputs, targets in examples]
    ids, labels, positions = (
        torch.tensor([list(itertools.chain(*column))]) for column in zip(*rows, strict=True)
    )
    return {"input_ids": ids, "position_ids": positions, "labels": labels, "shift_labels": labels}


def _train(model: Any, work: dict[str, Any], tuned: bool, scratch: Path) -> None:
    chosen = work["settings"]
    allowed, finished = threading.Semaphore(0), queue.Queue[BaseException | None]()

    class Turns(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            allowed.acquire()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            finished.put(None)
            allowed.acquire()

    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Example]:
            return itertools.cycle(work["examples"])

    arguments = transformers.TrainingArguments(
        output_dir=str(scratch),
        max_steps=1_000_000,
        per_device_train_batch_size=chosen["batch_size"],
        learning_rate=chosen["learning_rate"],
        lr_scheduler_type="constant",
        weight_decay=chosen["weight_decay"],
        max_grad_norm=chosen["clip_norm"],
        optim="adamw_torch_fused",
        bf16=work["precision"] == "bfloat16",
        fp16=work["precision"] == "float16",
        use_cpu=not torch.cuda.is_available(),
        torch_compile=tuned and work["compile_peer"],
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model.config.use_cache = False
    collate = _join if tuned and work["workload"] == "lines" else _pad
    trainer = transformers.Trainer(
        model, arguments, data_collator=collate, train_dataset=Endless(), callbacks=[Turns()]
    )

    def train() -> None:
        try:
            trainer.train()
        except BaseException as error:
            finished.put(error)

    # The Trainer owns its loop, so it runs in a thread and waits there between turns.
    threading.Thread(target=train, daemon=True).start()
    lengths = (len(inputs) for inputs, _ in work["examples"])

    def run_round(steps: int) -> contender.Report:
        allowed.release(steps)
        for _ in range(steps):
            if error := finished.get():
                raise error
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return {"work": sum(itertools.islice(lengths, steps * chosen["batch_size"]))}

    contender.serve(run_round)


def _sample(model: Any, work: dict[str, Any], tuned: bool) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = model.to(device, getattr(torch, work["precision"])).eval()
    model.generation_config.eos_token_id = None
    prompts = (inputs[: work["prompt_tokens"]] for inputs, _ in work["examples"])

    def generate() -> int:
        batch = list(itertools.islice(prompts, work["settings"]["batch_size"]))
        ids = _padded(batch, -1, "left").to(device)
        output = model.generate(
            ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            do_sample=True,
            top_k=8,
            max_new_tokens=work["new_tokens"],
            cache_implementation="static" if tuned else None,
        )
        return output.cpu().numel() - ids.numel()

    contender.serve(lambda steps: {"work": sum(generate() for _ in range(steps))})


def main(kind: str, path: Path) -> None:
    work = json.loads(path.read_text())
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config.from_dict(work["hugging_face"]))
    if work["workload"] == "sampling":
        _sample(model, work, kind == "tuned")
    else:
        _train(model, work, kind == "tuned", path.with_name(kind))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
