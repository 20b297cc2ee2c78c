"""The outer loop's Job for a TensorFlow model. An app supplies a Task, and no more."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from shared.checkpoints import tensors
from shared.data import packing
from shared.data.dataset import RecordDataset
from shared.data.feed import Feed, batched
from shared.data.packing import Capacity
from shared.errors import UserError
from shared.log import log
from shared.run import loop
from shared.run.background import Rest
from shared.run.loop import StepResult
from shared.run.options import RunOptions
from shared.run.results import Evaluation
from shared.tf import weights
from shared.tf.layers import Dropout
from shared.tf.optimizers import Optimizer
from shared.tf.runtime import Runtime
from shared.tf.step import MicroBatch, Step
from shared.tf.weights import Parameters, Variables, Weights

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

# XLA's one shape fits this many sample micro-batches. The few larger ones are split.
_CAPACITY_SAMPLES = 32
_LOSS_SCALE_FILE = "loss_scale.safetensors"


class Task(Protocol[T_contra]):
    """A model and its training, for one device."""

    parameters: Parameters
    batch_size: int  # Examples in a batch, over all devices.
    clip_norm: float  # 0: no clipping.

    def initial_weights(self) -> Mapping[str, np.ndarray]:
        """Pretrained values for some of the parameters. Asked for only when a run is new."""

    def optimizer(self, variables: Variables) -> Optimizer: ...

    def learning_rate(self, updates_done: int) -> float: ...

    def lengths(self, example: T_contra) -> Sequence[int]:
        """Of the sequences that `batch` packs into rows."""

    def least_capacity(self, examples: int) -> Capacity:
        """With rows enough for any one example."""

    def count(self, example: T_contra) -> tuple[int, int]:
        """Its real tokens, and the labels that the loss is averaged over."""

    def batch(self, examples: Sequence[T_contra], capacity: Capacity | None) -> Any:
        """Nested arrays. With a capacity, their shapes depend on nothing else."""

    def loss(self, weights: Weights, batch: Any, dropout: Dropout) -> tf.Tensor:
        """The float32 sum over the batch's labels."""


@dataclasses.dataclass(frozen=True)
class Update:
    # For each local replica, its batches, and what each one's summed loss counts for.
    batches: list[list[tuple[Any, Any]]]
    tokens: int


