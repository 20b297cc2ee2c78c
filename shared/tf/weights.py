"""A model's weights by name: declaring, creating, viewing, saving and loading them."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tensorflow as tf

from shared.checkpoints import tensors
from shared.errors import UserError

MODEL_FILE = "model.safetensors"

Variables = dict[str, tf.Variable]
# From a seed, makes what gives values for a shape: a Keras initializer, say.
Initializer = Callable[[int], Any]


@dataclasses.dataclass(frozen=True)
class Parameter:
    shape: tuple[int, ...]
    initializer: Initializer


Parameters = dict[str, Parameter]


def constant(value: float) -> Initializer:
    return lambda seed: lambda shape: np.full(shape, value, np.float32)


def dense_parameters(name: str, inputs: int, outputs: int, kernel: Initializer) -> Parameters:
    return {
        f"{name}/kernel": Parameter((inputs, outputs), kernel),
        f"{name}/bias": Parameter((outputs,), constant(0)),
    }


def norm_parameters(name: str, width: int) -> Parameters:
    return {
        f"{name}/gamma": Parameter((width,), constant(1)),
        f"{name}/beta": Parameter((width,), constant(0)),
    }


def shapes(parameters: Parameters) -> dict[str, tuple[int, ...]]:
    return {name: parameter.shape for name, parameter in parameters.items()}


def zeros(entries: Mapping[str, Any]) -> Variables:
    """Float32 variables, each of the `.shape` of an entry. Call it in the strategy's scope."""
    return {name: tf.Variable(tf.zeros(entry.shape)) for name, entry in entries.items()}


def taken_from(arrays: dict[str, np.ndarray], kernels: tf.DType = tf.float32) -> Variables:
    """Empties `arrays` on the way, so that the model is never in memory twice.

    A model that no longer trains needs its `kernels` only in the compute type.
    """
    return {
        name: tf.Variable(tf.cast(arrays.pop(name), kernels if "kernel" in name else tf.float32))
        for name in list(arrays)
    }


def initial_values(parameters: Parameters, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each weight follows from the seed and its own name, on any device or worker."""
    for name, parameter in parameters.items():
        own_seed = zlib.crc32(f"{seed} {name}".encode()) >> 1
        yield name, np.asarray(parameter.initializer(own_seed)(parameter.shape))


def initialize(
    variables: Variables, parameters: Parameters, seed: int, given: Mapping[str, np.ndarray]
) -> None:
    fresh = {name: parameter for name, parameter in parameters.items() if name not in given}
    loaded = ((name, given[name]) for name in parameters if name in given)
    for name, value in itertools.chain(loaded, initial_values(fresh, seed)):
        variables[name].assign(value)


class Weights:
    """What model code sees of its variables. Make one inside each compiled function.

    `weights["kernel"]` has the compute type, and `weights / "block"` is the part under a name.
    """

    def __init__(self, exact: Mapping[str, tf.Tensor], cast: Mapping[str, tf.Tensor], at: str = ""):
        self._exact, self._cast, self._at = exact, cast, at

    @classmethod
    def of(cls, variables: Mapping[str, Any], dtype: tf.DType) -> "Weights":
        # Cast here, so that a decoding loop does not do it at each token. Unused casts are pruned.
        exact = {name: tf.convert_to_tensor(variable) for name, variable in variables.items()}
        return cls(exact, {name: tf.cast(value, dtype) for name, value in exact.items()})

    def __truediv__(self, name: str) -> "Weights":
        return Weights(self._exact, self._cast, f"{self._at}{name}/")

    def __getitem__(self, name: str) -> tf.Tensor:
        return self._cast[self._at + name]

    def float32(self, name: str) -> tf.Tensor:
        return self._exact[self._at + name]


def on_host(variables: Variables) -> dict[str, np.ndarray]:
    """Copies, which later steps leave as they are."""
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def save(variables: Variables, path: Path) -> None:
    tensors.save(on_host(variables), path)


def read(path: Path) -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(path)


def load(variables: Variables, path: Path) -> None:
    with safetensors.safe_open(path, "numpy") as stored:
        if missing := variables.keys() - set(stored.keys()):
            raise UserError(f"{path} lacks the weight {min(missing)}.")
        for name, variable in variables.items():
            variable.assign(stored.get_tensor(name))


def assign(variable: tf.Variable, value: tf.Tensor) -> tf.Tensor:
    """Sets this replica's copy alone, since every replica has the same value. Returns it."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
    return value
