"""The peer's side of the benchmark: transformers' models under autocast, with fused AdamW.

Stock reads full-length rows and computes every position's logits, as the masked-LM classes do.
Tuned cuts a batch to its longest row, and computes logits only where there is a label. Outside
training it also sorts rows by length into small batches.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from apps.deberta.benchmark import reference
from shared.benchmark import contender, torch_peer
from shared.benchmark.contender import Report, Round, Work

_TUNED_BATCH_SIZE = 8
_PREDICT_BATCH_SIZE = 32


def _model(work: Work) -> Any:
    folders = [work.folder / role for role in work["roles"]]
    return reference.Pretraining.load(*folders, gathers=work.is_tuned).to(torch_peer.PLACE)


def _batch(work: Work, examples: Sequence[Any]) -> dict[str, torch.Tensor]:
    chosen, (rows, masks) = work["settings"], zip(*examples, strict=True)
    width = max(len(ids) for ids, *_ in rows) if work.is_tuned else chosen["max_seq_length"]
    batch = reference.collate(rows, masks, chosen["mask_token_id"], width)
    return {name: tensor.to(torch_peer.PLACE) for name, tensor in batch.items()}


def _length(example: Any) -> int:
    return len(example[0][0])


def _train(work: Work) -> Round:
    chosen, model = work["settings"], _model(work).train()
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decays], "weight_decay": rate}
        for decays, rate in ((True, chosen["weight_decay_rate"]), (False, 0))
    ]
    betas = chosen["opt_beta_1"], chosen["opt_beta_2"]
    optimizer = torch.optim.AdamW(groups, chosen["learning_rate"], betas, 1e-6, fused=True)
    if work.compiles:
        for network in filter(None, (model.generator, model.discriminator)):
            network.base_model.compile(dynamic=True)
    take = work.turns(zip(work["rows"], work["masks"], strict=True))

    def run_round(steps: int) -> Report:
        tokens, total = 0, 0.0
        for examples in (take(1) for _ in range(steps)):
            with torch_peer.autocast(work):
                loss = model(_batch(work, examples))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            tokens, total = tokens + sum(map(_length, examples)), total + loss.item()
        return {"work": tokens, "outcome": total / steps}

    return run_round


def _evaluate(work: Work) -> Round:
    model = torch_peer.for_inference(_model(work), work)
    size = _TUNED_BATCH_SIZE if work.is_tuned else work["settings"]["eval_batch_size"]
    take = work.turns(zip(work["rows"], work["masks"], strict=True))

    def run_round(steps: int) -> Report:
        sums, counts = torch.zeros(2), torch.zeros(2)
        for examples in torch_peer.batches(work, take(steps), size, _length):
            batch = _batch(work, examples)
            own = torch.tensor([len(batch["draws"]), sum(map(_length, examples))])
            sums, counts = sums + own * torch.stack(model.losses(batch)).cpu(), counts + own
        return {"work": int(counts[1]), "outcome": float((sums / counts).sum())}

    return run_round


def _predict(work: Work) -> Round:
    model, mask_id = torch_peer.for_inference(_model(work), work), work["settings"]["mask_token_id"]
    size = _TUNED_BATCH_SIZE if work.is_tuned else _PREDICT_BATCH_SIZE
    take = work.turns(ids for _, ids in work["lines"])

    def run_round(steps: int) -> Report:
        lines, best = take(steps), []
        for batch in torch_peer.batches(work, lines, size, len):
            ids = torch_peer.padded(batch, -1)
            inputs, is_mask = {"attention_mask": (ids >= 0).long()}, ids == mask_id
            logits = model.logits(ids := ids.clamp(min=0), inputs, is_mask)
            probabilities, guesses = logits.softmax(-1).topk(5)
            best += probabilities[:, 0].tolist()
            if model.discriminator:
                ids[is_mask] = guesses[:, 0]
                model.verdicts(ids, inputs).sigmoid().tolist()
        return {"work": sum(map(len, lines)), "outcome": sum(best) / len(best)}

    return run_round


def _preprocess(work: Work) -> Round:
    """As run_mlm.py: tokenize the lines, join them, and cut rows of one length."""
    length = work["settings"]["max_seq_length"]

    def into_rows(batch: Any) -> Any:
        joined = {name: list(itertools.chain(*lists)) for name, lists in batch.items()}
        starts = range(0, len(joined["input_ids"]), length)
        return {name: [ids[at : at + length] for at in starts] for name, ids in joined.items()}

    def write(folder: Path) -> int:
        tokenizer = transformers.AutoTokenizer.from_pretrained(work.folder)

        def tokenize(batch: Any) -> Any:
            return tokenizer([line.strip() for line in batch["text"]], add_special_tokens=False)

        return torch_peer.count_ids(torch_peer.tokenized(work, "text", folder, tokenize, into_rows))

    return contender.preprocessing(work, write)


if __name__ == "__main__":
    start = {"train": _train, "evaluate": _evaluate, "predict": _predict, "preprocess": _preprocess}
    given = Work.read()
    contender.serve(start[given["workload"]](given))
