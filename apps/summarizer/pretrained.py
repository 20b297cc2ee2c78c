"""Finds a model's files: on the hub, in a folder or a bucket, or in a run's checkpoint."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from apps.summarizer import config
from shared import hub
from shared.errors import UserError
from shared.run.folder import DESCRIPTION, RunFolder
from shared.storage import cache, files

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
# A checkpoint is a plain transformers folder, but for this part, which only resuming needs.
TRAINING_STATE = "training_state"


def is_model_file(name: str) -> bool:
    others = ("optimizer.pt", "tf_model.h5", "flax_model.msgpack", "rust_model.ot")
    return "/" not in name and name not in others


def of_checkpoint(folder: RunFolder, checkpoint: str) -> tuple[int, Path]:
    folder.described(config.APP)
    step = folder.choose_step(checkpoint)
    return step, folder.checkpoints.fetch(step, is_model_file)


def is_run(path: str) -> bool:
    return files.stat(files.join(path, DESCRIPTION)) is not None


def locate(source: str) -> str:
    """What `from_pretrained` takes. The processes of one machine share a download."""
    return source if hub.is_hub_name(source) else str(local_folder(files.resolve(source)))


def local_folder(path: str) -> Path:
    if is_run(path):
        return of_checkpoint(RunFolder(path), "latest")[1]
    if files.stat(files.join(path, CONFIG)) is None:
        raise UserError(f"{path} holds no model and no run: it has no {CONFIG} or {DESCRIPTION}.")
    if not files.is_remote(path):
        return Path(path)
    return cache.local_folder({n: f for n, f in files.find(path).items() if is_model_file(n)})


@contextlib.contextmanager
def loading(source: str | Path) -> Iterator[None]:
    """transformers and its backends report bad files with errors of many kinds."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(f"Cannot load the model {source}: {reason}") from error
