"""The pre-training objective built from transformers' models, for the benchmark and the tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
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

    @classmethod
    def load(
        cls, generator: Path, discriminator: Path | None = None, *, gathers: bool = False
    ) -> "Pretraining":
        """From our export, where the discriminator's table holds the sum of both."""
        model = cls(
            transformers.AutoModelForMaskedLM.from_pretrained(generator),
            discriminator and transformers.AutoModel.from_pretrained(discriminator),
            gathers=gathers,
        )
        if discriminator:
            stored = safetensors.torch.load_file(discriminator / "model.safetensors")
            for name, weight in stored.items():
                if name.startswith("mask_predictions."):
                    model.get_parameter(name.removeprefix("mask_predictions.")).data = weight
            own = model.discriminator.get_input_embeddings().weight
            own.data = own.data - model.generator.get_input_embeddings().weight.data
        return model.eval()

    def logits(self, ids: torch.Tensor, inputs: Any, wanted: torch.Tensor) -> torch.Tensor:
        generator = self.generator
        if not self._gathers:
            return generator(ids, **inputs).logits[wanted].float()
        hidden = generator.base_model(ids, **inputs).last_hidden_state[wanted]
        return (getattr(generator, "cls", None) or generator.lm_head)(hidden).float()

    def verdicts(self, ids: torch.Tensor, inputs: Any) -> torch.Tensor:
        words = self.generator.get_input_embeddings()(ids).detach()
        words = words + self.discriminator.get_input_embeddings()(ids)
        hidden = self.discriminator(inputs_embeds=words, **inputs).last_hidden_state
        return self.classifier(functional.gelu(self.dense(hidden)))[..., 0].float()

    def losses(self, batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
        """The generator's, and the discriminator's times its weight."""
        last_type = max(self.generator.config.type_vocab_size - 1, 0)
        types, labelled = batch["types"].clamp(max=last_type), batch["labels"] != IGNORED
        inputs = {"attention_mask": batch["real"], "token_type_ids": types}
        if self._gathers:
            logits = self.logits(batch["masked"], inputs, labelled)
            loss = functional.cross_entropy(logits, batch["labels"][labelled])
        else:
            output = self.generator(batch["masked"], **inputs, labels=batch["labels"])
            logits, loss = output.logits.detach()[labelled].float(), output.loss.float()
        if not self.discriminator:
            return loss, torch.zeros_like(loss)
        totals = logits.detach().softmax(-1).cumsum(-1)
        corrupted = batch["ids"].clone()
        targets = (1 - batch["draws"][:, None]) * totals[:, -1:]
        corrupted[labelled] = torch.searchsorted(totals, targets)[:, 0]
        real, replaced = batch["real"].bool(), (corrupted != batch["ids"]).float()
        return loss, 50 * functional.binary_cross_entropy_with_logits(
            self.verdicts(corrupted, inputs)[real], replaced[real]
        )

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        return torch.add(*self.losses(batch))
