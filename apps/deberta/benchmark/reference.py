"""The pre-training objective built from transformers' models, for the benchmark and the tests."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

IGNORED = -100


def collate(rows: Sequence[Any], masks: Sequence[Any], mask_id: int, width: int) -> dict[str, Any]:
    """`rows` and `masks` are our Row and Masks, as lists."""
    ids, types, real = (torch.zeros(len(rows), width, dtype=torch.long) for _ in range(3))
    for index, (tokens, segments, *_) in enumerate(rows):
        ids[index, : len(tokens)] = torch.tensor(tokens)
        types[index, : len(tokens)] = torch.tensor(segments)
        real[index, : len(tokens)] = 1
    masked, labels = ids.clone(), torch.full_like(ids, IGNORED)
    for index, (positions, is_hidden, _) in enumerate(masks):
        places = torch.tensor(positions, dtype=torch.long)
        labels[index, places] = ids[index, places]
        masked[index, places[torch.tensor(is_hidden, dtype=torch.bool)]] = mask_id
    draws = torch.tensor([draw for *_, own in masks for draw in own])
    return {
        "ids": ids,
        "types": types,
        "real": real,
        "masked": masked,
        "labels": labels,
        "draws": draws,
    }


class Pretraining(torch.nn.Module):
    """A masked LM, and if there is a discriminator, replaced-token detection with a word delta."""

    def __init__(self, generator: Any, discriminator: Any = None, *, gathers: bool = False) -> None:
        """With `gathers`, logits are computed only where there is a label."""
        super().__init__()
        self.generator, self.discriminator, self._gathers = generator, discriminator, gathers
        if discriminator:
            width = discriminator.config.hidden_size
            self.dense, self.classifier = torch.nn.Linear(width, width), torch.nn.Linear(width, 1)

    def _inputs(self, batch: dict[str, Any]) -> dict[str, Any]:
        last_type = max(self.generator.config.type_vocab_size - 1, 0)
        return {
            "attention_mask": batch["real"],
            "token_type_ids": batch["types"].clamp(max=last_type),
        }

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        generator, inputs, labelled = (
            self.generator,
            self._inputs(batch),
            batch["labels"] != IGNORED,
        )
        if self._gathers:
            hidden = generator.base_model(batch["masked"], **inputs).last_hidden_state[labelled]
            logits = (getattr(generator, "cls", None) or generator.lm_head)(hidden).float()
            loss = functional.cross_entropy(logits, batch["labels"][labelled])
        else:
            output = generator(batch["masked"], **inputs, labels=batch["labels"])
            logits, loss = output.logits.detach()[labelled].float(), output.loss
        if not self.discriminator:
            return loss
        totals = logits.detach().softmax(-1).cumsum(-1)
        corrupted = batch["ids"].clone()
        targets = (1 - batch["draws"][:, None]) * totals[:, -1:]
        corrupted[labelled] = torch.searchsorted(totals, targets)[:, 0]
        words = generator.get_input_embeddings()(corrupted).detach()
        words = words + self.discriminator.get_input_embeddings()(corrupted)
        hidden = self.discriminator(inputs_embeds=words, **inputs).last_hidden_state
        verdicts = self.classifier(functional.gelu(self.dense(hidden)))[..., 0].float()
        real, replaced = batch["real"].bool(), (corrupted != batch["ids"]).float()
        return loss + 50 * functional.binary_cross_entropy_with_logits(
            verdicts[real], replaced[real]
        )
