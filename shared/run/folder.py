"""Reads a run folder, local or in a bucket. Anyone may, also while a trainer is writing it."""

import contextlib
import functools
import json
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from shared import versions
from shared.checkpoints.store import CheckpointStore, Damaged
from shared.errors import UserError
from shared.log import log
from shared.storage import files
from shared.storage.file import File

T = TypeVar("T")

DESCRIPTION = "run.json"
HISTORY = "metrics.jsonl"
EVALUATIONS = "evaluations"
_CHECKPOINT_PREFIXES = ("checkpoint", "ckpt-", "model.ckpt")


@functools.cache
def _read_once(remote: File) -> Any:
    """The checksum is part of the key, so a changed object is read again."""
    return files.read_json(remote.path)


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.checkpoints = CheckpointStore(path)

    @classmethod
    def behind(cls, path: str, checkpoint: str = "latest") -> tuple["RunFolder", str] | None:
        """The run that `path` is, or whose checkpoint-STEP it is, and the checkpoint meant."""
        parent, name = posixpath.split(path)
        if cls(path).description():
            return cls(path), checkpoint
        if re.fullmatch(r"checkpoint-\d+", name) and cls(parent).description():
            return cls(parent), name.removeprefix("checkpoint-")
        return None

    def file(self, *names: str) -> str:
        return files.join(self.path, *names)

    def description(self) -> dict[str, Any] | None:
        path = self.file(DESCRIPTION)
        if files.stat(path) is None:
            return None
        description = files.read_json(path)
        if not isinstance(description, dict) or "format_version" not in description:
            raise UserError(f"{path} was not written by Trainyard. Choose another --model_dir.")
        versions.refuse_newer(description, path)
        return description

    def described(self, app: str) -> dict[str, Any]:
        """The description, which must exist and be of a run of `app`."""
        description = self.description()
        if description is None:
            raise UserError(f"{self.path} is no run folder: it holds no {DESCRIPTION}.")
        if description["app"] != app:
            raise UserError(f"{self.path} is a run of {description['app']}, not of {app}.")
        return description

    def refuse_foreign_checkpoints(self) -> None:
        names = [name for prefix in _CHECKPOINT_PREFIXES for name in files.find(self.path, prefix)]
        # Asked last, because a trainer of ours writes run.json before any checkpoint.
        if names and self.description() is None:
            raise UserError(
                f"{self.path} holds {names[0]} but no run.json, so another trainer wrote it. "
                "Choose another --model_dir, and give these weights as --init_checkpoint."
            )

    def history(self) -> list[dict[str, Any]]:
        rows = []
        with contextlib.suppress(FileNotFoundError):
            for line in files.read_bytes(self.file(HISTORY)).splitlines():
                # A kill can cut the last row short.
                with contextlib.suppress(ValueError):
                    rows.append(json.loads(line))
        return rows

    def evaluations(self) -> dict[int, dict[str, Any]]:
        """By step, in order."""
        found = {
            int(step[1]): _read_once(file) if file.crc32c else files.read_json(file.path)
            for name, file in files.find(self.file(EVALUATIONS)).items()
            if (step := re.fullmatch(r"([0-9]+)\.json", name))
        }
        return dict(sorted(found.items()))

    def steps_by_loss(self) -> list[int]:
        """Best first. Only losses on the same examples as the newest one can be compared."""
        evaluations = self.evaluations()
        newest = evaluations[max(evaluations)]["data"] if evaluations else None
        comparable = [step for step, result in evaluations.items() if result["data"] == newest]
        return sorted(comparable, key=lambda step: evaluations[step]["scores"]["eval_loss"])

    def best_step(self) -> list[int]:
        """The checkpoint with the lowest evaluation loss: one step, or none."""
        ranked = self.steps_by_loss()
        present = self.checkpoints.steps() if ranked else []
        return [step for step in ranked if step in present][:1]

    def choose_step(self, checkpoint: str) -> int:
        """`checkpoint` is latest, best or a step."""
        if checkpoint == "latest":
            step = self.checkpoints.newest()
            if step is None:
                raise UserError(f"{self.path} holds no checkpoint yet.")
            return step
        if checkpoint == "best":
            for step in self.best_step():
                return step
            raise UserError(f"--checkpoint=best: no checkpoint of {self.path} has been evaluated.")
        steps = self.checkpoints.steps()
        if checkpoint not in map(str, steps):
            raise UserError(
                f"--checkpoint is {checkpoint!r}, but must be latest, best or one of the steps in "
                f"{self.path}: {', '.join(map(str, steps)) or 'there are none'}."
            )
        return int(checkpoint)

    def load(
        self, checkpoint: str, read: Callable[[Path], T], *, only: str | tuple[str, ...] = ""
    ) -> tuple[int, T]:
        """The chosen step, and what `read` makes of its files whose names start with `only`.

        If a running trainer prunes that checkpoint meanwhile, the choice is made again.
        """
        while True:
            step = self.choose_step(checkpoint)
            try:
                return step, read(self.checkpoints.fetch(step, lambda name: name.startswith(only)))
            except (Damaged, OSError):
                if step in self.checkpoints.steps():
                    raise
                log.info("checkpoint-%d was pruned while it was being read.", step)
