"""Scores every validation row once, however many processes share the work."""

import dataclasses
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch

from apps.summarizer import batching, generation
from apps.summarizer.device import Device
from apps.summarizer.group import Group
from apps.summarizer.model import Model
from apps.summarizer.tokenizer import Tokenizer
from shared.data.feed import batched
from shared.run.progress import counted
from shared.run.results import Evaluation, Sample

if TYPE_CHECKING:
    from apps.summarizer.data import Examples

_SAMPLES = 8


@dataclasses.dataclass(frozen=True)
class Evaluator:
    examples: "Examples"
    tokenizer: Tokenizer
    batch_size: int
    device: Device
    group: Group

    def __call__(self, model: Model, stop: Callable[[], bool] = bool) -> Evaluation | None:
        """None on all ranks but the chief, and when `stop`, which all must agree on, says so."""
        started, ranks = time.perf_counter(), self.group.ranks
        lengths = self.examples.lengths("input_ids")
        pad_id = self.tokenizer.backend.pad_token_id
        layout = batching.Layout(pad_id, int(lengths.max()), self.device.part_tokens)
        order = np.argsort(-lengths, kind="stable").tolist()
        batches = list(batched(order, self.batch_size * ranks.count))
        written: dict[int, list[int]] = {}
        loss, labels = 0.0, 0
        # For a model whose settings ask for sampling.
        torch.manual_seed(0)
        with self.device.inference(model):
            for batch in counted(batches, "evaluation batch", len(batches)):
                if stop():
                    return None
                own = batch[ranks.rank :: ranks.count]
                rows = self.examples.table.__getitems__(own) if own else []
                ids, summed = generation.summarize(model, rows, layout, self.device, with_loss=True)
                written.update(zip(own, ids, strict=True))
                loss, labels = loss + summed, labels + batching.label_count(rows)
        loss, total = self.group.sum([loss, labels])
        written = {row: ids for share in self.group.gather(written) for row, ids in share.items()}
        if not ranks.is_chief:
            return None
        outputs = self.tokenizer.decode(written[row] for row in range(len(self.examples)))
        return self._scored(outputs, loss / max(total, 1), started)

    def _scored(self, outputs: list[str], loss: float, started: float) -> Evaluation:
        # Slow to import, and plain training does not need it.
        from apps.summarizer import rouge

        table = self.examples.table
        if "reference" in table.column_names:
            references = table["reference"][:]
        else:
            references = self.tokenizer.decode(table["labels"][:])
        scores = rouge.score(outputs, references) | {"runtime": time.perf_counter() - started}
        documents = self.tokenizer.decode(table[:_SAMPLES]["input_ids"])
        samples = [
            Sample([document], output, reference)
            for document, output, reference in zip(documents, outputs, references, strict=False)
        ]
        return Evaluation(loss, len(outputs), self.examples.fingerprint, scores, samples)
