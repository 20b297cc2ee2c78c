"""Our side of the benchmark: the trainer's own job, or bare matrix products."""

import itertools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from apps.deberta.batching import Masking
from apps.deberta.config import GENERATOR, Config
from apps.deberta.rows import Row
from shared.benchmark import contender
from shared.data.dataset import Position, RecordDataset
from shared.run.options import RunOptions
from shared.tf import quiet
from shared.tf.options import DeviceOptions


class _Listed(RecordDataset[Row]):
    def __init__(self, rows: list[Row]) -> None:
        super().__init__([], lambda record: rows[0], None, False)
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def shuffled(self, seed: int, position: Position) -> Iterator[tuple[Row, Position]]:
        return ((row, position) for row in itertools.cycle(self._rows))


def forward_flops(config: Config, tokens: int, predictions: int) -> int:
    """Of one row's matrix products. A relative score counts once for each pair of tokens."""
    products = 0
    for role in config.model.roles:
        model = config.model.sized_for(role)
        width, pairs = model.hidden_size, 2 + 2 * model.relative_attention
        block = width * (4 * width + 2 * model.intermediate_size + pairs * tokens)
        products += tokens * (model.num_hidden_layers * block + model.conv_kernel_size * width**2)
        head = predictions * model.embedding_size * (width + model.vocab_size)
        products += head if role == GENERATOR else tokens * width**2
    return 2 * products


def _training(work: dict[str, Any], device: Any) -> Callable[[int], contender.Report]:
    from apps.deberta.job import PretrainingJob
    from apps.deberta.task import PretrainingTask

    config, options = Config.of(work["settings"]), RunOptions()
    rows = [Row(np.array(ids), np.array(types), tuple(draw)) for ids, types, draw in work["rows"]]
    task = PretrainingTask(config, options.train_steps)
    job = PretrainingJob(task, _Listed(rows), options, device)
    job.start(None)
    masking, done = Masking(config), 0
    flops = iter([3 * forward_flops(config, len(row.ids), masking.count(row)) for row in rows])

    def run_round(steps: int) -> contender.Report:
        nonlocal done
        tokens = sum(step.tokens for step in job.train(done, steps))
        done += steps
        return {"work": tokens, "flops": sum(itertools.islice(flops, steps * task.batch_size))}

    return run_round


def main(kind: str, path: Path) -> None:
    work = json.loads(path.read_text())
    quiet.import_tensorflow()
    from shared.tf import runtime
    from shared.tf.matmul_rate import matmul_round

    device = runtime.start(DeviceOptions(), work["precision"])
    contender.serve(matmul_round(device.dtype) if kind == "matmul" else _training(work, device))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
