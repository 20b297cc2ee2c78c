"""Where a new run's weights come from, and which folder phase 2 and a reset train in."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from apps.deberta import config, tokenizer
from apps.deberta.config import Model, Start
from apps.deberta.tokenizer import Tokenizer
from shared import hub, settings
from shared.checkpoints import fit
from shared.checkpoints.store import CheckpointStore
from shared.errors import UserError
from shared.log import log
from shared.run.description import Description
from shared.run.folder import RunFolder
from shared.settings import Values
from shared.storage import files
from shared.tf import quiet

Arrays = dict[str, np.ndarray]
_CARRIED_OVER = (config.Model, config.Objective, config.Text, config.Training)


@dataclasses.dataclass(frozen=True)
class Origin:
    """The default is a start from scratch."""

    name: str = ""
    settings: Values = dataclasses.field(default_factory=dict)
    tokenizer: Tokenizer | None = None
    read: Callable[[Model], Arrays] = lambda model: {}
    # A local checkpoint, whose optimizer state the new run takes over.
    moments: Callable[[], Path] | None = None
    # Makes another run's checkpoint the first of this run.
    adopt: Callable[[Description, RunFolder], None] | None = None

    def weights(self, model: Model) -> Arrays:
        from apps.deberta.parameters import parameters
        from shared.tf.weights import shapes

        if not self.name:
            return {}
        declared = shapes(parameters(model))
        found = fit.weights(self.read(model), declared, self.name, may_lack=True)
        fresh = sorted({"/".join(name.split("/")[:2]) for name in declared.keys() - found.keys()})
        note = f" These start fresh: {', '.join(fresh)}." if fresh else ""
        log.info("Loaded %d of %d weights from %s.%s", len(found), len(declared), self.name, note)
        return found


def check(start: Start, init_checkpoint: str) -> None:
    if start.phase2 and not start.restore_checkpoint:
        raise UserError("phase2 needs restore_checkpoint: latest, or a checkpoint of phase 1.")
    restores = start.restore_checkpoint not in ("", "latest") or start.phase2
    if start.load_weights and (start.restore_checkpoint or init_checkpoint):
        raise UserError("load_weights excludes restore_checkpoint and --init_checkpoint.")
    if init_checkpoint and restores:
        raise UserError("--init_checkpoint excludes phase2, and a named restore_checkpoint.")


def stage_folder(base: str, start: Start) -> tuple[str, str]:
    """The run folder, and the run that `latest` means for it."""
    folder = earlier = base
    if start.phase2:
        folder = files.join(base, "phase2")
    if start.reset:
        earlier = folder if _has_committed(folder) else base
        folder = files.join(folder, "reset")
    return folder, earlier


def _has_committed(path: str) -> bool:
    return CheckpointStore(path).has_committed()


def find_run(path: str) -> tuple[RunFolder, str] | None:
    """The run, and the checkpoint in it, that `path` names. ckpt-N is the original's spelling."""
    return RunFolder.behind(re.sub(r"/ckpt-(\d+)$", r"/checkpoint-\1", path))


def of_run(folder: RunFolder, checkpoint: str) -> Origin:
    saved, step = folder.described(config.APP)["settings"], folder.choose_step(checkpoint)

    def read(model: Model) -> Arrays:
        from shared.tf import weights

        fit.check_settings(model, settings.flatten(config.build_model(saved)), folder.path)
        local = folder.checkpoints.fetch(step, lambda name: name == weights.MODEL_FILE)
        return weights.read(local / weights.MODEL_FILE)

    carried = {name: saved[name] for group in _CARRIED_OVER for name in settings.names(group)}
    del carried["vocab_file"], carried["held_out_percent"]
    return Origin(
        folder.checkpoints.path(step),
        carried,
        tokenizer.at(folder.path),
        read,
        lambda: folder.checkpoints.fetch(step),
    )


def _adopting(source: RunFolder, checkpoint: str) -> Origin:
    """The original goes on at a restored checkpoint's step, with its optimizer and its data."""
    step = source.choose_step(checkpoint)

    def adopt(description: Description, folder: RunFolder) -> None:
        description.check_against(source)
        folder.checkpoints.copy_from(source.checkpoints, step, lambda: None)

    return dataclasses.replace(of_run(source, str(step)), adopt=adopt)


def of_weights(source: str, sizes: bool = True) -> Origin:
    """A run of ours, an export, or a Hugging Face model."""
    path = hub.resolve(source)
    if not hub.is_hub_name(source) and (run := find_run(path)):
        found = of_run(*run)
        kept = {*settings.names(Model), "mask_token_id", "ignored_ids"}
        carried = {name: value for name, value in found.settings.items() if name in kept}
        return dataclasses.replace(found, settings=carried, moments=None)
    quiet.import_tensorflow()
    from apps.deberta import importing

    models = importing.find(path)
    values = importing.settings_of(models) if sizes else {}
    return Origin(path, values, importing.tokenizer_of(models), lambda m: importing.read(models, m))


def choose(start: Start, values: Mapping[str, Any], folder: str, earlier: str) -> Origin:
    """For a run in `folder` that has no checkpoint of its own yet."""
    named = start.restore_checkpoint not in ("", "latest")
    if named or start.phase2 or (start.reset and _has_committed(earlier)):
        path = files.resolve(start.restore_checkpoint) if named else earlier
        if not (run := find_run(path)) or not run[0].checkpoints.has_committed():
            raise UserError(
                f"restore_checkpoint: {path} holds no checkpoint of this trainer. For weights of "
                "the original, export them there, and use load_weights or --init_checkpoint."
            )
        starts_anew = start.reset or (start.phase2 and not run[0].path.endswith("/phase2"))
        found = of_run(*run) if starts_anew else _adopting(*run)
        saved = run[0].described(config.APP)["settings"]
        data = {n: saved[n] for n in ("train_data", "eval_data", "held_out_percent") if saved[n]}
        return dataclasses.replace(found, settings=found.settings | data)
    if start.load_weights:
        weights_dir = start.weights_dir
        is_whole = weights_dir.startswith(("/", "gs://"))
        # The original's config.json can be wrong, so the settings decide the sizes.
        return of_weights(weights_dir if is_whole else files.join(folder, weights_dir), sizes=False)
    return of_weights(values["init_checkpoint"]) if values.get("init_checkpoint") else Origin()
