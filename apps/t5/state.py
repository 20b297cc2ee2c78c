"""A model's weights and Adafactor's memory, under Mesh TensorFlow's names."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from shared.checkpoints import tensors

MODEL_FILE = "model.safetensors"
_OPTIMIZER_FILE = "optimizer.safetensors"

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class State:
    weights: Arrays = dataclasses.field(default_factory=dict)
    slots: Arrays = dataclasses.field(default_factory=dict)
    # The updates that made the slots, which sets how slowly they change.
    age: int = 0

    @classmethod
    def of(cls, variables: Mapping[str, np.ndarray], age: int) -> "State":
        slots = {name: array for name, array in variables.items() if "_slot_" in name}
        weights = {name: array for name, array in variables.items() if name not in slots}
        # Empty slots of a great age would hardly adapt.
        return cls(weights, slots, age if slots else 0)

    @classmethod
    def read(cls, folder: Path) -> "State":
        slots = safetensors.numpy.load_file(folder / _OPTIMIZER_FILE)
        age = int(slots.pop("age"))
        return cls(read_weights(folder), slots, age)

    def write(self, folder: Path) -> None:
        tensors.save(self.weights, folder / MODEL_FILE)
        tensors.save({**self.slots, "age": np.array(self.age)}, folder / _OPTIMIZER_FILE)


def read_weights(folder: Path) -> Arrays:
    return safetensors.numpy.load_file(folder / MODEL_FILE)
