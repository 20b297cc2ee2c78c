"""Writes named arrays as safetensors files."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from shared.errors import UserError


@contextlib.contextmanager
def plain_os_errors() -> Iterator[None]:
    """safetensors words the operating system's error, a full disk say, instead of raising it."""
    try:
        yield
    except safetensors.SafetensorError as error:
        if number := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        raise


def save(
    arrays: Mapping[str, np.ndarray], path: Path, metadata: dict[str, str] | None = None
) -> None:
    # The loss comes before the update, so a finite loss does not vouch for these.
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise UserError(
                f"{name} is no longer finite, so it is not saved and earlier checkpoints are "
                "kept. A lower learning rate or --precision=float32 may help."
            )
    with plain_os_errors():
        # It writes an array's memory as it lies, whatever its strides say.
        in_order = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        safetensors.numpy.save_file(in_order, path, metadata)
    # It also makes the file private, which would lock out an evaluator run by someone else.
    path.chmod(path.parent.stat().st_mode & 0o666)
