"""The plain greedy search. It writes what `generate` does, but finished rows leave the batch."""

import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from apps.summarizer import model as models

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


def search(model: models.Model, memory: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """A row of ids for each encoded document: the start token, the summary, then padding."""
    rules = model.generation_config
    cache = transformers.EncoderDecoderCache(*(transformers.DynamicCache() for _ in range(2)))
    written = torch.full((len(memory), rules.max_new_tokens + 1), rules.pad_token_id)
    written[:, 0] = rules.decoder_start_token_id
    rows, is_open = torch.arange(len(memory)), torch.ones(len(memory), dtype=torch.bool)
    for position in range(1, rules.max_new_tokens + 1):
        logits = model(
            encoder_outputs=BaseModelOutput(last_hidden_state=memory),
            attention_mask=mask,
            decoder_input_ids=written[rows, position - 1, None],
            cache=cache,
            use_cache=True,
        ).logits
        # Several times faster than argmax.
        best = logits[:, 0].max(-1).indices
        written[rows[is_open], position] = best[is_open]
        is_open &= best != rules.eos_token_id
        if not is_open.any():
            break
        # Dropping finished rows copies all the others, so it waits until it pays.
        if is_open.float().mean() <= 0.75:
            kept = is_open.nonzero()[:, 0]
            cache.batch_select_indices(kept)
            memory, mask, rows, is_open = memory[kept], mask[kept], rows[kept], is_open[kept]
    return written[:, : position + 1]
