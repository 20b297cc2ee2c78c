"""The original's JSON config, in terms of our settings, and back."""

import difflib
import os
import posixpath
from collections.abc import Mapping
from typing import Any

from apps.deberta import config
from shared import settings
from shared.errors import UserError
from shared.log import log
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files
from shared.tf.options import DeviceOptions

RESOLVED = "pretrain_config.json"
# The original's keys for the flags that all trainers share.
ALIASES = {
    "num_train_steps": "train_steps",
    "save_checkpoints_steps": "checkpoint_interval",
    "keep_checkpoint_max": "keep_checkpoints",
    "log_freq": "log_interval",
    "eval_every_n_steps": "eval_interval",
    "tpu_address": "tpu",
}
_GROUPS = (
    *(RunOptions, DeviceOptions, config.Model, config.Objective),
    *(config.Text, config.Training, config.Start, config.Execution),
)
_SETTINGS = {name for group in _GROUPS for name in settings.names(group)}
_PLACES = ("results_dir", "model_name", "model_dir", "checkpoints_dir")
# Keys that need more than a new name, with their types.
_TRANSLATED: dict[str, Any] = {
    **dict.fromkeys([*_PLACES, "pretrain_tfrecords", "data_prep_working_dir"], str),
    **dict.fromkeys(["amp", "bf16", "do_eval"], bool),
    "repeat_dataset": int,
    "ignore_ids_dict": dict,
}
_WITHOUT_EFFECT = {
    *("do_train", "skip_checkpoint", "do_lower_case", "model_hparam_overrides", "json_summary"),
    *("results_txt", "results_pkl", "pooler_hidden_act", "pooler_dropout_prob", "log_dir"),
    "scale_loss",
}


def read(path: str) -> Values:
    path = files.resolve(path)
    if files.stat(path) is None:
        raise UserError(f"--config_file: {path} does not exist.")
    content = files.read_json(path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold one JSON object.")
    keys = {key: value for key, value in content.items() if value is not None}
    if "model_type" not in keys:
        raise UserError(f"{path} must give model_type: {config.DEBERTA} or {config.ROBERTA}.")
    known = {*_SETTINGS, *ALIASES, *_TRANSLATED, *_WITHOUT_EFFECT}
    for key in sorted(keys.keys() - known):
        similar = "".join(f" Did you mean {k}?" for k in difflib.get_close_matches(key, known, 1))
        log.warning("%s: the key %r is unknown, and has no effect.%s", path, key, similar)
    for key, kind in _TRANSLATED.items():
        if key in keys and not isinstance(keys[key], kind):
            raise UserError(f"{path}: {key} cannot be {keys[key]!r}.")
    values = {ALIASES.get(key, key): keys[key] for key in keys if key in {*_SETTINGS, *ALIASES}}
    return values | _places(keys) | _data(keys) | _switches(keys) | _special_ids(keys)


def _places(keys: Mapping[str, Any]) -> Values:
    if not keys.keys() & set(_PLACES):
        return {}
    default = posixpath.join(keys.get("results_dir", "results"), "models")
    model_dir = keys.get("model_dir") or posixpath.join(default, keys.get("model_name", ""))
    weights = keys.get("weights_dir") or posixpath.join(model_dir, "weights")
    return {
        "model_dir": keys.get("checkpoints_dir") or model_dir,
        "weights_dir": files.resolve(str(weights)),
    }


def _data(keys: Mapping[str, Any]) -> Values:
    values: Values = {}
    if keys.keys() & {"pretrain_tfrecords", "data_prep_working_dir"}:
        values["train_data"] = records(keys)
    if "repeat_dataset" in keys:
        repeat = keys["repeat_dataset"]
        values["passes"] = int(not repeat) if isinstance(repeat, bool) else repeat
    return values


def records(keys: Mapping[str, Any]) -> str:
    folder = keys.get("data_prep_working_dir", os.environ.get("DATA_PREP_WORKING_DIR", ""))
    globs = map(str.strip, keys.get("pretrain_tfrecords", config.ORIGINAL_RECORDS).split(","))
    return ",".join(g if "://" in g else posixpath.join(folder, g) for g in globs if g)


def _switches(keys: Mapping[str, Any]) -> Values:
    values: Values = {}
    if keys.get("amp") and keys.get("bf16"):
        raise UserError("amp and bf16 exclude each other.")
    if keys.get("amp"):
        values["precision"] = "float16"
    elif "bf16" in keys:
        values["precision"] = "bfloat16" if keys["bf16"] else "float32"
    if "do_eval" in keys:
        values["mode"] = "train_and_eval" if keys["do_eval"] else "train"
    if keys.get("restore_checkpoint") is False:
        values["restore_checkpoint"] = ""
    if type(interval := keys.get("save_checkpoints_steps")) is int:
        values["checkpoint_interval"] = max(interval, 0)
    return values


def _special_ids(keys: Mapping[str, Any]) -> Values:
    if (ids := keys.get("ignore_ids_dict")) is None:
        return {}
    mask_id = ids.get("[MASK]", ids.get("<mask>"))
    if mask_id is None or not all(type(token) is int for token in ids.values()):
        raise UserError('ignore_ids_dict must give a whole number for "[MASK]" and each other key.')
    return {"mask_token_id": mask_id, "ignored_ids": ",".join(map(str, sorted(set(ids.values()))))}


def resolved(values: Mapping[str, Any]) -> Values:
    """A config that `read` takes, with every setting that the run keeps."""
    theirs = {ours: key for key, ours in ALIASES.items()}
    return {theirs.get(name, name): values[name] for name in sorted(values.keys() & _SETTINGS)}
