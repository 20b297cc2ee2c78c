"""Times fine-tuning beside stock t5.models.MtfModel and transformers' T5, on the same updates.

benchmark --train_data=train.tsv --turn_separator=" | " --batch_size=4
"""

import itertools
import json
import tempfile
from pathlib import Path

from apps.t5 import config, data, examples, hugging_face, plan
from apps.t5.config import Config
from shared import cli, devices, settings
from shared.benchmark import rounds
from shared.data import prepared
from shared.data.sources import Source
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf import quiet

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "batch_size": 4,
    "steps": 1,
    "warmup_steps": 1,
}


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    turns, run = settings.build(rounds.RoundOptions, values), settings.build(RunOptions, values)
    source, initial = Source.of(run.train_data, "train_data", "train"), plan.open_initial(values)
    assert initial
    chosen, words = Config.of(plan.derive(values, initial, source) | values), initial.words("")
    dataset = data.load(source, "train", chosen, words, False).examples
    drawn = (example for example, _ in dataset.shuffled(run.seed, dataset.start()))
    # One update more than is timed, so that no contender wraps around within the last.
    count = (turns.warmup_steps + turns.rounds * turns.steps + 1) * chosen.training.batch_size
    rows = list(itertools.islice(examples.packed(drawn, chosen.text, lambda e: e), count))
    quiet.import_tensorflow()
    from apps.t5 import mesh_folder

    with tempfile.TemporaryDirectory() as scratch:
        folder, state = Path(scratch), initial.state_for(chosen.model, words)
        mesh_folder.save(chosen, words, state, folder)
        hugging_face.save(chosen, words, state.weights, folder)
        del state
        prepared.deal((example.record() for row in rows for example in row), [folder / "records"])
        work = {
            "settings": chosen.values()
            | {name: values.get(name) for name in ["tokens_per_microbatch"]},
            "precision": devices.choose_precision(run.precision, devices.cpu_has_bfloat16()),
            "rows": [[[e.inputs.tolist(), e.targets.tolist()] for e in row] for row in rows],
        }
        (folder / "work.json").write_text(json.dumps(work))
        ours, stock, peer = (
            files.embedded(f"apps/t5/benchmark/{name}") for name in ("ours", "stock", "peer")
        )
        commands = {
            "ours": [ours, "ours", scratch],
            "peer": [stock, "peer", scratch],
            "tuned": [stock, "tuned", scratch],
            "torch": [peer, scratch],
            "matmul": [ours, "matmul", scratch],
        }
        results = rounds.race(commands, turns)
    rounds.print_summary(results, "tokens", precision=work["precision"])


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions, defaults=_DEFAULTS)
    only = ["train_data", "init_checkpoint", "precision", "seed"]
    settings.define_flags(RunOptions, only=only, defaults=_DEFAULTS)
    settings.define_flags(config.Text)
    settings.define_flags(
        config.Training, only=["model_size", "batch_size", "dropout"], defaults=_DEFAULTS
    )
    settings.define_flags(config.Devices, only=["tokens_per_microbatch"])
    cli.run(main)
