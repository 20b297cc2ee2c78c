"""What every command does around its main function."""

import contextlib
import errno
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from absl import app
from tqdm import tqdm

from shared import devices, usage
from shared.errors import Interrupted, UserError
from shared.log import log


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A closed terminal or a full log disk must not end a run before it has saved.
        with contextlib.suppress(OSError):
            tqdm.write(self.format(record), file=sys.stderr)


def run(main: Callable[[], None], respell: Callable[[list[str]], list[str]] = list) -> NoReturn:
    """Parses the flags and calls `main`, which imports any framework itself so --help is quick.

    `respell` turns an original trainer's way of writing flags into absl's.
    """
    # `bazel run` starts in the runfiles tree. Relative paths mean where the user typed them.
    if typed_in := os.environ.pop("BUILD_WORKING_DIRECTORY", None):
        os.chdir(typed_in)
    devices.collect_garbage_seldom()
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Google's clients warn of the Python version, which is the lock's business and not the user's.
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")

    def start(arguments: list[str]) -> None:
        if arguments[1:]:
            raise UserError(f"Unexpected argument {arguments[1]!r}. Flags look like --name=value.")
        logging.getLogger().setLevel(logging.WARNING)
        main()

    try:
        if {"-h", "-help", "--help"} & set(sys.argv):
            print(usage.help_text(sys.modules["__main__"].__doc__ or ""))
        else:
            sys.argv[1:] = respell(usage.expand_flagfiles(sys.argv[1:]))
            app.run(start)
    except Interrupted as interruption:
        _die_of(interruption.signal_number)
    except KeyboardInterrupt:
        _die_of(signal.SIGINT)
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    except UserError as error:
        _fail(str(error))
    except MemoryError:
        _fail(
            "This machine is out of memory. Halve the batch size. In training, doubling "
            "--gradient_accumulation_steps then gives the same updates."
        )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail(
                f"The disk is full ({error}). Earlier checkpoints are intact: "
                "free some space and run the same command again."
            )
        if error.filename:
            _fail(f"{error.filename}: {error.strerror}.")
        raise
    sys.exit()


def _fail(message: str) -> NoReturn:
    log.error("Error: %s", message)
    sys.exit(1)


def _die_of(signal_number: int) -> NoReturn:
    """Shells and schedulers tell a preemption from a failure by how the process ended."""
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    # The first process of a container ignores signals that have no handler.
    os._exit(128 + signal_number)
