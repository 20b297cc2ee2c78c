"""Times pre-training beside the same objective built from transformers, on the same masked rows.

benchmark --train_data=books.txt --max_seq_length=512 --train_batch_size=4 --model_type=roberta
"""

import itertools
import json
import tempfile
from pathlib import Path

from apps.deberta import config, names, plan
from apps.deberta.batching import Masking
from shared import cli, devices, settings
from shared.benchmark import rounds
from shared.run.options import RunOptions
from shared.storage import files

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "model_size": "xsmall",
    "train_batch_size": 16,
    "disentangled_gradients": True,
    "max_position_embeddings": 514,
}


def main() -> None:
    typed = _DEFAULTS | settings.typed_flags()
    typed.setdefault("electra_objective", typed.get("model_type") != config.ROBERTA)
    turns = settings.build(rounds.RoundOptions, typed)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = plan.make(typed | {"model_dir": f"{scratch}/run"})
        assert chosen.train
        count = (turns.warmup_steps + turns.rounds * turns.steps) * typed["train_batch_size"]
        drawn = chosen.train.rows.shuffled(chosen.options.seed, chosen.train.rows.start())
        rows, masking = [row for row, _ in itertools.islice(drawn, count)], Masking(chosen.config)
        precision = devices.choose_precision(chosen.options.precision, devices.cpu_has_bfloat16())
        roles = chosen.config.model.roles
        described = {
            "settings": chosen.config.values(),
            "hugging_face": {
                role: names.hugging_face_config(chosen.config, role) for role in roles
            },
            "precision": precision,
            "rows": [[row.ids.tolist(), row.segments.tolist(), row.draw] for row in rows],
            "masks": [[part.tolist() for part in masking.masks(row)] for row in rows],
        }
        work = Path(scratch, "work.json")
        work.write_text(json.dumps(described))
        ours, peer = (files.embedded(f"apps/deberta/benchmark/{name}") for name in ("ours", "peer"))
        commands = {
            "ours": [ours, "ours", str(work)],
            "peer": [peer, "stock", str(work)],
            "tuned": [peer, "tuned", str(work)],
            "matmul": [ours, "matmul", str(work)],
        }
        results = rounds.race(commands, turns)
    rounds.print_summary(results, "tokens", precision=precision)


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(RunOptions, only=["train_data", "precision"], defaults=_DEFAULTS)
    settings.define_flags(config.Model, defaults=_DEFAULTS)
    settings.define_flags(config.Text, only=["max_seq_length", "vocab_file"])
    settings.define_flags(config.Training, only=["train_batch_size"], defaults=_DEFAULTS)
    cli.run(main)
