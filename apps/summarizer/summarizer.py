"""A trained model that turns texts into summaries, rebuilt from its folder alone."""

from collections.abc import Sequence
from pathlib import Path

from apps.summarizer import batching, config, generation
from apps.summarizer import model as models
from apps.summarizer.device import Device
from apps.summarizer.tokenizer import Tokenizer

# transformers gives a huge number for a tokenizer that names no limit.
_NO_LIMIT = 1_000_000


class Summarizer:
    def __init__(self, folder: Path, search: config.Generation, precision: str) -> None:
        found = models.read_config(folder)
        self._prefix = models.prefix_of(found)
        self.document_column = getattr(found, "document_column", config.Text.document_column)
        self._device, self._tokenizer = Device.choose(precision), Tokenizer.load(folder)
        self._model = models.load(folder).to(self._device.place)
        models.set_generation(self._model, search)
        if self._device.is_cpu:
            models.use_cpu_attention(self._model)
        limit = self._tokenizer.backend.model_max_length
        self.limit = limit if limit < _NO_LIMIT else config.Text.max_input_length
        # How many documents so far were longer than that.
        self.cut = 0

    def __call__(self, documents: Sequence[str]) -> list[str]:
        ids, cut = self._tokenizer.encode([self._prefix + text for text in documents], self.limit)
        self.cut += cut
        rows = batching.longest_first([{"input_ids": x, "place": i} for i, x in enumerate(ids)])
        pad_id = self._tokenizer.backend.pad_token_id
        layout = batching.Layout(pad_id, self.limit, self._device.part_tokens)
        with self._device.inference(self._model):
            written, _ = generation.summarize(
                self._model, rows, layout, self._device, with_loss=False
            )
        by_place = {row["place"]: summary for row, summary in zip(rows, written, strict=True)}
        return self._tokenizer.decode(by_place[place] for place in range(len(rows)))
