"""What the processes of a run tell each other, apart from gradients. It goes over Gloo."""

import contextlib
import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from shared.devices import Ranks
from shared.errors import UserError
from shared.storage import files

# The others wait while the chief uploads.
_PATIENCE = datetime.timedelta(hours=12)
_CHUNK_BYTES = 64 << 20


@contextlib.contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError("Another process of this run has ended: see its log.") from error


class Group:
    """Every rank calls the same methods in the same order."""

    def __init__(self) -> None:
        self.ranks = Ranks()
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            self._gloo = distributed.new_group(backend="gloo", timeout=_PATIENCE)
            self.ranks = Ranks(distributed.get_rank(), distributed.get_world_size(), self._maximum)

    def _reduce(self, values: Sequence[float], operation: Any) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64)
        if self.ranks.count > 1:
            with _together():
                distributed.all_reduce(tensor, operation, self._gloo)
        return tensor.tolist()

    def _maximum(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, distributed.ReduceOp.MAX)

    def sum(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, distributed.ReduceOp.SUM)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        values = [value] * self.ranks.count
        if self.ranks.count > 1:
            with _together():
                distributed.all_gather_object(values, value, self._gloo)
        return values

    def collect_files(self, folder: Path) -> None:
        """Copies the files in the others' `folder` to the chief's. They need share no disk."""
        listings = self.gather({name: f.size for name, f in files.find(str(folder)).items()})
        for rank, listing in list(enumerate(listings))[1:]:
            if self.ranks.rank in (0, rank):
                for name, size in listing.items():
                    with _together():
                        self._transfer(folder / name, size, rank)

    def _transfer(self, path: Path, size: int, sender: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if self.ranks.is_chief else "rb") as stream:
            for start in range(0, size, _CHUNK_BYTES):
                chunk = torch.empty(min(_CHUNK_BYTES, size - start), dtype=torch.uint8)
                if self.ranks.is_chief:
                    distributed.recv(chunk, sender, self._gloo)
                    stream.write(chunk.numpy().data)
                else:
                    stream.readinto(chunk.numpy().data)  # type: ignore[attr-defined]
                    distributed.send(chunk, 0, self._gloo)


def leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
