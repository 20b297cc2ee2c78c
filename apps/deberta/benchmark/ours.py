"""Our side of the benchmark: the commands' own code, or bare matrix products."""

import collections
import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from apps.deberta import data, tokenizer
from apps.deberta.batching import Masking
from apps.deberta.config import GENERATOR, RECORDS, Config
from apps.deberta.rows import Packing, Row
from shared.benchmark import contender, our_side
from shared.benchmark.contender import Report, Round, Work
from shared.data import prepared
from shared.data.dataset import Position, RecordDataset
from shared.data.rows import RowCheck
from shared.data.sources import Source
from shared.run.options import RunOptions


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


def _rows(work: Work) -> list[Row]:
    return [Row(np.array(ids), np.array(types), tuple(draw)) for ids, types, draw in work["rows"]]


def _words(work: Work) -> tokenizer.Tokenizer:
    return tokenizer.load(str(work.folder))


def _arrays(work: Work, config: Config) -> Any:
    from apps.deberta import origin

    source = work.folder if config.model.electra_objective else work.folder / GENERATOR
    return origin.of_weights(str(source)).weights(config.model)


def _train(work: Work, config: Config, device: Any) -> Round:
    from apps.deberta.job import PretrainingJob
    from apps.deberta.task import PretrainingTask

    options, rows = RunOptions(), _rows(work)
    task = PretrainingTask(config, options.train_steps, initial=lambda: _arrays(work, config))
    job = PretrainingJob(task, _Listed(rows), options, device)
    masking = Masking(config)
    flops = (3 * forward_flops(config, len(row.ids), masking.count(row)) for row in rows)
    return our_side.training(work, job, flops)


def _evaluate(work: Work, config: Config, device: Any) -> Round:
    from apps.deberta.evaluation import Evaluator
    from shared.tf import weights

    variables = weights.taken_from(_arrays(work, config))
    evaluate = Evaluator(config, _words(work), variables, device.dtype)
    take = work.turns(_rows(work))

    def run_round(steps: int) -> Report:
        rows = take(steps)
        return {"work": sum(len(row.ids) for row in rows), "outcome": evaluate(rows, "").loss}

    return run_round


def _predict(work: Work, config: Config, device: Any) -> Round:
    from apps.deberta.inspection import Inspector
    from shared.data.feed import batched
    from shared.tf.weights import Weights

    inspect = Inspector(config, _words(work), Weights.of(_arrays(work, config), device.dtype), 5)
    take = work.turns(text for text, _ in work["lines"])

    def run_round(steps: int) -> Report:
        lines = [inspect.encode(text) for text in take(steps)]
        answers = [answer for batch in batched(lines, 32) for answer in inspect(batch)]
        best = statistics.fmean(answer["masks"][0][0]["probability"] for answer in answers)
        return {"work": sum(len(line.ids) for line in lines), "outcome": best}

    return run_round


def _preprocess(work: Work, config: Config) -> Round:
    def write(folder: Path) -> int:
        source = Source.of(",".join(work["input"]), "train_data", RECORDS)
        rules, tally = Packing(config.text.max_seq_length), collections.Counter[str]()
        records = data.records(source, _words(work), rules, RowCheck(False), tally)
        prepared.write_shards(records, folder, RECORDS)
        return tally["tokens"]

    return contender.preprocessing(work, write)


if __name__ == "__main__":
    our_side.serve(
        Config.of, train=_train, evaluate=_evaluate, predict=_predict, preprocess=_preprocess
    )
