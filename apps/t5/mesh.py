"""Which devices train, and how the model and the batch are split over them."""

import dataclasses

import tensorflow as tf

from apps.t5 import config
from apps.t5.config import Config, Devices
from shared.errors import UserError
from shared.log import log
from shared.tf import runtime

# On a CPU, smaller micro-batches stay in the caches and hold prompts of more even length.
_TOKENS_PER_MICROBATCH = {"GPU": 8192, "CPU": 3072}


@dataclasses.dataclass(frozen=True)
class Mesh:
    devices: tuple[str, ...]
    shards: int  # Devices that share one copy of the model.
    dtype: tf.DType
    tokens_per_microbatch: int

    @property
    def replicas(self) -> int:
        return len(self.devices) // self.shards

    @property
    def shape(self) -> str:
        return f"model:{self.shards},batch:{self.replicas}"

    @property
    def is_on_gpus(self) -> bool:
        return self.devices[0].startswith("gpu")

    def __str__(self) -> str:
        return (
            f"{len(self.devices)} x {self.devices[0][:3].upper()} ({self.shape}), {self.dtype.name}"
        )


def name_devices(options: Devices, gpu_count: int) -> tuple[str, ...]:
    present = tuple(f"gpu:{number}" for number in range(gpu_count))
    named = tuple(
        name.lower().removeprefix("/").removeprefix("device:")
        for name in options.gpus.replace(",", " ").split()
    )
    for name in named:
        if name not in present:
            raise UserError(
                f"-gpus names {name}, but TensorFlow finds {', '.join(present) or 'no GPU'}."
            )
    if len(set(named)) < len(named):
        raise UserError("-gpus names a device twice.")
    return named or present or tuple(f"cpu:{number}" for number in range(options.num_cpu_devices))


def check_split(chosen: Config, shards: int, devices: int) -> None:
    sizes = {
        "the number of devices": devices,
        "num_heads": chosen.model.num_heads,
        "d_ff": chosen.model.d_ff,
        "the multiple that the vocabulary is padded to": 128,
    }
    for name, size in sizes.items():
        if size % shards:
            raise UserError(f"model_parallelism is {shards}, which does not divide {name}, {size}.")


def start(options: Devices, chosen: Config, precision: str) -> Mesh:
    """Call once, before any tensor is made."""
    kind, dtype = runtime.configure(precision)
    devices = name_devices(options, len(tf.config.list_physical_devices("GPU")))
    shards = options.model_parallelism
    if shards is None:
        size = config.SIZES.get(chosen.training.model_size)
        shards = min(size.model_parallelism if size else 1, len(devices))
        if size and shards < size.model_parallelism:
            log.info("model_parallelism is %d here, for want of devices.", shards)
    check_split(chosen, shards, len(devices))
    return Mesh(
        devices, shards, dtype, options.tokens_per_microbatch or _TOKENS_PER_MICROBATCH[kind]
    )
