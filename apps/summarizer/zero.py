"""Reads a DeepSpeed config, and makes it train with the same hyperparameters as no DeepSpeed."""

from pathlib import Path
from typing import Any

from shared.errors import UserError
from shared.log import log
from shared.storage import files

SHIPPED = ("zero2", "zero3")
_FROM_FLAGS = (
    "train_batch_size",
    "train_micro_batch_size_per_gpu",
    "gradient_accumulation_steps",
    "gradient_clipping",
)


def read(name: str) -> dict[str, Any]:
    path = str(Path(__file__).parent / f"deepspeed/{name}.json") if name in SHIPPED else name
    if files.stat(path) is None:
        raise UserError(f"--deepspeed is {name}, but must be zero2, zero3 or a JSON file.")
    config = files.read_json(path)
    sections = ("zero_optimization", "bf16", "fp16")
    if not isinstance(config, dict) or not all(
        isinstance(config.setdefault(section, {}), dict) for section in sections
    ):
        raise UserError(f"{path} is not a DeepSpeed config: expected a JSON object of sections.")
    for section in ("optimizer", "scheduler", "amp"):
        if config.pop(section, None):
            log.warning('The "%s" section of %s is not used: the flags decide.', section, path)
    for key in _FROM_FLAGS:
        config.setdefault(key, "auto")
    for precision in ("bf16", "fp16"):
        config[precision].setdefault("enabled", "auto")
    if config["zero_optimization"].setdefault("stage", 0) == 3:
        # Every checkpoint holds the whole model, so that any of them can be used.
        config["zero_optimization"]["stage3_gather_16bit_weights_on_model_save"] = True
    return config


def describe(config: dict[str, Any] | None, processes: int) -> str:
    """Optimizer shards fit only the stage and the number of processes that wrote them."""
    if config is None:
        return "none"
    return f"ZeRO-{config['zero_optimization']['stage']} over {processes}"
