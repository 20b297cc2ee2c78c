"""A trained model that turns texts into summaries, rebuilt from its folder alone."""

from collections.abc import Sequence
from pathlib import Path

from apps.summarizer import batching, config, generation
from apps.summarizer import model as models
from apps.summarizer.device import Device
from apps.summarizer.tokenizer import Tokenizer
from shared.data.feed import batched

# transformers gives a huge number for a tokenizer that names no limit.
_NO_LIMIT = 1_000_000


class Summarizer:
    def __init__(self, folder: Path, search: config.Generation, precision: str) -> None:
        found = models.read_config(folder)
        self.prefix = models.prefix_of(found)
        self.document_column = getattr(found, "document_column", config.Text.document_column)
        self.device, self._tokenizer = Device.choose(precision), Tokenizer.load(folder)
        self.model = models.load(folder).to(self.device.place)
        models.set_generation(self.model, search)
        if self.device.is_cpu:
            models.use_cpu_attention(self.model)
        limit = self._tokenizer.backend.model_max_length
        self.limit = limit if limit < _NO_LIMIT else config.Text.max_input_length
        # How many documents so far were longer than that.
        self.cut = 0

    def __call__(self, documents: Sequence[str], batch_size: int) -> list[str]:
        """Documents of like length share a batch."""
        ids, cut = self._tokenizer.encode([self.prefix + text for text in documents], self.limit)
        self.cut += cut
        rows = batching.longest_first([{"input_ids": x, "place": i} for i, x in enumerate(ids)])
        pad_id = self._tokenizer.backend.pad_token_id
        layout = batching.Layout(pad_id, self.limit, self.device.part_tokens)
        written: list[list[int]] = []
        with self.device.inference(self.model):
            for batch in batched(rows, batch_size):
                more, _ = generation.summarize(
                    self.model, batch, layout, self.device, with_loss=False
                )
                written += more
        by_place = {row["place"]: summary for row, summary in zip(rows, written, strict=True)}
        return self._tokenizer.decode(by_place[place] for place in range(len(rows)))
