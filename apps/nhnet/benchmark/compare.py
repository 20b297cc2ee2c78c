"""Times NHNet training beside the original trainer, on the same stories, model and batches.

benchmark --train_data=headlines.jsonl [--precision=float32]
"""

import itertools
import json
import tempfile
from pathlib import Path

from apps.nhnet import config, data, plan, stories
from apps.nhnet.config import Config
from apps.nhnet.vocabulary import Tokenizer
from shared import cli, settings
from shared.benchmark import rounds
from shared.data import prepared
from shared.data.sources import Source
from shared.run.options import RunOptions
from shared.storage import files

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "num_hidden_layers": 4,
    "num_decoder_layers": 4,
    "train_batch_size": 8,
}


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    turns, run = settings.build(rounds.RoundOptions, values), settings.build(RunOptions, values)
    source = Source.of(run.train_data, "train_data", "train")
    words = plan.choose_vocabulary(values, source, None)
    chosen = Config.of(plan.implied_by(words) | values)
    dataset = data.load(source, chosen, words, skip_bad_rows=False)

    with tempfile.TemporaryDirectory() as scratch:
        # Every contender reads this one file from its start, so an update holds the same stories.
        count = (turns.warmup_steps + turns.rounds * turns.steps) * chosen.training.train_batch_size
        drawn = itertools.islice(dataset.shuffled(run.seed, dataset.start()), count)
        encoder = stories.Encoder(Tokenizer(words, True, "standard"), chosen.text)
        records = (
            encoder.record(stories.Passage(story.title, 0 * story.title), story.articles)
            for story, _ in drawn
        )
        prepared.deal(records, [Path(scratch, "stories")])
        work = json.dumps(
            {**chosen.values(), "precision": run.precision, "records": f"{scratch}/stories"}
        )
        ours, peer = (files.embedded(f"apps/nhnet/benchmark/{name}") for name in ("ours", "peer"))
        commands = {
            "ours": [ours, "train", work],
            "peer": [peer, "stock", work],
            "tuned": [peer, "tuned", work],
            "matmul": [ours, "matmul", work],
        }
        rounds.print_summary(rounds.race(commands, turns), "stories", precision=run.precision)


if __name__ == "__main__":
    settings.define_flags(rounds.RoundOptions)
    settings.define_flags(RunOptions, only=["train_data", "precision", "seed"], defaults=_DEFAULTS)
    settings.define_flags(
        config.Model, defaults=_DEFAULTS, aliases={"num_encoder_layers": "num_hidden_layers"}
    )
    settings.define_flags(config.Text, only=["len_title", "len_passage"])
    settings.define_flags(config.Training, only=["vocab", "train_batch_size"], defaults=_DEFAULTS)
    cli.run(main)
