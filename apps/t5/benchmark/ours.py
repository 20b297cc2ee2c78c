"""Our side of the benchmark: the trainer's own job, or bare matrix products."""

import itertools
import sys

from apps.t5 import examples, vocabulary
from apps.t5.benchmark import work
from apps.t5.config import Config, Devices, Model
from shared import settings
from shared.benchmark import contender
from shared.data.dataset import InFileOrder
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf import quiet


def forward_flops(model: Model, table_size: int, inputs: int, targets: int) -> int:
    """Of the matrix products on one example. Attention counts only the keys that a token sees."""
    heads = model.num_heads * model.d_kv
    feed_forward = (2 if model.version == "1.0" else 3) * model.d_ff
    dense = model.d_model * (inputs + targets) * (6 * heads + feed_forward)
    attention = heads * (2 * inputs * inputs + targets * (targets + 1) + 2 * inputs * targets)
    return 2 * (model.num_layers * (dense + attention) + targets * model.d_model * table_size)


def main(kind: str, folder: str) -> None:
    described, updates = work.read(folder)
    quiet.import_tensorflow()
    from apps.t5 import mesh, pretrained
    from apps.t5.job import FineTuning
    from shared.tf.matmul_rate import matmul_round

    config, words = Config.of(described["settings"]), vocabulary.load(folder)
    devices = mesh.start(
        settings.build(Devices, described["settings"]), config, described["precision"]
    )
    if kind == "matmul":
        contender.serve(matmul_round(devices.dtype))
        return
    dataset = InFileOrder(
        files.expand(f"{folder}/records", "records"),
        lambda record: examples.parse_record(record, words.size, config.text),
        config.values(),
        False,
    )
    job = FineTuning(
        config,
        words.size,
        dataset,
        RunOptions(),
        devices,
        lambda: pretrained.Trained.load(folder).state,
    )
    job.start(None)
    done = 0

    def run_round(steps: int) -> contender.Report:
        nonlocal done
        tokens = sum(step.tokens for step in job.train(done, steps))
        done += steps
        trained = [example for update in itertools.islice(updates, steps) for example in update]
        assert tokens == work.tokens(trained)
        flops = sum(forward_flops(config.model, words.table_size, *map(len, e)) for e in trained)
        return {"work": tokens, "flops": 3 * flops}

    contender.serve(run_round)


if __name__ == "__main__":
    main(*sys.argv[1:])
