"""Joins the Horovod ranks that horovodrun started."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from shared.devices import Ranks
from shared.errors import UserError
from shared.tf.runtime import Runtime, Sums


def join(gpus: Sequence[Any]) -> None:
    """Call before TensorFlow starts its devices. A rank gets one GPU, or a share of the cores."""
    # The others wait, for as long as it takes, while the chief evaluates or uploads.
    os.environ.setdefault("HOROVOD_STALL_CHECK_DISABLE", "1")
    import horovod.tensorflow as hvd

    hvd.init()
    if gpus:
        if hvd.local_size() > len(gpus):
            raise UserError(f"More ranks were started than this machine's {len(gpus)} GPUs.")
        tf.config.set_visible_devices(gpus[hvd.local_rank()], "GPU")
    else:
        cores = len(os.sched_getaffinity(0)) // hvd.local_size()
        tf.config.threading.set_intra_op_parallelism_threads(max(cores, 1))


def spanning_ranks(runtime: Runtime, fp16_compression: bool) -> Runtime:
    import horovod.tensorflow as hvd

    compression = hvd.Compression.fp16 if fp16_compression else hvd.Compression.none

    def add(sums: Sums) -> Sums:
        losses, gradients = sums
        flat = tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients.values()], 0)
        flat = hvd.allreduce(flat, op=hvd.Sum, compression=compression, name="gradients")
        parts = tf.split(flat, [gradient.shape.num_elements() for gradient in gradients.values()])
        # The few metrics go on their own, so that they are never compressed.
        return hvd.allreduce(losses, op=hvd.Sum, name="metrics"), {
            name: tf.reshape(part, gradients[name].shape)
            for name, part in zip(gradients, parts, strict=True)
        }

    def maximum(values: Sequence[float]) -> list[float]:
        own = tf.constant([[float(value) for value in values]], tf.float64)
        return hvd.allgather(own, name="agreement").numpy().max(0).tolist()

    ranks = Ranks(hvd.rank(), hvd.size(), maximum)
    return dataclasses.replace(runtime, ranks=ranks, add_over_ranks=add)


def broadcast(variables: Iterable[tf.Variable]) -> None:
    import horovod.tensorflow as hvd

    # One at a time, since Horovod's own helper compiles a graph of them all.
    for number, variable in enumerate(variables):
        variable.assign(hvd.broadcast(variable, 0, name=f"start_{number}"))


def is_lost(error: tf.errors.OpError) -> bool:
    """Whether `error` says that another rank has gone."""
    return any(word in error.message.lower() for word in ("horovod", "gloo"))
