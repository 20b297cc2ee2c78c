"""Our side of the benchmark: the commands' own code, or bare matrix products."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from apps.summarizer import config, environment
from shared import settings
from shared.benchmark import contender
from shared.benchmark.contender import Report, Round, Work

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


def _matmul(work: Work) -> Round:
    import torch

    from apps.summarizer.device import Device

    device = Device.choose(work["flags"]["precision"])
    size = _MATRIX if device.is_cpu else 4 * _MATRIX
    matrix = torch.randn(size, size).to(device.place, device.dtype)

    def run_round(steps: int) -> Report:
        for _ in range(steps * _PRODUCTS):
            product = matrix @ matrix
        # Waits for a GPU.
        product[0, 0].item()
        return {"work": steps, "flops": steps * _PRODUCTS * 2 * size**3}

    return run_round


def _plan(work: Work) -> Any:
    from apps.summarizer import plan

    return plan.make(plan.read_request(work["flags"] | {"model_dir": f"{work.folder}/ours"}))


def _train(work: Work) -> None:
    import torch
    import transformers

    from apps.summarizer import batching, model, seq2seq, training
    from shared.benchmark.turns import Turns

    chosen = _plan(work)
    with torch.device("meta"):
        described = model.read_config(chosen.initial_model)
        shapes = transformers.AutoModelForSeq2SeqLM.from_config(described)
    sources, targets = (chosen.train.lengths(name).tolist() for name in ("input_ids", "labels"))
    order = batching.Order(len(sources), work["step_size"], chosen.options.seed)
    updates = [order.indices(step) for step in range(work["all_steps"])]
    tokens = [sum(sources[row] + targets[row] for row in rows) for rows in updates]
    flops = [sum(useful_flops(shapes, sources[r], targets[r]) for r in rows) for rows in updates]

    def report(steps: range) -> Report:
        return {"work": sum(tokens[s] for s in steps), "flops": sum(flops[s] for s in steps)}

    training.run(chosen, [Turns(seq2seq.Trainer, report)])


def _summarizer(work: Work) -> Any:
    from apps.summarizer.summarizer import Summarizer

    flags = work["flags"]
    search = config.Generation(flags["max_target_length"])
    return Summarizer(flags["init_checkpoint"], search, flags["precision"])


def _evaluate(work: Work) -> Round:
    from apps.summarizer.evaluation import Evaluator
    from apps.summarizer.group import Group

    chosen, loaded = _plan(work), _summarizer(work)
    take = work.turns(range(len(chosen.train)))

    def run_round(steps: int) -> Report:
        table = chosen.train.table.select(take(steps)).flatten_indices(keep_in_memory=True)
        examples, size = dataclasses.replace(chosen.train, table=table), work["flags"]["batch_size"]
        scores = Evaluator(examples, chosen.tokenizer, size, loaded.device, Group())(loaded.model)
        assert scores
        return {"work": scores.examples, "outcome": scores.loss}

    return run_round


def _predict(work: Work) -> Round:
    summarizer, flags = _summarizer(work), work["flags"]
    summarizer.prefix, summarizer.limit = flags["prefix"], flags["max_input_length"]
    lines = Path(flags["train_data"]).read_text().splitlines()
    take = work.turns(json.loads(line)["article"] for line in lines)

    def run_round(steps: int) -> Report:
        summaries = summarizer(take(steps), flags["batch_size"])
        return {"work": len(summaries), "outcome": sum(map(len, summaries))}

    return run_round


def _preprocess(work: Work) -> Round:
    from apps.summarizer import data
    from apps.summarizer.sources import Source
    from apps.summarizer.tokenizer import Tokenizer

    flags = work["flags"]

    def write(folder: Path) -> int:
        os.environ["TRAINYARD_CACHE"] = str(folder / "cache")
        source = Source.of(flags["train_data"], "train_data", "train")
        text, words = settings.build(config.Text, flags), Tokenizer.load(flags["init_checkpoint"])
        examples = data.load(source, text, words, False)
        data.save({"train": examples}, folder)
        return int(examples.lengths("input_ids").sum())

    return contender.preprocessing(work, write)


def main(work: Work) -> None:
    environment.prepare()
    if work.contender == "matmul":
        contender.serve(_matmul(work))
    elif work["workload"] == "train":
        _train(work)
    else:
        start = {"evaluate": _evaluate, "predict": _predict, "preprocess": _preprocess}
        contender.serve(start[work["workload"]](work))


if __name__ == "__main__":
    main(Work.read())
