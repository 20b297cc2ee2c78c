"""The peer's side of the benchmark: transformers' GPT-2 under its Trainer, or its generate.

Stock pads a batch to its longest line. Tuned joins the lines into one row with no padding, samples
with a static cache, and tokenizes in a process for each core.
"""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ftfy
import torch
import transformers

from shared.benchmark import contender, torch_peer
from shared.benchmark.contender import Report, Round, Work
from shared.benchmark.torch_peer import padded
from shared.benchmark.turns import Turns

Example = Sequence[list[int]]


def _pad(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    inputs, targets = zip(*examples, strict=True)
    labels = padded(targets, -100)
    return {
        "input_ids": padded(inputs, 0),
        "attention_mask": (labels >= 0).long(),
        "labels": labels,
        "shift_labels": labels,
    }


def _join(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    """transformers keeps the lines apart by where their positions start again."""
    rows = [(inputs, targets, range(len(inputs))) for inputs, targets in examples]
    ids, labels, positions = (
        padded([list(itertools.chain(*column))], 0) for column in zip(*rows, strict=True)
    )
    return {"input_ids": ids, "position_ids": positions, "labels": labels, "shift_labels": labels}


def _collator(work: Work) -> Any:
    return _join if work.is_tuned and work["settings"]["examples"] == "lines" else _pad


def _model(work: Work) -> Any:
    return transformers.GPT2LMHeadModel.from_pretrained(work.folder)


def _train(work: Work) -> None:
    chosen, model = work["settings"], _model(work)

    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Example]:
            return itertools.cycle(work["examples"])

    arguments = transformers.TrainingArguments(
        output_dir=str(work.folder / work.contender),
        max_steps=1_000_000,
        per_device_train_batch_size=chosen["batch_size"],
        lr_scheduler_type="constant",
        max_grad_norm=chosen["clip_norm"],
        optim="adamw_torch_fused",
        **{name: chosen[name] for name in ("learning_rate", "weight_decay")},
        **{name: chosen[name] for name in ("adam_beta1", "adam_beta2", "adam_epsilon")},
        bf16=work["precision"] == "bfloat16",
        fp16=work["precision"] == "float16",
        use_cpu=torch_peer.PLACE == "cpu",
        torch_compile=work.compiles,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model.config.use_cache = False
    lengths = work.turns(len(inputs) for inputs, _ in work["examples"])
    turns = Turns(transformers.Trainer, lambda steps: {"work": sum(lengths(len(steps)))})
    transformers.Trainer(
        model, arguments, _collator(work), train_dataset=Endless(), callbacks=[turns]
    ).train()


def _evaluate(work: Work) -> Round:
    model, take = torch_peer.for_inference(_model(work), work), work.turns(work["examples"])

    def run_round(steps: int) -> Report:
        total, tokens = 0.0, 0
        for batch in itertools.batched(take(steps), work["settings"]["batch_size"], strict=False):
            count = sum(len(inputs) for inputs, _ in batch)
            total += count * float(model(**_collator(work)(batch), use_cache=False).loss)
            tokens += count
        return {"work": tokens, "outcome": total / tokens}

    return run_round


def _predict(work: Work) -> Round:
    model = torch_peer.for_inference(_model(work), work)
    model.generation_config.eos_token_id = None
    take = work.turns(inputs[: work["prompt_tokens"]] for inputs, _ in work["examples"])

    def generate(prompts: Sequence[list[int]]) -> int:
        ids = padded(prompts, -1, "left")
        output = model.generate(
            ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            do_sample=True,
            top_k=8,
            max_new_tokens=work["new_tokens"],
            cache_implementation="static" if work.is_tuned else None,
        )
        return output.cpu().numel() - ids.numel()

    size = work["settings"]["batch_size"]
    return lambda steps: {
        "work": sum(map(generate, itertools.batched(take(steps), size, strict=False)))
    }


def _preprocess(work: Work) -> Round:
    """The original's rules: each line is cleaned and tokenized, and short ones are marked."""
    least = work["settings"]["min_seq_len"]

    def write(folder: Path) -> int:
        tokenizer = transformers.AutoTokenizer.from_pretrained(work.folder)

        def tokenize(batch: Any) -> Any:
            lines = [line for line in batch["text"] if line.strip()]
            cleaned = [ftfy.fix_text(unicodedata.normalize("NFKC", line)) for line in lines]
            rows = tokenizer(cleaned, add_special_tokens=False)["input_ids"]
            return {"input_ids": rows, "is_short": [len(ids) <= least for ids in rows]}

        return sum(torch_peer.tokenized(work, "text", folder, tokenize)["is_short"][:])

    return contender.preprocessing(work, write)


def main(work: Work) -> None:
    if work["workload"] == "train":
        _train(work)
        return
    start = {"evaluate": _evaluate, "predict": _predict, "preprocess": _preprocess}
    contender.serve(start[work["workload"]](work))


if __name__ == "__main__":
    main(Work.read())
