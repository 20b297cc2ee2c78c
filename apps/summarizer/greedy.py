"""The plain greedy search, with the ids of transformers' `generate` and less around each token.

On a GPU a token is one replay of a CUDA graph. On a CPU, finished rows leave the batch.
"""

import functools
from collections.abc import Callable

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from apps.summarizer import graphs
from apps.summarizer import model as models

Record = Callable[[Callable[[], None]], Callable[[], None]]

_NEEDED = ("decoder_start_token_id", "eos_token_id", "pad_token_id", "max_new_tokens")
_WITHOUT_EFFECT = ("bos_token_id", "use_cache", "transformers_version", "_from_model_config")
_GREEDY = {
    "num_beams": 1,
    "do_sample": False,
    "output_attentions": False,
    "output_hidden_states": False,
}


def fits(model: models.Model) -> bool:
    """Any other setting, known or not, is left to `generate`."""
    asked = model.generation_config.to_diff_dict()
    others = {name: asked[name] for name in asked if name not in (*_NEEDED, *_WITHOUT_EFFECT)}
    return (
        models.is_plain(model)
        and all(isinstance(asked.get(name), int) for name in _NEEDED)
        and _GREEDY | others == _GREEDY
    )


class _Rows:
    """Those still in the batch. `advance` changes its tensors in place, so it can be recorded."""

    def __init__(
        self, model: models.Model, memory: torch.Tensor, mask: torch.Tensor, fixed_shapes: bool
    ) -> None:
        self._model, self._memory, self._mask = model, memory, mask
        self._rules = rules = model.generation_config
        own = (
            transformers.StaticCache(model.config, rules.max_new_tokens)
            if fixed_shapes
            else transformers.DynamicCache()
        )
        self._cache = transformers.EncoderDecoderCache(own, transformers.DynamicCache())
        self.places = torch.arange(len(memory), device=memory.device)
        self.newest = torch.full_like(self.places, rules.decoder_start_token_id)
        self.finished = torch.zeros_like(self.places, dtype=torch.bool)

    def advance(self) -> None:
        logits = self._model(
            encoder_outputs=BaseModelOutput(last_hidden_state=self._memory),
            attention_mask=self._mask,
            decoder_input_ids=self.newest[:, None],
            cache=self._cache,
            use_cache=True,
        ).logits
        best = logits[:, 0].argmax(-1)
        self.newest.copy_(best.masked_fill(self.finished, self._rules.pad_token_id))
        self.finished |= self.newest == self._rules.eos_token_id

    def drop_finished(self) -> None:
        kept = torch.nonzero(~self.finished)[:, 0]
        self._cache.batch_select_indices(kept)
        self._memory, self._mask = self._memory[kept], self._mask[kept]
        self.places, self.newest = self.places[kept], self.newest[kept]
        self.finished = self.finished[kept]


@functools.cache
def on_gpu() -> Record:
    return graphs.Recorder().record


def search(
    model: models.Model, memory: torch.Tensor, mask: torch.Tensor, record: Record | None
) -> torch.Tensor:
    """A row of ids for each encoded document: the start token, the summary, then padding."""
    rules, rows = model.generation_config, _Rows(model, memory, mask, record is not None)
    written = rows.newest.new_full((len(memory), rules.max_new_tokens + 1), rules.pad_token_id)
    written[:, 0] = rows.newest
    advance: Callable[[], None] = rows.advance
    for position in range(1, rules.max_new_tokens + 1):
        # The first token has filled the caches, and all later ones are alike.
        if record and position == 2:
            advance = record(rows.advance)
        advance()
        written[rows.places, position] = rows.newest
        finished = int(rows.finished.sum())
        if finished == len(rows.places):
            break
        # Dropping copies the caches, which a few rows are not worth.
        if not record and 4 * finished >= len(rows.places):
            rows.drop_finished()
    return written[:, : position + 1]
