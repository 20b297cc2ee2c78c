"""Files of a pretrained model, from a folder, a bucket or the Hugging Face hub."""

import re
from pathlib import Path

from shared.errors import UserError
from shared.storage import cache, files


def is_hub_name(source: str) -> bool:
    """A path on disk wins over a hub model of the same name, and so does a file's name."""
    is_file = source.endswith((".json", ".model", ".txt")) or Path(source).exists()
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)) and not is_file


def resolve(source: str) -> str:
    """As `files.resolve`, for what may also be a hub model's name."""
    return source if is_hub_name(source) else files.resolve(source)


def fetch(source: str, name: str) -> Path:
    """A local copy of the file `name` of the model `source`."""
    if not is_hub_name(source):
        found = files.stat(files.join(files.resolve(source), name))
        if found is None:
            raise UserError(f"{source} holds no {name}.")
        return cache.local_file(found)

    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        raise UserError(
            f"{source} is no path on this machine, and the Hugging Face hub did not give {name} "
            f"for a model of that name: {str(error).strip().splitlines()[0]}"
        ) from error
