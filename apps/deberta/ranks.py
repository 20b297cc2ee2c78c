"""Joins the Horovod ranks that horovodrun started."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from shared.devices import Ranks
from shared.errors import UserError
from shared.tf.runtime import Runtime, Sums


def join(gpus: Sequence[Any]) -> None:
    """Call before TensorFlow starts its devices. A rank gets one GPU, or a share of the cores."""
    # The others wait, for as long as it takes, while the chief evaluates or uploads.
    os.environ.setdefault("HOROVOD_STALL_CHECK_DISABLE", "1")
    # A rank may have downloaded or tokenized for minutes. By default the others wait 30 s for it.
    os.environ.setdefault("HOROVOD_GLOO_TIMEOUT_SECONDS", "1800")
    # The ranks poll each other this often, in ms. At the default of 1, that takes much of a core.
    os.environ.setdefault("HOROVOD_CYCLE_TIME", "10")
    import horovod.tensorflow as hvd

    hvd.init()
    if gpus:
        if hvd.local_size() > len(gpus):
            raise UserError(f"More ranks were started than this machine's {len(gpus)} GPUs.")
        tf.config.set_visible_devices(gpus[hvd.local_rank()], "GPU")
    else:
        cores = len(os.sched_getaffinity(0)) // hvd.local_size()
        tf.config.threading.set_intra_op_parallelism_threads(max(cores, 1))


def _as_one(tensors: Sequence[Any], exchange: Callable[[tf.Tensor], tf.Tensor]) -> list[tf.Tensor]:
    flat = exchange(tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0))
    parts = tf.split(flat, [tensor.shape.num_elements() for tensor in tensors])
    return [tf.reshape(part, tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def spanning_ranks(runtime: Runtime, fp16_compression: bool) -> Runtime:
    import horovod.tensorflow as hvd

    compression = hvd.Compression.fp16 if fp16_compression else hvd.Compression.none

    def add(sums: Sums) -> Sums:
        losses, gradients = sums
        added = _as_one(
            list(gradients.values()),
            lambda flat: hvd.allreduce(flat, op=hvd.Sum, compression=compression, name="gradients"),
        )
        # The few metrics go on their own, so that they are never compressed.
        losses = hvd.allreduce(losses, op=hvd.Sum, name="metrics")
        return losses, dict(zip(gradients, added, strict=True))

    def maximum(values: Sequence[float]) -> list[float]:
        own = tf.constant([[float(value) for value in values]], tf.float64)
        return hvd.allgather(own, name="agreement").numpy().max(0).tolist()

    ranks = Ranks(hvd.rank(), hvd.size(), maximum)
    return dataclasses.replace(runtime, ranks=ranks, add_over_ranks=add)


def broadcast(variables: Sequence[tf.Variable]) -> None:
    import horovod.tensorflow as hvd

    values = _as_one(variables, lambda flat: hvd.broadcast(flat, 0, name="start"))
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def is_lost(error: tf.errors.OpError) -> bool:
    """Whether `error` says that another rank has gone."""
    return any(word in error.message.lower() for word in ("horovod", "gloo"))
