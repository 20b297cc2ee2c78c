"""A checkpoint's files: a plain transformers folder, and below it the optimizer's state."""

import copy
import functools
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers.integrations import is_deepspeed_zero3_enabled

from apps.summarizer.batching import Tensors
from apps.summarizer.group import Group
from apps.summarizer.model import Model
from apps.summarizer.pretrained import TRAINING_STATE
from apps.summarizer.seq2seq import Trainer
from shared.checkpoints.tensors import plain_os_errors
from shared.errors import UserError
from shared.run.background import Rest
from shared.storage import files

_OPTIMIZER = "optimizer.safetensors"
_SCALER = "scaler.json"
_SHARDS = "deepspeed"


def write(trainer: Trainer, group: Group, folder: Path) -> Rest:
    """With DeepSpeed every rank calls this, with a folder of its own. The chief's gets it all."""
    state, weights, moments = folder / TRAINING_STATE, None, None
    state.mkdir()
    if trainer.device.sharded:
        (state / _SHARDS).mkdir()
        trainer.model_wrapped.save_checkpoint(str(state), tag=_SHARDS, save_latest=False)
        group.collect_files(state)
        # Lower stages keep whole weights, and copying them would untie the shared ones.
        if is_deepspeed_zero3_enabled():
            weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)
    if not group.ranks.is_chief:
        return None
    if scaler := trainer.accelerator.scaler:
        files.write_json(str(state / _SCALER), scaler.state_dict())
    for name, content in trainer.plan.tokenizer_files.items():
        (folder / name).write_bytes(content)
    # A CPU has no idle core to write with, and a copy would raise its peak memory.
    writes_later = not trainer.device.is_cpu and not trainer.device.sharded
    if not trainer.device.sharded:
        moments = {
            f"{index}/{name}": tensor.to("cpu", copy=writes_later)
            for index, entry in trainer.optimizer.state_dict()["state"].items()
            for name, tensor in entry.items()
        }
    step = trainer.state.global_step
    if not writes_later:
        _write_tensors(trainer.model, weights, moments, folder, step)
        return None
    return functools.partial(
        _write_tensors, copy_on_host(trainer.model), None, moments, folder, step
    )


def copy_on_host(model: Model) -> Model:
    """Weights that are tied stay so, and nothing is copied on the GPU."""
    copies: dict[int, Any] = {id(x): x.to("cpu", copy=True) for x in model.buffers()}
    for weight in model.parameters():
        copies[id(weight)] = torch.nn.Parameter(weight.detach().to("cpu", copy=True))
    return copy.deepcopy(model, copies)


def _write_tensors(
    model: Model, weights: Tensors | None, moments: Tensors | None, folder: Path, step: int
) -> None:
    # The last update may have spoiled them after its loss was computed.
    tensors = model.parameters() if weights is None else weights.values()
    if not all(torch.isfinite(tensor.detach().sum(dtype=torch.float32)) for tensor in tensors):
        raise UserError(
            f"The weights are no longer finite at step {step}, so they are "
            "not saved. A lower learning rate or --precision=float32 may help."
        )
    with plain_os_errors():
        model.save_pretrained(folder, state_dict=weights)
        if moments is not None:
            safetensors.torch.save_file(moments, folder / TRAINING_STATE / _OPTIMIZER)


def restore(trainer: Trainer, folder: Path) -> None:
    """All but the weights, which the model was loaded with. Hyperparameters follow the flags."""
    state = folder / TRAINING_STATE
    if trainer.device.sharded:
        trainer.model_wrapped.load_checkpoint(
            str(state), tag=_SHARDS, load_lr_scheduler_states=False
        )
        return
    restored = trainer.optimizer.state_dict()
    for key, tensor in safetensors.torch.load_file(state / _OPTIMIZER).items():
        index, name = key.split("/")
        # A copy, since the file that it maps will be pruned.
        restored["state"].setdefault(int(index), {})[name] = tensor.clone()
    trainer.optimizer.load_state_dict(restored)
    if trainer.accelerator.scaler and (state / _SCALER).exists():
        trainer.accelerator.scaler.load_state_dict(files.read_json(str(state / _SCALER)))
