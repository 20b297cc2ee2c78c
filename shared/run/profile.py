"""--profile: traces the second block of steps into the run folder's summaries/."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from shared.log import log
from shared.run.options import RunOptions
from shared.run.run import Run
from shared.storage import files

# A framework's profiler, which writes into the local folder that it is given.
Tracer = Callable[[str], contextlib.AbstractContextManager[object]]


def is_due(run: Run, block: int) -> bool:
    """`block` counts from 1. The first one compiles."""
    return run.options.profile and run.ranks.is_chief and block == 2


@contextlib.contextmanager
def traced(tracer: Tracer, options: RunOptions) -> Iterator[None]:
    summaries = files.join(options.model_dir, "summaries")
    # By way of a local folder, because a framework's own gs:// client must never see a path.
    with tempfile.TemporaryDirectory() as scratch:
        with tracer(scratch):
            yield
        for name, file in files.find(scratch).items():
            files.put(Path(file.path), files.join(summaries, name))
            log.info("Wrote the trace %s.", files.join(summaries, name))
