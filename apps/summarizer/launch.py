"""Runs torchrun or DeepSpeed's launcher in the app's environment. `trainer` is the entry point.

launch torchrun --nnodes=2 --node_rank=0 --master_addr=HOST --nproc_per_node=8 trainer FLAGS
launch deepspeed --hostfile=FILE trainer --deepspeed=zero3 FLAGS
"""

import os
import sys
from pathlib import Path

from apps.summarizer import environment

_LAUNCHERS = {"torchrun": "torch.distributed.run", "deepspeed": "deepspeed.launcher.runner"}


def main(arguments: list[str]) -> None:
    if arguments in ([], ["--help"]):
        print(__doc__)
        return
    launcher, *rest = arguments
    if launcher not in _LAUNCHERS or not {"trainer", "--help"} & set(rest):
        sys.exit(f"Error: name a launcher, and then the word trainer.\n\n{__doc__}")
    if "trainer" in rest:
        rest[rest.index("trainer")] = str(Path(__file__).with_name("trainer.py"))
    os.chdir(os.environ.pop("BUILD_WORKING_DIRECTORY", "."))
    environment.give_ranks_time_to_save()
    os.execv(sys.executable, [sys.executable, "-m", _LAUNCHERS[launcher], *rest])


if __name__ == "__main__":
    main(sys.argv[1:])
