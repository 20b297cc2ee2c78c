"""The settings that every trainer has, and the order in which their sources count."""

import dataclasses
import time
from collections.abc import Collection, Mapping
from typing import Any

from shared import hub, settings
from shared.errors import UserError
from shared.log import log
from shared.run.folder import RunFolder
from shared.settings import Values, setting
from shared.storage import files

PRECISIONS = ("auto", "float32", "bfloat16", "float16")


@dataclasses.dataclass(frozen=True)
class RunOptions:
    mode: str = setting(
        "train",
        "What to do. eval follows a running job's checkpoints.",
        choices=("train", "eval", "train_and_eval"),
    )
    model_dir: str = setting("", "The run folder, local or gs://. Default: runs/APP.")
    train_data: str = setting("", "Comma-separated files, folders or globs: raw text or records.")
    eval_data: str = setting("", "Like --train_data, for evaluation.")
    preset: str = setting("", "Named settings. demo: a small model from scratch, no download.")
    init_checkpoint: str = setting("", "Weights to start a new run from.")
    train_steps: int = setting(100_000, "Total updates. Raising it continues a run.", minimum=1)
    gradient_accumulation_steps: int = setting(1, "Batches in one update.", minimum=1)
    checkpoint_interval: int = setting(2000, "Updates between saves. 0: at the end.", minimum=0)
    keep_checkpoints: int = setting(10, "Newest ones to keep, beside the best. 0: all.", minimum=0)
    eval_interval: int = setting(0, "Updates between evaluations. 0: at the end.", minimum=0)
    eval_timeout: int = setting(3000, "Seconds that --mode=eval waits for a checkpoint.", minimum=0)
    log_interval: int = setting(10, "Updates between the rows of metrics.jsonl.", minimum=1)
    steps_per_loop: int = setting(1000, "Most updates between two looks at the loss.", minimum=1)
    seed: int = setting(0, "Fixes initial weights, data order and dropout.", minimum=0, below=2**31)
    precision: str = setting(
        "auto", "auto is bfloat16 where the hardware has it, else float32.", choices=PRECISIONS
    )
    skip_bad_rows: bool = setting(False, "Count and skip unreadable rows instead of stopping.")
    dry_run: bool = setting(False, "Check everything, time a few steps, and keep nothing.")
    profile: bool = setting(False, "Trace a few steps into summaries/.")

    @property
    def trains(self) -> bool:
        return self.mode != "eval"

    @property
    def evaluates(self) -> bool:
        return self.mode != "train"


@dataclasses.dataclass(frozen=True)
class CheckpointOptions:
    """The flags of the commands that use a finished model."""

    model_dir: str = setting("", "The run folder, local or gs://.")
    checkpoint: str = setting("latest", "latest, best (lowest evaluation loss) or a step.")
    precision: str = setting("auto", "Of the computation.", choices=PRECISIONS)


@dataclasses.dataclass(frozen=True)
class Output:
    output_dir: str = setting("", "Where to write, local or gs://.")


# These describe one command or one machine, so a later command does not inherit them.
_NOT_INHERITED = {
    "mode",
    "model_dir",
    "dry_run",
    "profile",
    "distribution_strategy",
    "tpu",
    "xla",
    "num_cpu_devices",
}


@dataclasses.dataclass(frozen=True)
class Sources:
    """Settings by rank: what the user typed, then the run's own, then the preset."""

    typed: Values
    saved: Values
    preset: Values

    def merged(self, derived: Mapping[str, Any] | None = None) -> Values:
        """`derived` holds what follows from a typed flag, such as an initial model's sizes."""
        return {**self.preset, **(derived or {}), **self.saved, **self.typed}

    @property
    def is_demo(self) -> bool:
        return str(self.merged().get("train_data")).startswith(files.EMBEDDED)


def gather(
    app: str,
    typed: Mapping[str, Any],
    presets: Mapping[str, Values],
    demo_data: Values,
    model_flags: Collection[str],
) -> Sources:
    """Finds the run folder and the settings that apply.

    The demo runs when nothing names data, initial weights or one of the app's `model_flags`.
    """
    typed = dict(typed)
    for name in ("train_data", "eval_data"):
        if typed.get(name):
            typed[name] = files.resolve_patterns(typed[name])
    for name in ("init_checkpoint", "vocab"):
        if typed.get(name):
            typed[name] = hub.resolve(typed[name])
    own_work = typed.get("preset", "demo") != "demo" or any(
        name in typed for name in ("train_data", "eval_data", "init_checkpoint", *model_flags)
    )
    default_dir = f"runs/{app}" if own_work else f"runs/{app}-demo"
    typed["model_dir"] = files.resolve(typed.get("model_dir") or default_dir)

    folder = RunFolder(typed["model_dir"])
    folder.refuse_foreign_checkpoints()
    if typed.get("mode") == "eval":
        _wait_for_run(folder, typed.get("eval_timeout", RunOptions.eval_timeout))
    is_run = typed.get("mode") == "eval" or folder.description()
    saved = folder.described(app)["settings"] if is_run else {}
    # An attempt that never reached a checkpoint does not bind a command that names other data.
    starts_over = saved and "train_data" in typed and typed.get("mode") != "eval"
    if starts_over and not folder.checkpoints.has_committed():
        saved = {}
    saved = {name: value for name, value in saved.items() if name not in _NOT_INHERITED}

    name = typed.get("preset", saved.get("preset", ""))
    if name and name not in presets:
        raise UserError(f"--preset is {name!r}, but must be one of: {', '.join(presets)}.")
    preset = presets.get(name, {})
    if not own_work and not saved:
        log.info("No data was named, so this is the demo: a small model on synthetic data.")
        preset = {**presets["demo"], **demo_data, "preset": "demo"}
    return Sources(typed, saved, preset)


def _wait_for_run(folder: RunFolder, seconds: int) -> None:
    """An evaluator may be started together with its trainer."""
    deadline = time.monotonic() + seconds
    if folder.description() is None and seconds:
        log.info("Waiting up to %d s for a run in %s.", seconds, folder.path)
    while folder.description() is None and time.monotonic() < deadline:
        time.sleep(1)


def checkpoint_options(values: Mapping[str, Any]) -> CheckpointOptions:
    if not values.get("model_dir"):
        raise UserError("--model_dir is needed: the folder of a training run.")
    resolved = {**values, "model_dir": files.resolve(values["model_dir"])}
    return settings.build(CheckpointOptions, resolved)


def output_dir(values: Mapping[str, Any]) -> str:
    if not values.get("output_dir"):
        raise UserError("--output_dir is needed: the folder to write, local or gs://.")
    return files.resolve(values["output_dir"])
