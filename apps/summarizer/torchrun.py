"""Starts the ranks of --num_processes, which talk over loopback."""

import logging
import os
from collections.abc import Sequence

from apps.summarizer import environment
from shared import devices
from shared.errors import Interrupted, UserError


def on_this_machine(count: int, command: Sequence[str]) -> None:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing import SignalException, errors

    # torchrun would give each rank one thread.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(len(os.sched_getaffinity(0)) // count, 1)))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    environment.give_ranks_time_to_save()
    # The ranks explain their own failures.
    logging.disable(logging.ERROR)
    place = ["--master_addr=127.0.0.1", "--local_addr=127.0.0.1"]
    place.append(f"--master_port={devices.free_port()}")
    try:
        run.run(run.parse_args([f"--nproc_per_node={count}", *place, *command]))
    except SignalException as signalled:
        raise Interrupted(signalled.sigval) from None
    except errors.ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise UserError(f"Rank {rank} ended with status {failure.exitcode}.") from None
    finally:
        logging.disable(logging.NOTSET)
