"""Sets up TensorFlow for one process: devices, strategy, precision and compiler."""

import dataclasses
import importlib.util
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from shared import devices
from shared.devices import Ranks
from shared.errors import UserError
from shared.tf.options import DeviceOptions

# A replica's losses, and its gradients by weight.
Sums = tuple[tf.Tensor, dict[str, tf.Tensor]]


@dataclasses.dataclass(frozen=True)
class Runtime:
    strategy: tf.distribute.Strategy
    dtype: tf.DType
    # XLA needs one shape for every micro-batch. On a CPU, oneDNN is faster and takes any shape.
    xla: bool
    ranks: Ranks = Ranks()
    device_type: str = "CPU"
    # For ranks that the strategy does not know of, such as Horovod's.
    add_over_ranks: Callable[[Sums], Sums] | None = None

    @property
    def replicas(self) -> int:
        """In all processes together."""
        return self.strategy.num_replicas_in_sync * (self.ranks.count if self.add_over_ranks else 1)

    @property
    def local_replicas(self) -> range:
        """The numbers, among all replicas, of those in this process."""
        count = self.replicas // self.ranks.count
        return range(self.ranks.rank * count, (self.ranks.rank + 1) * count)

    def __str__(self) -> str:
        workers = f" on {self.ranks.count} workers" if self.ranks.count > 1 else ""
        compiler = ", XLA" if self.xla else ""
        return f"{self.replicas} x {self.device_type}{workers}, {self.dtype.name}{compiler}"


def _gpu_advice() -> str:
    if importlib.util.find_spec("nvidia"):
        return "Check the driver: TF_CPP_MIN_LOG_LEVEL=0 shows what fails."
    program = Path(sys.argv[0])
    target = f"//apps/{program.parent.name}:{program.stem}"
    return (
        f"Use the CUDA variant: tools/bazel run --config=cuda {target}, "
        "or an image built with --config=cuda."
    )


def _find_devices(on_tpu: bool, cpu_devices: int) -> tuple[str, bool]:
    """Their type, and whether they have bfloat16."""
    tf.get_logger().setLevel(logging.ERROR)
    gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    device_type = "TPU" if on_tpu else "GPU" if gpus else "CPU"
    if device_type == "CPU":
        devices.refuse_unused_gpu(_gpu_advice())
        _configure_cpu(cpu_devices)
    return device_type, _has_bfloat16(device_type, gpus)


def _compute_type(precision: str, device_type: str, has_bfloat16: bool) -> tf.DType:
    dtype = tf.as_dtype(devices.choose_precision(precision, has_bfloat16))
    if device_type == "CPU" and dtype == tf.float32:
        # Fused with its bias, a float32 product takes oneDNN up to twice as long.
        tf.config.optimizer.set_experimental_options({"remapping": False})
    return dtype


def configure(precision: str) -> tuple[str, tf.DType]:
    """Instead of `start`, where no strategy is needed. Returns GPU or CPU, and the compute type."""
    device_type, has_bfloat16 = _find_devices(on_tpu=False, cpu_devices=1)
    return device_type, _compute_type(precision, device_type, has_bfloat16)


def start(options: DeviceOptions, precision: str) -> Runtime:
    """Call once, before any tensor is made."""
    on_tpu = options.distribution_strategy == "tpu"
    device_type, has_bfloat16 = _find_devices(on_tpu, options.num_cpu_devices)
    ranks = Ranks()
    if device_type == "TPU":
        strategy = _tpu_strategy(options.tpu)
    elif options.distribution_strategy == "multi_worker_mirrored":
        strategy, ranks = _multi_worker_strategy()
    elif len(local := tf.config.list_logical_devices(device_type)) > 1:
        strategy = tf.distribute.MirroredStrategy([device.name for device in local])
    else:
        strategy = tf.distribute.get_strategy()

    # Workers on different machines must all compute alike.
    [some_lack_it] = ranks.maximum([not has_bfloat16])
    dtype = _compute_type(precision, device_type, not some_lack_it)
    if device_type == "TPU" and dtype == tf.float16:
        raise UserError("A TPU has no float16. Use --precision=bfloat16.")
    xla = device_type == "TPU" or (device_type == "GPU" if options.xla is None else options.xla)
    return Runtime(strategy, dtype, xla, ranks, device_type)


def _configure_cpu(count: int) -> None:
    # Each operation already uses all cores. Running several at once also lets the order of some
    # sums vary, which would break exact resume.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    if count > 1:
        [cpu] = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, parts)


def _has_bfloat16(device_type: str, gpus: Sequence[Any]) -> bool:
    if device_type == "GPU":
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    return device_type == "TPU" or devices.cpu_has_bfloat16()


def _tpu_strategy(address: str) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=address or "local")
        if address not in ("", "local"):
            tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ValueError, ImportError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"Cannot use the TPU {address or 'of this machine'}: {reason}") from error
    return tf.distribute.TPUStrategy(resolver)


def _multi_worker_strategy() -> tuple[tf.distribute.Strategy, Ranks]:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        tasks = [
            {"type": kind, "index": index}
            for kind in ("chief", "worker")
            for index in range(len(config["cluster"].get(kind, [])))
        ]
        rank = tasks.index({"type": config["task"]["type"], "index": int(config["task"]["index"])})
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(
            "multi_worker_mirrored needs TF_CONFIG to list this process among the workers, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)], autograph=False)
    def maximum(values: tf.Tensor) -> tf.Tensor:
        # The strategy can only add, so each replica fills in its own row.
        def share() -> tf.Tensor:
            replica = tf.distribute.get_replica_context()
            own = tf.one_hot(replica.replica_id_in_sync_group, replica.num_replicas_in_sync)
            return replica.all_reduce("SUM", own[:, None] * values)

        return tf.reduce_max(strategy.experimental_local_results(strategy.run(share))[0], axis=0)

    def agree(values: Sequence[float]) -> list[float]:
        return maximum([float(value) for value in values]).numpy().tolist()

    return strategy, Ranks(rank, len(tasks), agree)
