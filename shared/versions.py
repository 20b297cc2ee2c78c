"""The format version of what users store: run.json, manifests and prepared data."""

from collections.abc import Mapping
from typing import Any

from shared.errors import UserError

FORMAT_VERSION = 1


def stamped(content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **content}


def refuse_newer(content: Mapping[str, Any], path: str) -> None:
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this Trainyard knows "
            f"versions up to {FORMAT_VERSION}. Use a newer Trainyard."
        )
