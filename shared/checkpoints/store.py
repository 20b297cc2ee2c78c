"""Checkpoints under one folder, on disk or in a bucket, by one protocol.

To commit: write `pending.json`, the files, `manifest.json`, and remove `pending.json`.
To remove: write `pending.json`, remove `manifest.json`, the files, and `pending.json`.

Both JSON files list the checkpoint's files. So a crash at any point leaves either a whole
checkpoint or a list of what to clear away, and a file that we did not write is never removed.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from shared import versions
from shared.errors import UserError
from shared.log import log
from shared.storage import cache, disk, files
from shared.storage.file import File

MANIFEST = "manifest.json"
_PENDING = "pending.json"
# Tells a run that lost its manifests from one that never wrote any.
_HAS_COMMITTED = ".has-checkpoints"

Manifest = dict[str, Any]


class Damaged(UserError):
    pass


class CheckpointStore:
    def __init__(self, root: str) -> None:
        self.root = root
        # The steps found damaged so far. They do not count among the checkpoints to keep.
        self.damaged: set[int] = set()
        self._marked = False

    def path(self, step: int, *names: str) -> str:
        return files.join(self.root, f"checkpoint-{step}", *names)

    def _folders(self) -> dict[int, set[str]]:
        folders: dict[int, set[str]] = {}
        for path in files.find(self.root, "checkpoint-"):
            if parts := re.fullmatch(r"checkpoint-(0|[1-9][0-9]*)/(.+)", path):
                folders.setdefault(int(parts[1]), set()).add(parts[2])
        return folders

    def steps(self) -> list[int]:
        """The steps that have a manifest, oldest first."""
        return sorted(step for step, names in self._folders().items() if MANIFEST in names)

    def has_committed(self) -> bool:
        return bool(files.stat(files.join(self.root, _HAS_COMMITTED)) or self.steps())

    def commit(self, step: int, written: Path) -> None:
        """Moves the files of `written`, which is on the same disk, into a new checkpoint."""
        listed = {
            name: {"size": file.size, "crc32c": files.checksum(file)}
            for name, file in files.find(str(written)).items()
        }
        self._publish(versions.stamped({"step": step, "files": listed}), written, disk.move)

    def copy_from(self, local: "CheckpointStore", step: int, check: Callable[[], None]) -> None:
        """`check` runs just before the commit, and may raise to abandon the copy."""
        manifest, _ = local.verify(step)
        self._publish(manifest, Path(local.path(step)), files.put, check)

    def _publish(
        self,
        manifest: Manifest,
        source: Path,
        transfer: Callable[[Path, str], None],
        check: Callable[[], None] = lambda: None,
    ) -> None:
        step = manifest["step"]
        if files.stat(self.path(step, MANIFEST)):
            self.remove(step)
            files.remove(self.path(step, MANIFEST))
        files.write_json(self.path(step, _PENDING), manifest)
        for name in manifest["files"]:
            transfer(source / name, self.path(step, name))
        check()
        files.write_json(self.path(step, MANIFEST), manifest)
        self.damaged.discard(step)
        self.mark_committed()
        files.remove(self.path(step, _PENDING))

    def mark_committed(self) -> None:
        if not self._marked:
            files.write_bytes(files.join(self.root, _HAS_COMMITTED), b"yes\n")
            self._marked = True

    def _read_list(self, step: int, name: str) -> Manifest:
        path = self.path(step, name)
        try:
            manifest: Manifest = json.loads(files.read_bytes(path))
            versions.refuse_newer(manifest, path)
            well_formed = manifest["step"] == step and all(
                entry.keys() >= {"size", "crc32c"} and ".." not in file.split("/")
                for file, entry in manifest["files"].items()
            )
        except FileNotFoundError:
            raise Damaged(f"{path} is missing") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            well_formed = False
        if not well_formed:
            raise Damaged(f"{path} is not a valid manifest")
        return manifest

    def verify(self, step: int) -> tuple[Manifest, dict[str, File]]:
        """Raises Damaged, naming the file. In a bucket this costs a listing and no download."""
        manifest = self._read_list(step, MANIFEST)
        present = files.find(self.path(step))
        for name, expected in manifest["files"].items():
            path, file = self.path(step, name), present.get(name)
            if file is None:
                raise Damaged(f"{path} is missing")
            if file.size != expected["size"]:
                raise Damaged(f"{path} has {file.size} bytes instead of {expected['size']}")
            if files.checksum(file) != expected["crc32c"]:
                raise Damaged(f"{path} does not match its checksum")
        return manifest, {name: present[name] for name in manifest["files"]}

    def fetch(self, step: int, wanted: Callable[[str], bool] = lambda name: True) -> Path:
        """A verified local folder that holds at least the `wanted` files of a checkpoint."""
        try:
            _, contents = self.verify(step)
            if not files.is_remote(self.root):
                return Path(self.path(step))
            return cache.local_folder({n: file for n, file in contents.items() if wanted(n)})
        except FileNotFoundError as error:
            raise Damaged(f"{self.path(step)} was removed while it was being read") from error

    def intact_steps(self) -> Iterator[int]:
        """Newest first, naming each damaged checkpoint on the way."""
        for step, names in sorted(self._folders().items(), reverse=True):
            if MANIFEST not in names and _PENDING in names:
                continue
            try:
                self.verify(step)
            except (Damaged, FileNotFoundError) as damage:
                log.warning("Passing over checkpoint-%d: %s.", step, damage)
                self.damaged.add(step)
            else:
                yield step

    def newest(self) -> int | None:
        """None only if nothing was ever committed: old work is never silently trained over."""
        listed: list[int] | None = None
        # A running trainer may replace all the listed checkpoints while they are being verified.
        while listed != (now := self.steps()):
            listed = now
            for step in self.intact_steps():
                return step
        if self.has_committed():
            raise UserError(
                f"{self.root} had checkpoints, and all are damaged or missing. Restore one from "
                "a backup, or choose another --model_dir to start again."
            )
        return None

    def prune(self, keep: int, spare: Collection[int] = ()) -> None:
        """Keeps the newest `keep` good checkpoints (0: all of them), and those in `spare`."""
        steps = self.steps()
        kept = [step for step in steps if step not in self.damaged][-keep:]
        for step in steps:
            if keep and kept and step < kept[0] and step not in spare:
                self.remove(step)

    def remove(self, step: int) -> None:
        try:
            manifest = self._read_list(step, MANIFEST)
        except Damaged:
            # Nothing says which files are ours, so they all stay.
            return
        files.write_json(self.path(step, _PENDING), manifest)
        files.remove(self.path(step, MANIFEST))
        self._clear(step, manifest)

    def _clear(self, step: int, manifest: Manifest) -> None:
        for name in (*manifest["files"], _PENDING):
            files.remove(self.path(step, name))
        if not files.is_remote(self.root):
            disk.remove_empty_folders(self.path(step))

    def clear_unfinished(self) -> None:
        """Tidies up after a crash. Only the owner of the folder may call this."""
        for step, names in self._folders().items():
            for name in filter(disk.is_temporary, names):
                files.remove(self.path(step, name))
            if _PENDING in names and MANIFEST in names:
                self.mark_committed()
                files.remove(self.path(step, _PENDING))
            elif _PENDING in names:
                try:
                    self._clear(step, self._read_list(step, _PENDING))
                except Damaged as damage:
                    log.warning("Leaving an unfinished checkpoint in place: %s.", damage)
            elif not files.is_remote(self.root) and all(map(disk.is_temporary, names)):
                disk.remove_empty_folders(self.path(step))
