"""The first import of TensorFlow, which every command makes through here."""

import contextlib
import importlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Set TF_CPP_MIN_LOG_LEVEL=0 to see TensorFlow's own log."""
    stderr = os.dup(2)
    try:
        if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def import_tensorflow() -> None:
    # Off by default on some processors that gain from it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Its libraries print as they load, before they read the log level.
    with silenced():
        tensorflow = importlib.import_module("tensorflow")
    # It wraps every call that builds a graph, only to shorten tracebacks.
    tensorflow.debugging.disable_traceback_filtering()
