"""The original's command line, in terms of the common flags."""

import dataclasses
import glob
import posixpath
import re
from collections.abc import Sequence

from shared import settings
from shared.errors import UserError
from shared.settings import Values, setting
from shared.storage import files

_DEFAULT_DIR = "conversation-t5"


@dataclasses.dataclass(frozen=True)
class Original:
    dir: str = setting("", "A bucket's name or a local root. The run is DIR/models/SIZE.")
    storemode: str = setting("gs", "What kind of place -dir is.", choices=("gs", "local"))
    train: str = setting("", "A file, a prefix, or a folder's train* files. In -dir's bucket.")
    val: str = setting("", "Like -train, with val* files.")
    max_checkpoints: int | None = setting(None, "As --keep_checkpoints.", minimum=1)


def join_gpus(arguments: Sequence[str]) -> list[str]:
    """absl takes one value per flag, and `-gpus gpu:0 gpu:1` has several."""
    joined: list[str] = []
    for argument in arguments:
        if joined and re.match(r"--?gpus(=|$)", joined[-1]) and not argument.startswith("-"):
            joined[-1] += ("," if "=" in joined[-1] else "=") + argument
        else:
            joined.append(argument)
    return joined


def translate(typed: Values) -> Values:
    given = settings.build(Original, typed)
    root = _root(given, "storemode" in typed)
    bucket = root if files.is_remote(root) else ""
    size = typed.get("model_size", "small")
    meant = {
        ("dir", "model_dir"): root and files.join(root, "models", size),
        ("train", "train_data"): given.train and _locate(given.train, bucket, "train"),
        ("val", "eval_data"): given.val and _locate(given.val, bucket, "val"),
        ("max_checkpoints", "keep_checkpoints"): given.max_checkpoints,
    }
    values = {name: value for name, value in typed.items() if name not in settings.names(Original)}
    for (theirs, ours), value in meant.items():
        # --model_dir outranks DIR/models/SIZE, since -dir also says where the data is.
        if value and ours in typed and theirs != "dir":
            raise UserError(f"-{theirs} and --{ours} mean the same. Give one of them.")
        if value:
            values.setdefault(ours, value)
    return values


def _root(given: Original, has_mode: bool) -> str:
    if not given.dir:
        if has_mode and given.storemode == "gs":
            raise UserError("-storemode gs needs -dir: the name of your bucket.")
        return files.resolve(_DEFAULT_DIR) if has_mode else ""
    root = files.resolve(given.dir)
    is_path = given.dir.startswith(("/", ".", "~"))
    if files.is_remote(root) or given.storemode == "local" or (is_path and not has_mode):
        return root
    if is_path:
        raise UserError(f"-dir {given.dir} is no bucket's name. Pass -storemode local.")
    return files.resolve(f"gs://{given.dir}")


def _locate(place: str, bucket: str, split: str) -> str:
    if bucket and not re.match(r"[/.~]|\w+://", place):
        place = files.join(bucket, place)
    path = files.resolve(place)
    if files.stat(path) or glob.has_magic(path) or "," in path:
        return path
    if names := files.find(path):
        if any(name.startswith(split) and "/" not in name for name in names):
            return files.join(path, f"{split}*")
        if any(name.startswith(("train", "val")) for name in names):
            raise UserError(f"-{split}: no file in {path} has a name that begins with {split}.")
        return path
    if files.find(*posixpath.split(path)):
        return f"{path}*"
    raise UserError(f"-{split}: no file matches {path}.")
