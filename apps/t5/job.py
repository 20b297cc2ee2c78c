"""The outer loop's Job: feeds the engine, and saves and restores it."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import tensorflow as tf

from apps.t5 import batching, examples
from apps.t5.batching import Batch
from apps.t5.config import Config
from apps.t5.engine import Engine
from apps.t5.examples import Example
from apps.t5.mesh import Mesh
from apps.t5.state import Arrays, State
from shared.data.dataset import Position, RecordDataset
from shared.data.feed import Feed, batched
from shared.errors import UserError
from shared.log import log
from shared.run.background import Rest
from shared.run.loop import StepResult
from shared.run.options import RunOptions

Draws = tuple[Example, Position]


@dataclasses.dataclass(frozen=True)
class _Update:
    passes: list[list[Batch]]
    inputs: int
    labels: int


class FineTuning:
    def __init__(
        self,
        config: Config,
        vocab_size: int,
        dataset: RecordDataset[Example],
        options: RunOptions,
        mesh: Mesh,
        initial: Callable[[], State],
    ) -> None:
        self._config, self._vocab_size, self._dataset = config, vocab_size, dataset
        self._options, self._mesh, self._initial = options, mesh, initial
        self._rows = config.training.batch_size * options.gradient_accumulation_steps

    def start(self, checkpoint: Path | None) -> None:
        seed = self._options.seed
        self._feed = Feed(self._dataset, seed, self._draws, self._prepare, checkpoint)
        self._engine = engine = Engine(self._config, self._vocab_size, self._mesh, seed, self._rows)
        count = sum(math.prod(engine.shapes[name]) for name in engine.weight_names)
        log.info("%s parameters on %s.", f"{count:,}", self._mesh)
        state = State.read(checkpoint) if checkpoint else self._initial()
        if state.slots and (
            missing := engine.shapes.keys() - state.weights.keys() - state.slots.keys()
        ):
            log.warning("The optimizer starts anew, because %s is missing.", min(missing))
            state = State(state.weights)
        engine.load(state.weights | state.slots)
        self._age = state.age

    def _draws(self, stream: Iterator[Draws]) -> Iterator[list[Draws]]:
        rows = examples.packed(stream, self._config.text, lambda draw: draw[0])
        return ([draw for row in update for draw in row] for update in batched(rows, self._rows))

    def _prepare(self, drawn: list[Example]) -> _Update:
        rows = list(examples.packed(drawn, self._config.text, lambda example: example))
        passes = batching.microbatches(rows, self._mesh.replicas, self._mesh.tokens_per_microbatch)
        return _Update(
            passes, sum(len(e.inputs) for e in drawn), sum(len(e.targets) for e in drawn)
        )

    def train(self, done: int, count: int) -> list[StepResult]:
        results, rate = [], self._config.training.learning_rate
        for number in range(done + 1, done + count + 1):
            update = self._feed.take()
            try:
                entropy, original = self._engine.update(update.passes, number, self._age)
            except tf.errors.ResourceExhaustedError as error:
                raise UserError(
                    "The device is out of memory. Lower --tokens_per_microbatch or raise "
                    "--model_parallelism: the updates keep their examples."
                ) from error
            self._age += 1
            tokens, extra = update.inputs + update.labels, {"original_loss": original}
            loss = entropy / update.labels
            results.append(StepResult(loss, rate, tokens, extra, self._feed.waited))
        return results

    def weights(self) -> Arrays:
        return self._engine.read(self._engine.weight_names)

    def save(self, checkpoint: Path) -> Rest:
        self._feed.save(checkpoint)
        state = State.of(self._engine.read(list(self._engine.shapes)), self._age)
        if self._mesh.is_on_gpus:
            return lambda: state.write(checkpoint)
        # A CPU has no idle core to write with.
        state.write(checkpoint)
        return None
