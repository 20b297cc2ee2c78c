"""The peer's side of the benchmark: transformers' models under autocast, with fused AdamW.

Stock reads full-length rows and computes every position's logits, as the masked-LM classes do.
Tuned cuts a batch to its longest row, and computes logits only where there is a label.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from apps.deberta.benchmark import reference
from shared.benchmark import contender


def main(kind: str, work: dict[str, Any]) -> None:
    chosen, tuned = work["settings"], kind == "tuned"
    place = "cuda" if torch.cuda.is_available() else "cpu"
    classes = (transformers.AutoModelForMaskedLM, transformers.AutoModel)
    networks = [
        kind_of_model.from_config(transformers.AutoConfig.for_model(**described))
        for kind_of_model, described in zip(classes, work["hugging_face"].values(), strict=False)
    ]
    model = reference.Pretraining(*networks, gathers=tuned).to(place).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, eps=1e-6, fused=True)
    size, dtype = chosen["train_batch_size"], getattr(torch, work["precision"])
    starts = iter(range(0, len(work["rows"]), size))

    def step() -> int:
        own = slice(start := next(starts), start + size)
        rows, lengths = work["rows"][own], [len(ids) for ids, *_ in work["rows"][own]]
        width = max(lengths) if tuned else chosen["max_seq_length"]
        batch = reference.collate(rows, work["masks"][own], chosen["mask_token_id"], width)
        with torch.autocast(place, dtype, enabled=dtype != torch.float32):
            loss = model({name: tensor.to(place) for name, tensor in batch.items()})
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return sum(lengths)

    contender.serve(lambda steps: {"work": sum(step() for _ in range(steps))})


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))
