"""Times NHNet beside the original trainer, on the same stories, weights and batches.

benchmark --train_data=headlines.jsonl [--precision=float32]
benchmark --train_data=headlines.jsonl --workload=evaluate
"""

import itertools
import json
import os
import tempfile
from pathlib import Path

from apps.nhnet import config, data, plan, stories, vocabulary
from apps.nhnet.config import Config
from apps.nhnet.vocabulary import Tokenizer, Vocabulary
from shared import cli, devices, settings
from shared.benchmark import rounds, timing
from shared.data import prepared
from shared.data.rows import RowCheck
from shared.data.sources import Source
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.storage import files

_DEFAULTS = {
    "train_data": config.DEMO_DATA["train_data"],
    "num_hidden_layers": 4,
    "num_decoder_layers": 4,
    "train_batch_size": 8,
    "step_size": 4,
}


def _write_records(
    source: Source, chosen: Config, words: Vocabulary, count: int, seed: int, path: Path
) -> None:
    dataset = data.load(source, chosen, words, skip_bad_rows=False)
    drawn = itertools.islice(dataset.shuffled(seed, dataset.start()), count)
    encoder = stories.Encoder(Tokenizer(words, True, "standard"), chosen.text)
    records = (
        encoder.record(stories.Passage(story.title, 0 * story.title), story.articles)
        for story, _ in drawn
    )
    prepared.deal(records, [path])


def _articles(source: Source, chosen: Config, words: Vocabulary, count: int) -> list[list[str]]:
    """Of the first stories, as text: only those that fill a slot, so both sides read the same."""
    if not source.is_raw:
        raise UserError("--workload=predict starts from text, but --train_data holds records.")
    encoder = stories.Encoder.of(words, chosen.text)
    kept = (
        [story.articles[index] for index in encoder.articles(story.articles)]
        for story in stories.read_raw(source.files, RowCheck(False))
    )
    return list(itertools.islice(itertools.cycle(filter(None, kept)), count))


def _write_crawl(source: Source, folder: Path) -> None:
    """The one layout that the original's preprocessor reads."""
    (folder / "crawl").mkdir()
    listing, numbers = [], itertools.count()
    for story in stories.read_raw(source.files, RowCheck(False)):
        urls = []
        for text, number in zip(story.articles, numbers, strict=False):
            urls.append(f"https://example.com/{number}")
            article = {"url": urls[-1], "title": "", "maintext": text}
            (folder / f"crawl/{number}.json").write_text(json.dumps(article))
        listing.append({"label": story.title, "urls": urls})
    (folder / "train.json").write_text(json.dumps(listing))


def _write_weights(chosen: Config, folder: Path) -> None:
    """By the original, since our trainer reads its checkpoints and it cannot read ours."""
    command = [files.embedded("apps/nhnet/benchmark/initial_weights"), json.dumps(chosen.values())]
    timing.timed([*command, str(folder)], os.environ)


def main() -> None:
    values = _DEFAULTS | settings.typed_flags()
    run = settings.build(RunOptions, values)
    source = Source.of(run.train_data, "train_data", "train")
    words = plan.choose_vocabulary(values, source, None)
    chosen = Config.of(plan.implied_by(words) | values)
    size = chosen.training.train_batch_size
    turns = settings.build(rounds.RoundOptions, values).with_update(size)
    work = {
        **rounds.inputs(source.files),
        "settings": chosen.values(),
        "precision": devices.choose_precision(run.precision, devices.cpu_has_bfloat16()),
    }
    count = turns.all_steps * turns.step_size
    if turns.workload == "predict":
        work["articles"] = _articles(source, chosen, words, count)
    programs = rounds.usual_programs(turns)
    # Outside training, only bfloat16 makes the original faster, and only its model.
    if not turns.trains and (turns.workload == "preprocess" or work["precision"] != "bfloat16"):
        del programs["tuned"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / vocabulary.FILE).write_bytes(words.content)
        if turns.workload == "preprocess":
            _write_crawl(source, folder)
        else:
            _write_records(source, chosen, words, count, run.seed, folder / "stories")
            _write_weights(chosen, folder)
        results = rounds.compare(config.APP, turns, folder, work, programs)
    rounds.print_summary(results, turns, "stories", precision=work["precision"])


if __name__ == "__main__":
    only = set(settings.names(rounds.RoundOptions)) - {"compile_peer"}
    settings.define_flags(rounds.RoundOptions, only=only, defaults=_DEFAULTS)
    only = {"train_data", "precision", "seed", "preset"}
    settings.define_flags(RunOptions, only=only, defaults=_DEFAULTS)
    settings.define_flags(
        config.Model, defaults=_DEFAULTS, aliases={"num_encoder_layers": "num_hidden_layers"}
    )
    settings.define_flags(config.Text, only=["len_title", "len_passage"])
    settings.define_flags(config.Training, defaults=_DEFAULTS)
    cli.run(main)
