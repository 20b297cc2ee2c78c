"""What must be set before the frameworks are imported, and what a launcher tells a process."""

import ctypes
import logging
import os
import sys
import warnings
from pathlib import Path

from shared import devices
from shared.log import log
from shared.storage import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def give_ranks_time_to_save() -> None:
    """After a signal, torchrun would kill them within 30 seconds, in mid-upload."""
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "600")


def use_locked_compiler() -> None:
    """Also for a rank on another machine, which ssh starts without Bazel's launcher."""
    programs = Path(sys.prefix).parent / "conda/bin"
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    os.environ.update(CC=str(programs / "gcc"), CXX=str(programs / "g++"))
    built = cache.folder(f"compiled/{programs.parents[1].name}")
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR"):
        os.environ.setdefault(name, str(built / name.lower()))


def quieten() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("DATASETS_VERBOSITY", "error")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", module="torch|transformers|accelerate|deepspeed")
    # Its own handler writes to standard output, which is for results.
    logging.getLogger("DeepSpeed").addFilter(lambda record: record.levelno >= logging.ERROR)


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the kernel, which then zeroes it again for the next."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def prepare() -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        devices.die_with_parent()
    quieten()
    use_locked_compiler()
    _keep_freed_memory()
    if int(os.environ.get("RANK", 0)):
        # The chief says the same. How a rank ends is its own news.
        log.addFilter(lambda r: r.levelno >= logging.ERROR or str(r.msg).startswith("Stopped"))
