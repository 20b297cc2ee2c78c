"""The original trainer's flags and output layout, in terms of the common ones."""

from apps.summarizer import config
from shared import settings
from shared.errors import UserError
from shared.log import log
from shared.settings import Values
from shared.storage import files


def translate(typed: Values) -> Values:
    """Replaces the original's flags. Adds `final_dir` where they place the run folder."""
    given = {name: typed[name] for name in settings.names(config.Original) if name in typed}
    values = {name: value for name, value in typed.items() if name not in given}

    def mean(flag: str, name: str, value: str) -> None:
        if values.setdefault(name, value) != value:
            raise UserError(f"--{flag} sets --{name} to {value}, but it is also {values[name]}.")

    for flag in sorted(given.keys() & {"fp16_opt_level", "fp16_backend"}):
        log.warning("--%s has no effect: transformers no longer has it.", flag)
    if given.get("fp16") and given.get("bf16"):
        raise UserError("--fp16 and --bf16 exclude each other. Pass one of them.")
    if given.get("fp16"):
        mean("fp16", "precision", "float16")
    elif given.get("bf16"):
        mean("bf16", "precision", "bfloat16")
    elif "bf16" in given:
        values.setdefault("precision", "float32")
    if path := given.get("tokenized_dataset_path"):
        mean("tokenized_dataset_path", "train_data", path)
        values.setdefault("eval_data", path)
    if model := given.get("model_checkpoint"):
        mean("model_checkpoint", "init_checkpoint", model)
    if values.get("init_checkpoint"):
        values["init_checkpoint"] = values["init_checkpoint"].rstrip("/")
    if root := given.get("gcs_output"):
        values["gcs_output"] = root = files.resolve(root)
        values.setdefault("keep_checkpoints", 0)
    if (path or model or root) and not values.get("model_dir"):
        name = files.resolve(values.get("init_checkpoint") or config.DEFAULT_MODEL).split("/")[-1]
        values["model_dir"] = files.join(root or ".", f"{name}_checkpoints")
        values["final_dir"] = files.resolve(f"{name}_final")
    return values
