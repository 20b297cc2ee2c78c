"""Carries out a plan: trains, scores a model, or follows another trainer's checkpoints."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from apps.summarizer import callbacks, final, group, pretrained, seq2seq
from apps.summarizer import model as models
from apps.summarizer.device import Device
from apps.summarizer.evaluation import Evaluator
from apps.summarizer.group import Group
from apps.summarizer.plan import Plan
from shared.data import survey
from shared.errors import UserError
from shared.log import log
from shared.run import loop, outcome, results
from shared.run.description import Description
from shared.run.folder import RunFolder
from shared.run.results import Evaluation, Sample
from shared.run.run import open_run

# Below this, threads spend longer waiting for each other than they save.
_PARAMETERS_WORTH_THREADS = 1_000_000

_AFTER_DEMO = (
    'On your own data, with {"article": "...", "highlights": "..."} on each line:\n'
    "  tools/bazel run //apps/summarizer:trainer -- --model_checkpoint=t5-small \\\n"
    "    --train_data=train.jsonl --eval_data=validation.jsonl"
)


def run(plan: Plan, more_callbacks: Sequence[Any] = ()) -> None:
    device = Device.choose(plan.options.precision, sharded=plan.request.deepspeed is not None)
    try:
        if not plan.train:
            _evaluate(plan, device)
            return
        final.check(plan.final_dirs, plan.tokenizer_files)
        with tempfile.TemporaryDirectory() as scratch:
            arguments = seq2seq.arguments(plan, device, scratch)
            ranks = Group()
            count = ranks.ranks.count
            description = plan.description(f"{count} x {device}" if count > 1 else str(device))
            if plan.options.dry_run:
                _dry_run(plan, device, arguments, ranks, description)
                return
            _train(plan, device, arguments, ranks, description, more_callbacks)
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU is out of memory. Halve --batch_size and double "
            "--gradient_accumulation_steps, which gives the same updates."
        ) from error
    finally:
        group.leave()
    if ranks.ranks.is_chief:
        final.publish(RunFolder(plan.options.model_dir), "latest", plan.final_dirs)
        _print_outcome(plan)


def _model(plan: Plan, source: str | Path | None) -> models.Model:
    if source:
        model = models.load(source)
    else:
        model = models.build(plan.config.scratch, len(plan.tokenizer.backend), plan.options.seed)
    for examples in filter(None, (plan.train, plan.validation)):
        models.check_lengths(
            model.config,
            max_input_length=int(examples.lengths("input_ids").max()),
            max_target_length=int(examples.lengths("labels").max()),
        )
    if model.num_parameters() < _PARAMETERS_WORTH_THREADS:
        torch.set_num_threads(1)
    models.record_input(model, plan.config.text)
    models.set_generation(model, plan.config.generation)
    return model


def _evaluator(plan: Plan, device: Device, ranks: Group) -> Evaluator | None:
    if not plan.validation:
        return None
    batch_size = plan.config.training.batch_size
    return Evaluator(plan.validation, plan.tokenizer, batch_size, device, ranks)


def _trainer(
    plan: Plan, device: Device, arguments: Any, done: int, checkpoint: Path | None
) -> seq2seq.Trainer:
    model = _model(plan, checkpoint or plan.initial_model)
    log.info("%s parameters on %s.", f"{model.num_parameters():,}", device)
    trainer = seq2seq.Trainer(model, arguments, plan, device, done)
    if checkpoint:
        trainer.add_callback(callbacks.Restore(trainer, checkpoint))
    return trainer


def _train(
    plan: Plan,
    device: Device,
    arguments: Any,
    ranks: Group,
    description: Description,
    more_callbacks: Sequence[Any],
) -> None:
    with open_run(plan.options, description, ranks.ranks) as run:
        loop.announce(plan.options, run.resumed_step)
        trainer = _trainer(plan, device, arguments, run.resumed_step, run.resumed_checkpoint())
        keep = callbacks.KeepRun(trainer, run, ranks, _evaluator(plan, device, ranks))
        for callback in (keep, *more_callbacks):
            trainer.add_callback(callback)
        trainer.train()


def _dry_run(
    plan: Plan, device: Device, arguments: Any, ranks: Group, description: Description
) -> None:
    done, checkpoint = loop.start_dry_run(plan.options, description)
    # A finished run has no step left to time, so its last one is taken again.
    trainer = _trainer(plan, device, arguments, min(done, plan.options.train_steps - 1), checkpoint)
    trainer.add_callback(timer := callbacks.TimeSteps(trainer, ranks))
    trainer.train()
    if ranks.ranks.is_chief and plan.train:
        survey.report(
            plan.train.table,
            plan.validation.table if plan.validation else None,
            lambda row: {"documents": row["input_ids"], "summaries": row["labels"]},
            plan.tokenizer.backend.unk_token_id,
        )
        loop.report_dry_run(timer.seconds, plan.options.train_steps - done, description)
        if not device.is_cpu:
            print(f"And {torch.cuda.max_memory_reserved() / 1e9:.1f} GB on the GPU.")


def _evaluate(plan: Plan, device: Device) -> None:
    evaluator, loaded = _evaluator(plan, device, Group()), {}

    def load(source: str | Path) -> None:
        loaded["model"] = _model(plan, source).to(device.place)
        if device.is_cpu:
            models.use_cpu_attention(loaded["model"])

    def evaluate() -> Evaluation:
        evaluation = evaluator and evaluator(loaded["model"])
        assert isinstance(evaluation, Evaluation)
        return evaluation

    if plan.request.continues:
        loop.follow(
            plan.options,
            load,
            evaluate,
            only=(pretrained.CONFIG, pretrained.GENERATION_CONFIG, "model"),
        )
        return
    log.info("No run was named, so this scores %s as it is.", plan.options.init_checkpoint)
    load(plan.initial_model)
    evaluation = evaluate()
    log.info(results.summarize(0, evaluation))
    print(json.dumps(evaluation.flat_scores()))


def _print_outcome(plan: Plan) -> None:
    def lines(sample: Sample) -> dict[str, str]:
        return {"summary": sample.output, "reference": sample.reference}

    outcome.show(
        plan.options,
        lines,
        3,
        _AFTER_DEMO if plan.request.sources.is_demo else "",
        Model=" and ".join(plan.final_dirs),
    )
