"""Our side of the benchmark: the commands' own code, or bare matrix products."""

from pathlib import Path
from typing import Any

import numpy as np

from apps.t5 import data, examples, hugging_face, vocabulary
from apps.t5.config import Config, Decoding, Devices, Model
from apps.t5.examples import Example
from apps.t5.state import State
from shared import settings
from shared.benchmark import contender, our_side
from shared.benchmark.contender import Report, Round, Work
from shared.data.dataset import InFileOrder
from shared.data.sources import Source
from shared.run.options import RunOptions
from shared.storage import files


def forward_flops(model: Model, table_size: int, inputs: int, targets: int) -> int:
    """Of the matrix products on one example. Attention counts only the keys that a token sees."""
    heads = model.num_heads * model.d_kv
    feed_forward = (2 if model.version == "1.0" else 3) * model.d_ff
    dense = model.d_model * (inputs + targets) * (6 * heads + feed_forward)
    attention = heads * (2 * inputs * inputs + targets * (targets + 1) + 2 * inputs * targets)
    return 2 * (model.num_layers * (dense + attention) + targets * model.d_model * table_size)


def _state(work: Work, config: Config) -> State:
    paths = hugging_face.weight_files(str(work.folder))
    return State(hugging_face.read_weights(paths, config.model))


def _train(work: Work, config: Config, devices: Any) -> Round:
    from apps.t5.job import FineTuning

    words = vocabulary.load(str(work.folder))
    dataset = InFileOrder(
        files.expand(str(work.folder / "records"), "records"),
        lambda record: examples.parse_record(record, words.size, config.text),
        config.values(),
        False,
    )
    job = FineTuning(
        config, words.size, dataset, RunOptions(), devices, lambda: _state(work, config)
    )
    flops = (
        3 * sum(forward_flops(config.model, words.table_size, *map(len, e)) for e in row)
        for row in work["rows"]
    )
    return our_side.training(work, job, flops)


def _evaluate(work: Work, config: Config, devices: Any) -> Round:
    from apps.t5 import evaluation
    from apps.t5.inference import Reader

    words = vocabulary.load(str(work.folder))
    reader = Reader(config.model, _state(work, config).weights, devices.dtype)
    take = work.turns(Example(np.array(a), np.array(b)) for [(a, b)] in work["rows"])

    def run_round(steps: int) -> Report:
        scores = evaluation.evaluate(reader, config, words, take(steps), "")
        return {"work": scores.examples, "outcome": scores.loss}

    return run_round


def _predict(work: Work, config: Config, devices: Any) -> Round:
    from apps.t5.chat import Responder
    from apps.t5.pretrained import Trained

    words = vocabulary.load(str(work.folder))
    respond = Responder(Trained(config, words, _state(work, config)), Decoding(), devices.dtype)
    take = work.turns(np.array(inputs) for [(inputs, _)] in work["rows"])

    def run_round(steps: int) -> Report:
        replies = respond.to_ids(take(steps))
        return {"work": len(replies), "outcome": sum(map(len, replies))}

    return run_round


def _preprocess(work: Work, config: Config) -> Round:
    def write(folder: Path) -> int:
        source = Source.of(",".join(work["input"]), "train_data", "train")
        words = vocabulary.load(str(work.folder))
        return data.write_records(source, config, words, False, folder, "train")["counts"]["tokens"]

    return contender.preprocessing(work, write)


def _start_mesh(work: Work, config: Config) -> Any:
    from apps.t5 import mesh

    return mesh.start(settings.build(Devices, work["settings"]), config, work["precision"])


if __name__ == "__main__":
    our_side.serve(
        Config.of,
        train=_train,
        evaluate=_evaluate,
        predict=_predict,
        preprocess=_preprocess,
        start_device=_start_mesh,
    )
