"""Builds the original trainer's model from our settings. It runs in the peer's environment.

As a program, it saves initial weights beside a folder's stories: initial_weights SETTINGS FOLDER.
"""

import json
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf
from official.projects.nhnet import input_pipeline, models


def params(settings: dict[str, Any]) -> Any:
    made = models.get_model_params(settings["model_type"])
    known = {*made.as_dict(), "len_title", "len_passage"}
    values = {name: value for name, value in settings.items() if name in known}
    if "passage_list" in values:
        values["passage_list"] = list(values["passage_list"])
    made.override(values, is_strict=False)
    return made


def batches(records: str, size: int, made: Any) -> tf.data.Dataset:
    """Through the original's parser, in file order."""
    is_nhnet = made.get("multi_channel_cross_attention", value=False)
    process = (
        input_pipeline.process_multidoc_dataset
        if is_nhnet
        else input_pipeline.process_singledoc_dataset
    )
    return process(tf.data.TFRecordDataset(records), size, made).prefetch(tf.data.AUTOTUNE)


def model(made: Any, model_type: str, folder: Path) -> Any:
    """With its variables built."""
    built = models.create_model(model_type, made)
    built(next(iter(batches(str(folder / "stories"), 1, made))), mode="train")
    return built


if __name__ == "__main__":
    values, home = json.loads(sys.argv[1]), Path(sys.argv[2])
    start = model(params(values), values["model_type"], home)
    tf.train.Checkpoint(model=start).write(str(home / "start"))
