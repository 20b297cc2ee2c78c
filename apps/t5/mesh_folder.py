"""Reads and writes the model folders of t5.models.MtfModel."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from apps.t5 import definition, vocabulary
from apps.t5.config import Config
from apps.t5.state import State
from apps.t5.vocabulary import Vocabulary
from shared.errors import UserError
from shared.storage import cache, files
from shared.storage.file import File


def checkpoint_files(folder: str, checkpoint: str) -> tuple[int, dict[str, File]]:
    """`checkpoint` is latest or a step."""
    found = files.find(folder, "model.ckpt-")
    steps = sorted(
        int(m[1]) for name in found if (m := re.fullmatch(r"model.ckpt-(\d+).index", name))
    )
    if not steps:
        raise UserError(f"{folder} holds no model.ckpt-STEP.index.")
    if checkpoint not in ("latest", *map(str, steps)):
        raise UserError(f"--checkpoint is {checkpoint!r}, but {folder} has latest and {steps}.")
    step = steps[-1] if checkpoint == "latest" else int(checkpoint)
    own = (f"model.ckpt-{step}.index", f"model.ckpt-{step}.data-")
    return step, {name: file for name, file in found.items() if name.startswith(own)}


def read_state(folder: str, step: int, parts: dict[str, File]) -> State:
    local = cache.local_folder(parts) if files.is_remote(folder) else Path(folder)
    try:
        reader = tf.train.load_checkpoint(str(local / f"model.ckpt-{step}"))
        variables = {
            # Older gin files give the norms other names.
            re.sub(r"/(final_)?layer_norm/", "/rms_norm/", name): reader.get_tensor(name).astype(
                np.float32
            )
            for name in reader.get_variable_to_shape_map()
            if name != "global_step"
        }
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise UserError(f"Cannot read {folder}/model.ckpt-{step}: {error}") from error
    return State.of(variables, step)


def save(config: Config, words: Vocabulary, state: State, folder: Path) -> None:
    """As the step that is the optimizer's age, which the library reads from the file's name."""
    name = f"model.ckpt-{state.age}"
    variables = {**state.weights, **state.slots, "global_step": np.int64(state.age)}
    tf.raw_ops.SaveV2(
        prefix=str(folder / name),
        tensor_names=list(variables),
        shape_and_slices=[""] * len(variables),
        tensors=list(map(tf.constant, variables.values())),
    )
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{name}"\n')
    (folder / vocabulary.FILE).write_bytes(words.content)
    (folder / definition.FILE).write_text(definition.bind(config))
