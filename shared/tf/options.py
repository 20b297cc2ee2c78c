"""The device flags of the TensorFlow apps. Importing this does not import TensorFlow."""

import dataclasses

from shared.settings import setting


@dataclasses.dataclass(frozen=True)
class DeviceOptions:
    distribution_strategy: str = setting(
        "mirrored",
        "mirrored uses all GPUs, else the CPU. multi_worker_mirrored reads TF_CONFIG.",
        choices=("mirrored", "multi_worker_mirrored", "tpu"),
    )
    tpu: str = setting("", "The TPU's name or address. Default: this machine's.")
    xla: bool | None = setting(None, "Compile the step with XLA. Default: on GPUs and TPUs.")
    num_cpu_devices: int = setting(1, "Virtual devices, to try mirroring on a CPU.", minimum=1)
