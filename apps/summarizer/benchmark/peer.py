"""A stock Seq2SeqTrainer with the original's settings, `generate`, or `datasets.map`.

Tuned gets what an expert can reach with the library's own arguments. It sorts rows by length, and
trains in four parts on a CPU, or compiled into CUDA graphs of few shapes on a GPU.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
from torch.nn import functional

from apps.summarizer.batching import Order, Row, longest_first
from apps.summarizer.config import Training
from apps.summarizer.device import Device
from apps.summarizer.tokenizer import Tokenizer
from shared.benchmark import contender, torch_peer
from shared.benchmark.contender import Report, Round, Work
from shared.benchmark.turns import Turns

_TUNED_PARTS = 4


def _share_of_loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any) -> torch.Tensor:
    """T5's own loss is a part's mean, and the Trainer would add those up."""
    logits = outputs.logits.flatten(0, 1).float()
    return functional.cross_entropy(logits, labels.flatten(), reduction="sum") / num_items_in_batch


class _InOrder(transformers.Seq2SeqTrainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        return torch.utils.data.SequentialSampler(self.train_dataset)


class _Peer:
    def __init__(self, work: Work) -> None:
        self._work, self._flags = work, work["flags"]
        self._device = Device.choose(work["precision"])
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(self._flags["init_checkpoint"])

    def _tokenize(self, batch: Any) -> Any:
        flags, tokenizer = self._flags, self._tokenizer
        documents = [flags["prefix"] + text for text in batch["article"]]
        inputs = tokenizer(documents, truncation=True, max_length=flags["max_input_length"])
        most = flags["max_target_length"]
        labels = tokenizer(text_target=batch["highlights"], truncation=True, max_length=most)
        return {**inputs, "labels": labels["input_ids"]}

    def _rows(self, flag: str) -> list[Row]:
        raw = [json.loads(line) for line in Path(self._flags[flag]).read_text().splitlines()]
        columns = self._tokenize({name: [row[name] for row in raw] for name in raw[0]})
        return datasets.Dataset.from_dict(columns).to_list()

    def _model(self) -> Any:
        source = self._flags["init_checkpoint"]
        return transformers.AutoModelForSeq2SeqLM.from_pretrained(source, dtype=torch.float32)

    def _score(self, outputs: Any) -> dict[str, float]:
        from apps.summarizer import rouge

        decode = Tokenizer(self._tokenizer).decode
        return rouge.score(decode(outputs.predictions), decode(outputs.label_ids))

    def _trainer(self, updates: Sequence[Sequence[Row]] = ()) -> Any:
        work, device, size = self._work, self._device, self._flags["batch_size"]
        splits = work.is_tuned and device.is_cpu and size % _TUNED_PARTS == 0
        records = work.contender == "tuned" and not device.is_cpu and bool(updates)
        compiles = work.compiles or records
        parts = _TUNED_PARTS if splits else 1
        arguments = transformers.Seq2SeqTrainingArguments(
            output_dir=str(work.folder / work.contender),
            use_cpu=device.is_cpu,
            bf16=device.dtype == torch.bfloat16,
            fp16=device.dtype == torch.float16,
            max_steps=self._flags["train_steps"],
            per_device_train_batch_size=size // parts,
            gradient_accumulation_steps=parts,
            per_device_eval_batch_size=size,
            learning_rate=Training.learning_rate,
            weight_decay=Training.weight_decay,
            torch_compile=compiles,
            torch_compile_mode="reduce-overhead" if records else None,
            # Each of these two would make a step wait.
            dataloader_num_workers=2 if records else 0,
            logging_nan_inf_filter=not records,
            predict_with_generate=True,
            # The start token counts here.
            generation_max_length=self._flags["max_target_length"] + 1,
            report_to="none",
            disable_tqdm=True,
        )
        rows = [row for update in updates for row in (longest_first(update) if splits else update)]
        model = self._model()
        return _InOrder(
            model=model,
            args=arguments,
            train_dataset=datasets.Dataset.from_list(rows),
            data_collator=transformers.DataCollatorForSeq2Seq(
                self._tokenizer, model=model, pad_to_multiple_of=32 if compiles else None
            ),
            processing_class=self._tokenizer,
            compute_metrics=self._score,
            compute_loss_func=_share_of_loss if splits and updates else None,
        )

    def _evaluated(self, trainer: Any, rows: Sequence[Row]) -> float:
        rows = longest_first(rows) if self._work.is_tuned else rows
        return trainer.evaluate(datasets.Dataset.from_list(rows))["eval_loss"]

    def train(self) -> None:
        """In turns, or as a whole job."""
        work, rows = self._work, self._rows("train_data")
        # The updates that our trainer makes of the same file.
        order = Order(len(rows), self._flags["batch_size"], self._flags["seed"])
        updates = [[rows[i] for i in order.indices(step)] for step in range(work["all_steps"] + 1)]
        trainer = self._trainer(updates)

        def report(steps: range) -> Report:
            own = [row for step in steps for row in updates[step]]
            return {"work": sum(len(row["input_ids"] + row["labels"]) for row in own)}

        if work["workload"] == "train":
            trainer.add_callback(Turns(_InOrder, report))
        trainer.train()
        self._evaluated(trainer, self._rows("eval_data"))
        trainer.save_model(str(work.folder / work.contender / "final"))

    def evaluate(self) -> Round:
        trainer, take = self._trainer(), self._work.turns(self._rows("train_data"))

        def run_round(steps: int) -> Report:
            return {"work": len(rows := take(steps)), "outcome": self._evaluated(trainer, rows)}

        return run_round

    def predict(self) -> Round:
        work, flags = self._work, self._flags
        model = torch_peer.for_inference(self._model(), work)
        lines = Path(flags["train_data"]).read_text().splitlines()
        take = work.turns(flags["prefix"] + json.loads(line)["article"] for line in lines)
        rules = {"truncation": True, "max_length": flags["max_input_length"], "padding": True}

        def run_round(steps: int) -> Report:
            summaries = []
            for batch in torch_peer.batches(work, take(steps), flags["batch_size"], len):
                inputs = self._tokenizer(batch, **rules, return_tensors="pt").to(model.device)
                written = model.generate(**inputs, max_new_tokens=flags["max_target_length"])
                summaries += Tokenizer(self._tokenizer).decode(written.tolist())
            return {"work": len(summaries), "outcome": sum(map(len, summaries))}

        return run_round

    def preprocess(self) -> Round:
        def write(folder: Path) -> int:
            tokenize = _Peer(self._work)._tokenize
            return torch_peer.count_ids(torch_peer.tokenized(self._work, "json", folder, tokenize))

        return contender.preprocessing(self._work, write)


if __name__ == "__main__":
    given = Work.read()
    if given["workload"] in ("train", "job"):
        _Peer(given).train()
    else:
        contender.serve(getattr(_Peer(given), given["workload"])())
