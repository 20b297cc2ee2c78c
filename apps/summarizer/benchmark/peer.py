"""A stock Seq2SeqTrainer with the original's settings: peer stock|tuned|job SETTINGS.

`tuned` gets what an expert can reach with the library's own arguments. On a CPU that is each update
sorted by length and accumulated in four parts; on a GPU, compilation with few shapes.
"""

import json
import sys
from typing import Any

import datasets
import torch
import transformers

from apps.summarizer.batching import Order, longest_first
from apps.summarizer.benchmark.turns import Turns
from apps.summarizer.config import Text, Training
from apps.summarizer.device import Device
from apps.summarizer.tokenizer import Tokenizer

_TUNED_PARTS = 4


class _InOrder(transformers.Seq2SeqTrainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        return torch.utils.data.SequentialSampler(self.train_dataset)


def _tokenized(path: str, tokenizer: Any, prefix: str) -> list[dict[str, list[int]]]:
    with open(path, encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    documents, summaries = [prefix + r["article"] for r in rows], [r["highlights"] for r in rows]
    inputs = tokenizer(documents, truncation=True, max_length=Text.max_input_length)
    labels = tokenizer(text_target=summaries, truncation=True, max_length=Text.max_target_length)
    pairs = zip(inputs["input_ids"], labels["input_ids"], strict=True)
    return [{"input_ids": ids, "attention_mask": [1] * len(ids), "labels": y} for ids, y in pairs]


def main(kind: str, work: dict[str, Any]) -> None:
    device, size = Device.choose(work["precision"]), work["batch_size"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(work["init_checkpoint"])
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        work["init_checkpoint"], dtype=torch.float32
    )
    rows = _tokenized(work["train_data"], tokenizer, work["prefix"])
    # The updates that our trainer makes of the same file.
    order = Order(len(rows), size, work["seed"])
    updates = [[rows[i] for i in order.indices(step)] for step in range(work["timed_steps"] + 1)]
    splits = kind == "tuned" and device.is_cpu and size % _TUNED_PARTS == 0
    compiles = kind == "tuned" and not device.is_cpu
    parts = _TUNED_PARTS if splits else 1
    arguments = transformers.Seq2SeqTrainingArguments(
        output_dir=work["model_dir"],
        use_cpu=device.is_cpu,
        bf16=device.dtype == torch.bfloat16,
        fp16=device.dtype == torch.float16,
        max_steps=work["train_steps"],
        per_device_train_batch_size=size // parts,
        gradient_accumulation_steps=parts,
        per_device_eval_batch_size=size,
        learning_rate=Training.learning_rate,
        weight_decay=Training.weight_decay,
        torch_compile=compiles,
        predict_with_generate=True,
        # The start token counts here.
        generation_max_length=Text.max_target_length + 1,
        report_to="none",
        disable_tqdm=True,
    )

    def score(outputs: Any) -> dict[str, float]:
        from apps.summarizer import rouge

        decode = Tokenizer(tokenizer).decode
        return rouge.score(decode(outputs.predictions), decode(outputs.label_ids))

    def report(steps: range) -> dict[str, float]:
        return {"work": sum(len(r["input_ids"] + r["labels"]) for s in steps for r in updates[s])}

    ordered = [row for update in updates for row in (longest_first(update) if splits else update)]
    trainer = _InOrder(
        model=model,
        args=arguments,
        train_dataset=datasets.Dataset.from_list(ordered),
        data_collator=transformers.DataCollatorForSeq2Seq(
            tokenizer, model=model, pad_to_multiple_of=32 if compiles else None
        ),
        processing_class=tokenizer,
        compute_metrics=score,
        callbacks=[] if kind == "job" else [Turns(report)],
    )
    trainer.train()
    validation = _tokenized(work["eval_data"], tokenizer, work["prefix"])
    trainer.evaluate(datasets.Dataset.from_list(validation))
    trainer.save_model(f"{work['model_dir']}/final")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
