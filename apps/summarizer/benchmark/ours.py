"""Our side of the benchmark: the trainer itself, or bare matrix products."""

import json
import sys
from typing import Any

from apps.summarizer import environment
from shared.benchmark import contender

_MATRIX, _PRODUCTS = 2048, 8


def useful_flops(model: Any, source: int, target: int) -> int:
    """Of one example's matrix products on real tokens, forward and backward."""
    products = model.config.d_model * model.config.vocab_size * target
    for name, weight in model.named_parameters():
        if weight.ndim != 2 or not (".block." in name or ".layers." in name) or "bias" in name:
            continue
        crosses = "EncDecAttention" in name or "encoder_attn" in name
        kind, in_encoder = name.split(".")[-2], "decoder." not in name
        reads_source = in_encoder or (crosses and kind in ("k", "v", "k_proj", "v_proj"))
        tokens = source if reads_source else target
        products += weight.numel() * tokens
        if kind in ("q", "q_proj"):
            products += 2 * weight.shape[0] * tokens * (source if in_encoder or crosses else target)
    return 6 * products


def _matmul(precision: str) -> None:
    import torch

    from apps.summarizer.device import Device

    device = Device.choose(precision)
    size = _MATRIX if device.is_cpu else 4 * _MATRIX
    matrix = torch.randn(size, size).to(device.place, device.dtype)

    def run_round(steps: int) -> contender.Report:
        for _ in range(steps * _PRODUCTS):
            product = matrix @ matrix
        # Waits for a GPU.
        product[0, 0].item()
        return {"work": steps, "flops": steps * _PRODUCTS * 2 * size**3}

    contender.serve(run_round)


def _train(typed: dict[str, Any]) -> None:
    import torch
    import transformers

    from apps.summarizer import batching, model, plan, training
    from apps.summarizer.benchmark.turns import Turns

    chosen = plan.make(plan.read_request(typed))
    assert chosen.train
    with torch.device("meta"):
        config = model.read_config(chosen.initial_model)
        shapes = transformers.AutoModelForSeq2SeqLM.from_config(config)
    sources, targets = (chosen.train.lengths(name).tolist() for name in ("input_ids", "labels"))
    order = batching.Order(len(sources), typed["batch_size"], chosen.options.seed)
    updates = [order.indices(step) for step in range(typed["timed_steps"])]
    work = [sum(sources[row] + targets[row] for row in rows) for rows in updates]
    flops = [sum(useful_flops(shapes, sources[r], targets[r]) for r in rows) for rows in updates]

    def report(steps: range) -> contender.Report:
        return {"work": sum(work[s] for s in steps), "flops": sum(flops[s] for s in steps)}

    training.run(chosen, [Turns(report)])


if __name__ == "__main__":
    environment.prepare()
    flags = json.loads(sys.argv[2])
    if sys.argv[1] == "matmul":
        _matmul(flags["precision"])
    else:
        _train(flags)
