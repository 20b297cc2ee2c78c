"""What the GPU and TPU path of a TensorFlow app must be like, as far as a CPU can show."""

import dataclasses
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from shared.tf.step import Step

_BLOCK = 6


class Cycle(list):
    """Stands in for a dataset."""

    def start(self):
        return None

    def shuffled(self, seed, position):
        return ((example, None) for example in itertools.cycle(self))


def check(job):
    """One XLA program takes all micro-batches, and the host reads nothing until a block's end."""
    events, shapes = [], set()
    update, read, function = Step.__call__, ops._EagerTensorBase._numpy, job.step._on_replica

    def watched_update(step, rounds, *others):
        events.append("update")
        shapes.update(tuple(map(np.shape, tf.nest.flatten(parts))) for parts in rounds)
        return update(step, rounds, *others)

    def watched_read(tensor):
        events.append("read")
        return read(tensor)

    job.start(None)
    job.train(0, 1)
    with (
        mock.patch.object(Step, "__call__", watched_update),
        mock.patch.object(ops._EagerTensorBase, "_numpy", watched_read),
    ):
        job.train(1, _BLOCK)
    assert events[: _BLOCK + 1] == ["update"] * _BLOCK + ["read"]
    programs = function._list_all_concrete_functions()
    assert len(shapes) == 1
    assert [program.function_def.attr["_XlaMustCompile"].b for program in programs] == [True]
    _check_late_writing(job, 1 + _BLOCK)


def _check_late_writing(job, done):
    """Files that are written after the next update still hold the state from before it."""
    with tempfile.TemporaryDirectory() as at_once, tempfile.TemporaryDirectory() as late:
        with mock.patch.object(job._feed, "save"):
            assert job.save(Path(at_once)) is None
            on_gpu = dataclasses.replace(job._runtime, device_type="GPU")
            with mock.patch.object(job, "_runtime", on_gpu):
                rest = job.save(Path(late))
        job.train(done, 1)
        rest()
        first, second = (
            {f.name: f.read_bytes() for f in Path(d).iterdir()} for d in (at_once, late)
        )
        assert first == second and "model.safetensors" in first
