"""Carries out a plan: trains, evaluates, or follows another trainer's checkpoints."""

import dataclasses
import functools
from collections.abc import Callable

import tensorflow as tf

from apps.deberta import config, config_file, ranks, tokenizer
from apps.deberta.evaluation import Evaluator
from apps.deberta.job import PretrainingJob
from apps.deberta.parameters import parameters
from apps.deberta.plan import Data, Plan
from apps.deberta.task import PretrainingTask
from shared.data import survey
from shared.errors import Interrupted, UserError
from shared.log import log
from shared.run import outcome
from shared.run.description import Description
from shared.run.folder import RunFolder
from shared.run.results import Evaluation, Sample
from shared.storage import files
from shared.tf import runtime
from shared.tf.job import follow, train
from shared.tf.runtime import Runtime
from shared.tf.weights import Variables

_AFTER_DEMO = (
    "On your own text, with a paragraph on each line:\n"
    "  tools/bazel run //apps/deberta:trainer -- --preset=demo --train_data=my_texts/"
)


def run(plan: Plan) -> None:
    device = _start(plan)
    try:
        if plan.train:
            _train(plan, plan.train, device)
        elif plan.validation and device.ranks.is_chief:
            scoring = functools.partial(_evaluation, plan, plan.validation, device=device)
            follow(plan.options, parameters(plan.config.model), scoring)
    except tf.errors.OpError as error:
        if plan.execution.use_horovod and ranks.is_lost(error):
            raise UserError("Another rank has ended. The same command resumes.") from error
        raise
    if device.ranks.is_chief and not plan.options.dry_run:
        _print_outcome(plan)


def _start(plan: Plan) -> Runtime:
    execution, gpus = plan.execution, tf.config.list_physical_devices("GPU")
    strategy, wanted = execution.distribution_strategy, execution.num_gpus
    if strategy in ("one_device", "off"):
        wanted = 0 if wanted == 0 and strategy == "one_device" else 1
    if wanted is not None and wanted > max(len(gpus), 1):
        raise UserError(f"num_gpus is {wanted}, but this machine has {len(gpus)}.")
    tf.config.set_visible_devices(gpus[:wanted], "GPU")
    if execution.use_horovod:
        ranks.join(gpus if wanted else [])
    tf.config.run_functions_eagerly(execution.debug)
    device = runtime.start(plan.devices, plan.options.precision)
    if execution.use_horovod:
        device = ranks.spanning_ranks(device, execution.fp16_compression)
    return device


def _train(plan: Plan, data: Data, device: Runtime) -> None:
    execution, folder = plan.execution, RunFolder(plan.options.model_dir)
    count = device.ranks.count if execution.use_horovod else 1
    initial = functools.partial(plan.origin.weights, plan.config.model)
    task = PretrainingTask(
        plan.config, plan.schedule_steps, count, initial, execution.record_gradients
    )
    per_update = task.batch_size * plan.options.gradient_accumulation_steps
    options = dataclasses.replace(plan.options, train_steps=plan.steps_for(per_update))
    if execution.record_gradients:
        options = dataclasses.replace(options, steps_per_loop=1)
    layout = {"horovod_ranks": count, "rows_per_update": per_update}
    values = plan.settings() | layout | {"train_steps": options.train_steps}
    before = (folder.description() or {"settings": layout})["settings"]
    if before["horovod_ranks"] != count:
        log.warning(
            "With %d ranks instead of %d, an update has %d rows where it had %d, and dropout "
            "differs. The order of rows, their masks and the learning rate stay.",
            *(count, before["horovod_ranks"], per_update, before["rows_per_update"]),
        )

    def on_start(job: PretrainingJob, is_new: bool) -> None:
        if is_new and plan.origin.moments:
            job.load_optimizer(plan.origin.moments())
        if execution.use_horovod:
            for variables in job.state().values():
                ranks.broadcast(list(variables.values()))
        if device.ranks.is_chief and not options.dry_run:
            files.write_json(
                folder.file(config_file.RESOLVED), config_file.resolved(plan.settings())
            )

    job = PretrainingJob(task, data.rows, options, device, on_start)
    evaluate = plan.validation and _evaluation(plan, plan.validation, job.variables, device)
    assets = {tokenizer.FILE: plan.tokenizer.content} if plan.tokenizer else {}
    description = Description(
        config.APP, values, config.FIXED, data.fingerprint, assets, str(device)
    )
    if plan.origin.adopt:
        adopt = functools.partial(plan.origin.adopt, description)
        description = dataclasses.replace(description, adopt=adopt)
    if options.dry_run and device.ranks.is_chief:
        unknown_id = plan.tokenizer.ids.get("unk") if plan.tokenizer else None
        validation = plan.validation.rows if plan.validation else None
        survey.report(data.rows, validation, lambda row: {"rows": row.ids}, unknown_id)
    try:
        train(job, evaluate or None, options, description, device.ranks)
    except Interrupted:
        # As in the original, this is an orderly end, so that a chain of jobs goes on.
        if not job.is_out_of_time:
            raise
    if device.ranks.is_chief and not options.dry_run:
        _write_summary(folder)


def _evaluation(
    plan: Plan, data: Data, variables: Variables, device: Runtime
) -> Callable[[], Evaluation]:
    evaluator = Evaluator(plan.config, plan.tokenizer, variables, device.dtype)
    return lambda: evaluator(data.rows, data.fingerprint)


def _write_summary(folder: RunFolder) -> None:
    """The original's training_summary.txt."""
    metrics, [last] = files.read_json(folder.file("metrics.json")), folder.history()[-1:] or [{}]
    summary = {"total_training_steps": metrics["step"], "train_loss": metrics.get("train_loss")}
    summary |= {f"last_train_metrics_{name}": last[name] for name in last if name != "step"}
    for name, value in metrics.items():
        if name.startswith("eval_"):
            summary[name.replace("eval_loss", "eval_total_loss").replace("_", "_metrics_", 1)] = (
                value
            )
    files.write_json(folder.file("summaries", "training_summary.txt"), summary)


def _print_outcome(plan: Plan) -> None:
    def lines(sample: Sample) -> dict[str, str]:
        return {"masked": sample.inputs[0], "filled": sample.output}

    outcome.show(plan.options, lines, 2, _AFTER_DEMO if plan.is_demo else "")
