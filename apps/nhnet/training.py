"""Carries out a plan: trains, evaluates, or follows another trainer's checkpoints."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from apps.nhnet import config, data, vocabulary
from apps.nhnet.parameters import parameters
from apps.nhnet.plan import Plan
from apps.nhnet.stories import Story
from apps.nhnet.task import HeadlineTask
from shared.data import survey
from shared.data.dataset import RecordDataset
from shared.data.sources import Source
from shared.log import log
from shared.run import outcome
from shared.run.description import Description
from shared.run.results import Evaluation, Row, Sample
from shared.tf import runtime
from shared.tf.job import TrainingJob, follow, train
from shared.tf.runtime import Runtime
from shared.tf.weights import Variables

_AFTER_DEMO = (
    'On your own stories, with {"title": "...", "articles": ["..."]} on each line:\n'
    "  tools/bazel run //apps/nhnet:trainer -- --mode=train_and_eval \\\n"
    "    --train_data=train.jsonl --eval_data=valid.jsonl \\\n"
    "    --init_checkpoint=google/bert_uncased_L-2_H-128_A-2 \\\n"
    "    --train_steps=800 --learning_rate=0.15 --learning_rate_warmup_steps=100"
)


def run(plan: Plan) -> None:
    options = plan.options
    device = runtime.start(plan.devices, options.precision)
    if plan.train:
        stories = _load(plan, plan.train)
        job = TrainingJob(HeadlineTask(plan.config, plan.initial_weights), stories, options, device)
        validation = evaluate = None
        if plan.validation:
            validation = _load(plan, plan.validation)
            evaluate = _evaluation(
                plan, validation, plan.validation.fingerprint, job.variables, device
            )
        _log_schedule(plan)
        if options.dry_run and device.ranks.is_chief:
            survey.report(stories, validation, _parts, plan.vocabulary.ids[vocabulary.UNKNOWN])
        assets = {vocabulary.FILE: plan.vocabulary.content}
        description = Description(
            config.APP, plan.settings(), config.FIXED, plan.train.fingerprint, assets, str(device)
        )
        train(job, evaluate, options, description, device.ranks, _original_tags)
    elif plan.validation:
        validation, name = _load(plan, plan.validation), plan.validation.fingerprint
        scoring = functools.partial(_evaluation, plan, validation, name, device=device)
        follow(options, parameters(plan.config.model), scoring)
    if device.ranks.is_chief and not options.dry_run:
        _print_outcome(plan)


def _load(plan: Plan, source: Source) -> RecordDataset[Story]:
    return data.load(source, plan.config, plan.vocabulary, plan.options.skip_bad_rows)


def _evaluation(
    plan: Plan, stories: Iterable[Story], fingerprint: str, variables: Variables, device: Runtime
) -> Callable[[], Evaluation]:
    # The scoring libraries take a second to import, which plain training need not wait for.
    from apps.nhnet.evaluation import Evaluator

    evaluator = Evaluator(plan.config, plan.vocabulary, variables, device.dtype)
    return lambda: evaluator(stories, fingerprint)


def _parts(story: Story) -> dict[str, np.ndarray]:
    articles = np.concatenate([article.ids for article in story.articles])
    return {"titles": story.title, "a story's articles": articles}


def _log_schedule(plan: Plan) -> None:
    warmup, steps = plan.config.training.learning_rate_warmup_steps, plan.options.train_steps
    peak = plan.config.learning_rate(warmup)
    log.info("The learning rate peaks at %.3g, after %d steps of warm-up.", peak, warmup)
    if steps < warmup:
        log.warning(
            "This run ends inside the warm-up, at a rate of %.3g. "
            "For a short run, lower --learning_rate_warmup_steps.",
            plan.config.learning_rate(steps - 1),
        )


def _original_tags(row: Row, saved: bool) -> Row:
    values = {"training_loss": row["loss"], "learning_rate": row["learning_rate"]}
    prefixes = ("batch", "epoch") if saved else ("batch",)
    return {f"{prefix}_{name}": value for prefix in prefixes for name, value in values.items()}


def _print_outcome(plan: Plan) -> None:
    def lines(sample: Sample) -> dict[str, str]:
        return {"headline": sample.output, "reference": sample.reference}

    outcome.show(plan.options, lines, 4, _AFTER_DEMO if plan.is_demo else "")
