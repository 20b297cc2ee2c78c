"""run.json: what a run is, and whether a new command may continue it."""

import dataclasses
import importlib.metadata
import os
import shutil
import subprocess
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from shared import usage, versions
from shared.errors import UserError
from shared.log import log
from shared.run.folder import RunFolder
from shared.storage.file import crc32c_of_bytes


@dataclasses.dataclass(frozen=True)
class Description:
    app: str
    settings: Mapping[str, Any]
    # The settings that cannot change once there is a checkpoint: the model's shape, say.
    fixed_settings: tuple[str, ...]
    train_fingerprint: str
    # Small files that the run keeps and that cannot change either, such as a vocabulary.
    assets: Mapping[str, bytes]
    devices: str
    # Puts a first checkpoint into a run folder that has none, once this process owns the folder.
    adopt: Callable[[RunFolder], None] | None = None

    def _identity(self) -> dict[str, Any]:
        return {
            **{name: self.settings[name] for name in (*self.fixed_settings, "seed")},
            **{name: _in_brief(content) for name, content in self.assets.items()},
            "train_data": self.train_fingerprint,
        }

    def check_against(self, folder: RunFolder) -> str:
        """Refuses a folder that this command must not write to. Returns the run's id."""
        if folder.description() is None:
            folder.refuse_foreign_checkpoints()
            return uuid.uuid4().hex
        earlier = folder.described(self.app)
        if not folder.checkpoints.has_committed():
            # A checkpoint that waits to be uploaded is still this run's, if the run is the same.
            return earlier["id"] if earlier["identity"] == self._identity() else uuid.uuid4().hex
        refuse_changes(folder, earlier["identity"], self._identity())
        for name, value in self.settings.items():
            before = earlier["settings"].get(name, value)
            if before != value and name not in ("mode", "dry_run", "profile"):
                log.info("%s changes from %r to %r.", name, before, value)
        return earlier["id"]

    def as_json(self, run_id: str, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
        earlier_flags = earlier.get("flags", []) if earlier and earlier["id"] == run_id else []
        packages = {package.name: package.version for package in importlib.metadata.distributions()}
        return versions.stamped(
            {
                "app": self.app,
                "id": run_id,
                "flags": usage.remembered_flags(earlier_flags),
                "settings": self.settings,
                "identity": self._identity(),
                "data_fingerprint": self.train_fingerprint,
                "devices": self.devices,
                "commit": _commit(),
                "packages": dict(sorted(packages.items())),
            }
        )


def _in_brief(content: bytes) -> str:
    return f"{len(content):,} bytes, checksum {crc32c_of_bytes(content)}"


def refuse_changed_asset(folder: RunFolder, name: str, content: bytes) -> None:
    refuse_changes(folder, (folder.description() or {})["identity"], {name: _in_brief(content)})


def refuse_changes(folder: RunFolder, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    changes = [
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in now.items()
        if before.get(name, value) != value
    ]
    if changes:
        raise UserError(
            f"This command does not fit the run in {folder.path}: {'; '.join(changes)}. "
            "To start a new run from its weights, choose another --model_dir and pass "
            f"--init_checkpoint={folder.path}."
        )


def _commit() -> str | None:
    workspace = os.environ.get("BUILD_WORKSPACE_DIRECTORY")
    if not workspace or not shutil.which("git"):
        # A stamped image has it.
        return os.environ.get("TRAINYARD_COMMIT")
    command = ["git", "-C", workspace, "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
