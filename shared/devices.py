"""What this machine offers, and how the processes of one run agree."""

import ctypes
import dataclasses
import gc
import os
import resource
import signal
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from shared.errors import UserError

_PR_SET_PDEATHSIG = 1


@dataclasses.dataclass(frozen=True)
class Ranks:
    """This process among those that train together. The default is a process on its own."""

    rank: int = 0
    count: int = 1
    # The element-wise maximum over all ranks. Every rank must call it, so it is also a barrier.
    maximum: Callable[[Sequence[float]], list[float]] = list

    @property
    def is_chief(self) -> bool:
        return self.rank == 0


def die_with_parent() -> None:
    """For a launcher's children. If the user's process is killed, none may keep the run folder."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def refuse_unused_gpu(advice: str, device_files: Path = Path("/dev")) -> None:
    """For a framework that found no GPU. Hours on the CPU beside an idle one are never meant."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not is_hidden and any(device_files.glob("nvidia[0-9]*")):
        raise UserError(
            f"This machine has an NVIDIA GPU, but this program cannot use it. {advice} "
            "To use the CPU on purpose, set CUDA_VISIBLE_DEVICES=-1."
        )


def cpu_has_bfloat16() -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def choose_precision(requested: str, has_bfloat16: bool) -> str:
    if requested != "auto":
        return requested
    return "bfloat16" if has_bfloat16 else "float32"


def peak_memory_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def free_port() -> int:
    """On loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def collect_garbage_seldom() -> None:
    """Frameworks, graphs and tokenizers make millions of objects that all stay alive.

    At Python's default, looking through them again and again takes seconds.
    """
    gc.set_threshold(100_000)
