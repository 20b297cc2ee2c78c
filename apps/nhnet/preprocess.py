"""Tokenizes stories ahead of training, into the original trainer's TFRecords.

Raw stories, into the trainer's cache or into --output_dir:
  preprocess --train_data=train.jsonl --eval_data=valid.jsonl --output_dir=records
The original's crawl layout, into DATA_FOLDER/processed:
  preprocess --data_folder=stories --crawled_articles=crawl --vocab=vocab.txt
"""

import dataclasses
import shutil
import tempfile
from pathlib import Path

from absl import flags

from apps.nhnet import config, crawl, data, plan, stories, vocabulary
from apps.nhnet.config import Text
from apps.nhnet.vocabulary import Vocabulary
from shared import cli, settings
from shared.data import prepared
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files

FLAGS = flags.FLAGS


def define_flags() -> None:
    settings.define_flags(RunOptions, only=["train_data", "eval_data", "preset", "skip_bad_rows"])
    settings.define_flags(Text, only=["len_title", "len_passage", "do_lower_case", "tokenization"])
    settings.define_flags(config.Training, only=["vocab"])
    flags.DEFINE_integer("max_num_articles", 5, "Article slots in a record.")
    flags.DEFINE_string("output_dir", "", "Where to write the records, local or gs://.")
    flags.DEFINE_string("data_folder", "", "Holds train.json, valid.json and test.json.")
    flags.DEFINE_string(
        "crawled_articles", f"{tempfile.gettempdir()}/nhnet", "Holds a JSON file for each article."
    )
    flags.DEFINE_bool("include_article_title_in_passage", False, "For the crawl layout.")
    flags.DEFINE_integer("num_tfrecords_shards", 20, "For the crawl layout.", lower_bound=1)


def _raw(typed: Values) -> None:
    named = {"train": "train_data", "valid": "eval_data"}
    sources = {s: Source.of(typed[flag], flag, s) for s, flag in named.items() if typed.get(flag)}
    for source in sources.values():
        if not source.is_raw:
            raise UserError(f"--{source.flag} holds records already. Give it to the trainer.")
    words = plan.choose_vocabulary(typed, sources.get("train"), None)
    text = settings.build(Text, plan.implied_by(words) | typed)
    skip = typed.get("skip_bad_rows", False)
    shards = {split: data.tokenized(source, text, words, skip) for split, source in sources.items()}
    if not FLAGS.output_dir:
        log.info("Cached: a trainer with the same data and settings starts at once.")
        return
    with prepared.output(files.resolve(FLAGS.output_dir), _details(text)) as folder:
        (folder / vocabulary.FILE).write_bytes(words.content)
        for split, cached in shards.items():
            for number, shard in enumerate(cached):
                shutil.copyfile(shard.path, _shard(folder, split, number, len(cached)))
    log.info("Wrote %s. Give that folder as --train_data and --eval_data.", FLAGS.output_dir)


def _crawl(typed: Values) -> None:
    if not typed.get("vocab"):
        raise UserError("--vocab is needed with --data_folder.")
    words = Vocabulary.load(typed["vocab"])
    text = settings.build(Text, {"tokenization": "original"} | plan.implied_by(words) | typed)
    data_folder = files.resolve(FLAGS.data_folder)
    listings = {
        split: listing
        for split in crawl.SPLITS
        if (listing := files.stat(files.join(data_folder, f"{split}.json")))
    }
    if not listings:
        raise UserError(f"--data_folder: no train.json, valid.json or test.json in {data_folder}.")
    output_dir = files.resolve(FLAGS.output_dir or files.join(data_folder, "processed"))
    count, skip = FLAGS.num_tfrecords_shards, typed.get("skip_bad_rows", False)
    with prepared.output(output_dir, _details(text)) as folder:
        with_titles = FLAGS.include_article_title_in_passage
        articles = crawl.Crawl(files.resolve(FLAGS.crawled_articles), with_titles)
        (folder / vocabulary.FILE).write_bytes(words.content)
        for split, listing in listings.items():
            encoder = stories.Encoder.of(words, text)
            shards = [_shard(folder, split, number, count) for number in range(count)]
            crawl.write_split(articles, listing, encoder, text, shards, skip)
            stories.report_cuts(split, encoder.counts, text)
    log.info("Wrote %s. Give that folder as --train_data and --eval_data.", output_dir)


def _details(text: Text) -> Values:
    return {"app": config.APP, "text": dataclasses.asdict(text)}


def _shard(folder: Path, split: str, number: int, count: int) -> Path:
    return folder / f"{split}.tfrecord-{number:05d}-of-{count:05d}"


def main() -> None:
    typed = settings.typed_flags()
    typed["passage_list"] = config.first_slots(FLAGS.max_num_articles, "max_num_articles")
    is_raw = bool(typed.get("train_data") or typed.get("eval_data"))
    if is_raw == bool(FLAGS.data_folder):
        raise UserError("Give either --train_data and --eval_data, or --data_folder.")
    (_raw if is_raw else _crawl)(typed)


if __name__ == "__main__":
    define_flags()
    cli.run(main)
