"""The first import of TensorFlow, which every command makes through here."""

import importlib
import os


def import_tensorflow() -> None:
    """Set TF_CPP_MIN_LOG_LEVEL=0 to see TensorFlow's own log."""
    # Off by default on some processors that gain from it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    stderr = os.dup(2)
    try:
        # Its libraries print as they load, before they read the log level.
        if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        tensorflow = importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    # It wraps every call that builds a graph, only to shorten tracebacks.
    tensorflow.debugging.disable_traceback_filtering()
