"""Carries out a plan: trains, evaluates, or follows another trainer's checkpoints."""

import functools
from collections.abc import Callable

import tensorflow as tf

from apps.gpt2 import config
from apps.gpt2.evaluation import Evaluator, perplexity
from apps.gpt2.parameters import parameters
from apps.gpt2.plan import Data, Plan
from apps.gpt2.task import NextTokenTask
from shared.data import survey
from shared.log import log
from shared.run import outcome
from shared.run.description import Description
from shared.run.results import Evaluation, Row, Sample
from shared.tf import runtime
from shared.tf.job import TrainingJob, follow, train
from shared.tf.runtime import Runtime
from shared.tf.weights import Variables

_AFTER_DEMO = (
    "On your own text, with a paragraph on each line:\n"
    "  tools/bazel run //apps/gpt2:trainer -- --preset=demo --train_data=my_texts/"
)


def run(plan: Plan) -> None:
    options, device = plan.options, _start(plan)
    if plan.train:
        task = NextTokenTask(plan.config, options.train_steps, device.dtype, plan.initial_weights)
        job = TrainingJob(task, plan.train.examples, options, device)
        evaluate = None
        if plan.validation:
            evaluate = _evaluation(plan, plan.validation, job.variables, device)
        assets = {
            plan.vocabulary.file: plan.vocabulary.content,
            config.MODEL_PARAMETERS_FILE: plan.config.model.original_description(),
        }
        description = Description(
            config.APP, plan.settings(), config.FIXED, plan.train.fingerprint, assets, str(device)
        )
        if options.dry_run and device.ranks.is_chief:
            validation = plan.validation.examples if plan.validation else None
            survey.report(
                plan.train.examples,
                validation,
                lambda e: {"examples": e.targets},
                plan.vocabulary.unknown_id,
            )
        train(job, evaluate, options, description, device.ranks, _original_tags)
    elif plan.validation:
        scoring = functools.partial(_evaluation, plan, plan.validation, device=device)
        follow(options, parameters(plan.config.model), scoring)
    if device.ranks.is_chief and not options.dry_run:
        _print_outcome(plan)


def _start(plan: Plan) -> Runtime:
    gpus = tf.config.list_physical_devices("GPU")
    if len(gpus) > 1 and not plan.execution.distributed:
        log.info("Using 1 of %d GPUs. --distributed uses them all.", len(gpus))
        tf.config.set_visible_devices(gpus[:1], "GPU")
    tf.config.run_functions_eagerly(not plan.execution.graph_mode)
    return runtime.start(plan.devices, plan.options.precision)


def _evaluation(
    plan: Plan, data: Data, variables: Variables, device: Runtime
) -> Callable[[], Evaluation]:
    evaluator = Evaluator(plan.config, plan.vocabulary, variables, device.dtype)
    return lambda: evaluator(data.examples, data.fingerprint)


def _original_tags(row: Row, saved: bool) -> Row:
    return {"perplexity": perplexity(row["loss"])}


def _print_outcome(plan: Plan) -> None:
    def lines(sample: Sample) -> dict[str, str]:
        return {"prompt": repr(sample.inputs[0]), "continuation": repr(sample.output)}

    outcome.show(plan.options, lines, 4, _AFTER_DEMO if plan.is_demo else "")