class TrainingJob(Generic[T]):
    def __init__(
        self, task: Task[T], dataset: RecordDataset[T], options: RunOptions, runtime: Runtime
    ) -> None:
        self._task, self._dataset, self._options, self._runtime = task, dataset, options, runtime
        with runtime.strategy.scope():
            self.variables = weights.zeros(task.parameters)
            self.optimizer = task.optimizer(self.variables)
        self.step = Step(runtime, self.variables, self.optimizer, task.loss, task.clip_norm)
        self._capacity: Capacity | None = None
        if runtime.xla:
            size = -(-task.batch_size // runtime.replicas)
            samples = list(itertools.islice(batched(dataset, size), _CAPACITY_SAMPLES))
            least = task.least_capacity(size)
            self._capacity = packing.choose_capacity(samples, task.lengths, least)

    def state(self) -> dict[str, Variables]:
        """By file."""
        slots = self.optimizer.slots
        state = {f"optimizer_{kind}.safetensors": variables for kind, variables in slots.items()}
        return {weights.MODEL_FILE: self.variables, **state}

    def start(self, checkpoint: Path | None) -> None:
        task, options = self._task, self._options
        size = task.batch_size * options.gradient_accumulation_steps
        self._feed = Feed(self._dataset, options.seed, size, self.prepare, checkpoint)
        count = sum(int(np.prod(parameter.shape)) for parameter in task.parameters.values())
        log.info("%s parameters on %s. The first step compiles.", f"{count:,}", self._runtime)
        if checkpoint is None:
            given = task.initial_weights()
            weights.initialize(self.variables, task.parameters, options.seed, given)
            return
        weights.load(self.variables, checkpoint / weights.MODEL_FILE)
        self.load_optimizer(checkpoint)

    def load_optimizer(self, checkpoint: Path) -> None:
        for name, variables in self.state().items():
            if name != weights.MODEL_FILE:
                weights.load(variables, checkpoint / name)
        # A run may change to float16 midway, and then starts with the first scale.
        if (checkpoint / _LOSS_SCALE_FILE).exists():
            weights.load(self.step.loss_scale, checkpoint / _LOSS_SCALE_FILE)

    def save(self, checkpoint: Path) -> Rest:
        self._feed.save(checkpoint)
        if self.step.loss_scale:
            weights.save(self.step.loss_scale, checkpoint / _LOSS_SCALE_FILE)
        # A CPU has no idle core to write with, and a whole copy would raise its peak memory.
        if self._runtime.device_type == "CPU":
            for name, variables in self.state().items():
                weights.save(variables, checkpoint / name)
            return None
        copies = {name: weights.on_host(variables) for name, variables in self.state().items()}

        def write() -> None:
            for name in list(copies):
                tensors.save(copies.pop(name), checkpoint / name)

        return write

    def share(self, tokens: int, labels: int) -> Any:
        """What turns an update's summed loss into its mean. A vector of sums needs a vector."""
        return 1 / labels

    def result(self, number: int, losses: np.ndarray) -> tuple[float, dict[str, float]]:
        """An update's loss and any further metrics, from those means."""
        return float(losses), {}

    def prepare(self, examples: list[T]) -> Update:
        """Deals an update's examples to replicas. The loss is the mean over all their labels."""
        task, replicas = self._task, self._runtime.replicas
        tokens, labels = map(sum, zip(*map(task.count, examples), strict=True))
        share = np.asarray(self.share(tokens, labels), np.float32)
        per_replica = [
            [
                (task.batch(part, self._capacity), share)
                for batch in batched(examples, task.batch_size)
                if (own := batch[replica::replicas])
                for part in packing.split_to_fit(own, task.lengths, self._capacity)
            ]
            for replica in self._runtime.local_replicas
        ]
        # Replicas run in lockstep, so one with less to do gets fillers that count for nothing.
        rounds = max(1, *map(len, per_replica))
        for batches in per_replica:
            batches += [
                (task.batch(examples[:1], self._capacity), np.zeros_like(share))
                for _ in range(rounds - len(batches))
            ]
        return Update(per_replica, tokens)

    def rounds(self, update: Update, number: int) -> list[list[MicroBatch]]:
        """Adds the random seeds, which follow from the run's seed, the step and the replica."""

        def seed(*place: int) -> np.ndarray:
            entropy = np.random.SeedSequence([self._options.seed, number, *place])
            return (entropy.generate_state(2) >> 2).astype(np.int32)

        return [
            [
                MicroBatch(batch, share, seed(index, replica))
                for replica, (batch, share) in zip(self._runtime.local_replicas, parts, strict=True)
            ]
            for index, parts in enumerate(zip(*update.batches, strict=True))
        ]

    def train(self, done: int, count: int) -> list[StepResult]:
        started = []
        try:
            for number in range(done + 1, done + count + 1):
                update, rate = self._feed.take(), self._task.learning_rate(number - 1)
                loss = self.step(self.rounds(update, number), rate, number)
                started.append((loss, rate, update.tokens, self._feed.waited))
            finished = []
            for number, (losses, rate, tokens, waited) in enumerate(started, done + 1):
                mean, metrics = self.result(number, losses.numpy())
                finished.append(StepResult(mean, rate, tokens, metrics, waited))
            return finished
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                "The device is out of memory. Halve the batch size and double "
                "--gradient_accumulation_steps: the updates stay the same."
            ) from error


# `loop.train`, with TensorFlow's profiler for --profile.
train = functools.partial(loop.train, tracer=tf.profiler.experimental.Profile)


def follow(
    options: RunOptions,
    parameters: Parameters,
    evaluation: Callable[[Variables], Callable[[], Evaluation]],
) -> None:
    """--mode=eval. `evaluation` makes what scores the variables that it is given."""
    variables, name = weights.zeros(parameters), weights.MODEL_FILE
    loop.follow(
        options,
        lambda folder: weights.load(variables, folder / name),
        evaluation(variables),
        only=name,
    )
