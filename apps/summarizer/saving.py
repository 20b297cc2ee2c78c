"""A checkpoint's files: a plain transformers folder, and below it the optimizer's state."""

from pathlib import Path

import safetensors.torch
import torch
from transformers.integrations import is_deepspeed_zero3_enabled

from apps.summarizer.group import Group
from apps.summarizer.pretrained import TRAINING_STATE
from apps.summarizer.seq2seq import Trainer
from shared.checkpoints.tensors import plain_os_errors
from shared.errors import UserError
from shared.storage import files

_OPTIMIZER = "optimizer.safetensors"
_SCALER = "scaler.json"
_SHARDS = "deepspeed"


def write(trainer: Trainer, group: Group, folder: Path) -> None:
    """With DeepSpeed every rank calls this, with a folder of its own. The chief's gets it all."""
    state, weights = folder / TRAINING_STATE, None
    state.mkdir()
    if trainer.device.sharded:
        (state / _SHARDS).mkdir()
        trainer.model_wrapped.save_checkpoint(str(state), tag=_SHARDS, save_latest=False)
        group.collect_files(state)
        # Lower stages keep whole weights, and copying them would untie the shared ones.
        if is_deepspeed_zero3_enabled():
            weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)
    if not group.ranks.is_chief:
        return
    # The last update may have spoiled them after its loss was computed.
    tensors = trainer.model.parameters() if weights is None else weights.values()
    if not all(torch.isfinite(tensor.detach().sum(dtype=torch.float32)) for tensor in tensors):
        raise UserError(
            f"The weights are no longer finite at step {trainer.state.global_step}, so they are "
            "not saved. A lower learning rate or --precision=float32 may help."
        )
    with plain_os_errors():
        trainer.model.save_pretrained(folder, state_dict=weights)
        if not trainer.device.sharded:
            moments = {
                f"{index}/{name}": tensor
                for index, entry in trainer.optimizer.state_dict()["state"].items()
                for name, tensor in entry.items()
            }
            safetensors.torch.save_file(moments, state / _OPTIMIZER)
    if scaler := trainer.accelerator.scaler:
        files.write_json(str(state / _SCALER), scaler.state_dict())
    for name, content in trainer.plan.tokenizer_files.items():
        (folder / name).write_bytes(content)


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
