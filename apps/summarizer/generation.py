"""Writes summaries for a batch. One pass of the encoder serves the loss and the search."""

from collections.abc import Sequence

import torch
from torch.nn import functional
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.modeling_outputs import BaseModelOutput

from apps.summarizer import greedy
from apps.summarizer import model as models
from apps.summarizer.batching import Layout, Row
from apps.summarizer.device import Device


def summarize(
    model: models.Model, rows: Sequence[Row], layout: Layout, device: Device, *, with_loss: bool
) -> tuple[list[list[int]], float]:
    """The ids written for `rows`, which are sorted longest first, and their labels' summed loss."""
    states, losses = [], []
    masks: list[torch.Tensor] = []
    for part in map(device.put, layout.parts(rows)):
        mask = part["attention_mask"]
        encoded = model.get_encoder()(input_ids=part["input_ids"], attention_mask=mask)[0]
        # Cast here, or each decoder layer does it again.
        encoded = encoded.to(device.dtype)
        if with_loss:
            inputs = {"labels": part["labels"], **models.decoder_inputs(model, part)}
            memory = BaseModelOutput(last_hidden_state=encoded)
            losses.append(
                models.summed_loss(model, encoder_outputs=memory, attention_mask=mask, **inputs)
            )
        missing = masks[0].shape[1] - mask.shape[1] if masks else 0
        states.append(functional.pad(encoded, (0, 0, 0, missing)))
        masks.append(functional.pad(mask, (0, missing)))
    encoded, mask = torch.cat(states), torch.cat(masks)
    del states
    if greedy.fits(model) and device.is_cpu and not device.sharded:
        written = greedy.search(model, encoded, mask)
    else:
        written = model.generate(
            # Some settings, such as encoder_no_repeat_ngram_size, read the document's ids.
            input_ids=device.put(layout.pad(rows))["input_ids"],
            encoder_outputs=BaseModelOutput(last_hidden_state=encoded),
            attention_mask=mask,
            use_cache=True,
            num_return_sequences=1,
            # Under ZeRO-3 a rank that has finished must go on serving its weights to the others.
            synced_gpus=is_deepspeed_zero3_enabled(),
        )
    return written.tolist()[: len(rows)], sum(float(loss) for loss in losses)
