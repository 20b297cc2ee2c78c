"""Whether pretrained weights fit the model that is to start from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shared.errors import UserError


def check_settings(model: Any, needed: Mapping[str, Any], source: str) -> None:
    for name, value in needed.items():
        if getattr(model, name) != value:
            raise UserError(
                f"{name} is {getattr(model, name)!r}, but starting from {source} needs {value!r}."
            )


def weights(
    stored: Mapping[str, np.ndarray],
    shapes: Mapping[str, tuple[int, ...]],
    source: str,
    *,
    may_lack: bool = False,
) -> dict[str, np.ndarray]:
    """Those of `stored` that the model has, in float32."""
    for name, shape in shapes.items():
        if name not in stored and not may_lack:
            raise UserError(f"{source} lacks the weight {name}.")
        if name in stored and stored[name].shape != shape:
            raise UserError(
                f"{source}: {name} has shape {stored[name].shape}, but this model and vocabulary "
                f"need {shape}."
            )
    return {name: stored[name].astype(np.float32, copy=False) for name in shapes if name in stored}
