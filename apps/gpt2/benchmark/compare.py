"""Times GPT-2 beside transformers' own, on the same examples, model and batches.

benchmark --train_data=books.txt --workload=lines|blocks|sampling
"""

import dataclasses
import itertools
import json
import tempfile
from pathlib import Path

from apps.gpt2 import config, conversion, data, plan
from apps.gpt2.config import Config
from shared import devices, settings, spelling
from shared.benchmark import rounds
from shared.data.sources import Source
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.settings import setting
from shared.storage import files

_DEFAULTS = {"train_data": config.DEMO_DATA["train_data"]}


@dataclasses.dataclass(frozen=True)
class Workload:
    workload: str = setting("lines", "What to time.", choices=("lines", "blocks", "sampling"))
    prompt_tokens: int = setting(16, "With sampling, the length of a prompt.", minimum=1)
    new_tokens: int = setting(128, "With sampling, the tokens added to it.", minimum=1)
    compile_peer: bool = setting(False, "The tuned peer trains under torch.compile. Needs g++.")


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    turns, run = settings.build(rounds.RoundOptions, values), settings.build(RunOptions, values)
    load = settings.build(Workload, values)
    source = Source.of(run.train_data, "train_data", data.SPLIT)
    words = plan.choose_vocabulary(values, source, None)
    chosen = Config.of(
        values
        | {
            "vocab_size": len(words.pieces),
            "examples": "blocks" if load.workload == "blocks" else "lines",
            "held_out_percent": 0,
            # What the peer's Trainer uses.
            "optimizer": "adamw",
        }
    )
    samples = load.workload == "sampling"
    if samples and load.prompt_tokens + load.new_tokens > chosen.model.context:
        raise UserError(f"prompt_tokens and new_tokens exceed the context, {chosen.model.context}.")
    dataset, _ = data.load(source, chosen, words, False, "training")
    count = (turns.warmup_steps + turns.rounds * turns.steps) * chosen.training.batch_size
    drawn = itertools.islice(dataset.shuffled(run.seed, dataset.start()), count)

    with tempfile.TemporaryDirectory() as scratch:
        # Every contender reads this one file from its start, so an update holds the same examples.
        work = Path(scratch, "work.json")
        described = {
            **settings.flatten(load),
            "settings": chosen.values(),
            "hugging_face": conversion.hugging_face_config(chosen, words),
            "precision": devices.choose_precision(run.precision, devices.cpu_has_bfloat16()),
            "examples": [[ids.tolist() for ids in example] for example, _ in drawn],
        }
        work.write_text(json.dumps(described))
        ours, peer = (files.embedded(f"apps/gpt2/benchmark/{name}") for name in ("ours", "peer"))
        commands = {
            "ours": [ours, "ours", str(work)],
            "peer": [peer, "stock", str(work)],
            "tuned": [peer, "tuned", str(work)],
            "matmul": [ours, "matmul", str(work)],
        }
        results = rounds.race(commands, turns)
    rounds.print_summary(
        results, "tokens", workload=load.workload, precision=described["precision"]
    )


if __name__ == "__main__":
    settings.define_flags(Workload)
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(RunOptions, only=["train_data", "precision", "seed"], defaults=_DEFAULTS)
    settings.define_flags(config.Model)
    settings.define_flags(config.Training, only=["vocab", "batch_size", "dropout"])
    spelling.run(main)
