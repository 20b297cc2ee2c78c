"""From --train_data or --eval_data to stories. Raw files are tokenized once, and cached."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apps.nhnet import stories, vocabulary
from apps.nhnet.config import Config, Text
from apps.nhnet.stories import Story
from apps.nhnet.vocabulary import Vocabulary
from shared.data import prepared
from shared.data.dataset import RecordDataset
from shared.data.rows import RowCheck, report_left_out
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import progress
from shared.storage import cache, files
from shared.storage.file import File


def learn_vocabulary(source: Source, lower_case: bool, skip_bad_rows: bool) -> Vocabulary:
    if not source.is_raw:
        raise UserError("--preset=demo learns its vocabulary from text. For records, give --vocab.")

    def build(folder: Path) -> dict[str, Any]:
        raw = stories.read_raw(source.files, RowCheck(skip_bad_rows))
        texts = (text for story in raw for text in (story.title, *story.articles))
        (folder / vocabulary.FILE).write_bytes(Vocabulary.learn(texts, lower_case).content)
        return {}

    recipe = ["nhnet vocabulary", source.fingerprint, lower_case, skip_bad_rows]
    return Vocabulary.load(str(prepared.cached(recipe, build)[0] / vocabulary.FILE))


def prepared_vocabulary(source: Source) -> Vocabulary | None:
    """The one that :preprocess left beside its records."""
    if source.prepared is None:
        return None
    return Vocabulary.load(files.join(source.folder, vocabulary.FILE))


def tokenized(source: Source, text: Text, words: Vocabulary, skip_bad_rows: bool) -> list[File]:
    """The records of a raw source."""

    def build(folder: Path) -> dict[str, Any]:
        check = RowCheck(skip_bad_rows)
        encoder = stories.Encoder.of(words, text)

        def records() -> Iterator[bytes]:
            for story in progress.counted(stories.read_raw(source.files, check), "tokenized"):
                if articles := encoder.articles(story.articles):
                    yield encoder.record(encoder.title(story.title), list(articles.values()))
                else:
                    check.left_out["no article has any text"] += 1

        prepared.write_shards(records(), folder, "stories")
        return {"counts": encoder.counts, "left_out": check.left_out}

    if text.input_data_not_padded:
        raise UserError(f"input_data_not_padded describes records, but --{source.flag} is text.")
    recipe = [
        "nhnet stories",
        source.fingerprint,
        dataclasses.asdict(text),
        cache.key(words.pieces),
        skip_bad_rows,
    ]
    folder, details = prepared.cached(recipe, build)
    report_left_out(details["left_out"])
    if not (shards := prepared.shards(folder, "stories")):
        raise UserError(f"--{source.flag}: no usable story in {source.files[0].path}.")
    stories.report_cuts(f"--{source.flag}", details["counts"], text)
    return shards


def load(
    source: Source, config: Config, words: Vocabulary, skip_bad_rows: bool
) -> RecordDataset[Story]:
    theirs = prepared_vocabulary(source)
    if theirs and theirs.pieces != words.pieces:
        raise UserError(
            f"--{source.flag} was prepared with another vocabulary ({len(theirs.pieces)} pieces) "
            f"than this run's ({len(words.pieces)}). Prepare it again with the run's --vocab."
        )
    shards = tokenized(source, config.text, words, skip_bad_rows) if source.is_raw else source.files
    parse = functools.partial(stories.parse_record, model=config.model, text=config.text)
    limits = (config.model.vocab_size, config.model.type_vocab_size, config.model.pad_token_id)
    dataset = RecordDataset(shards, parse, [limits, dataclasses.asdict(config.text)], skip_bad_rows)
    if count := dataset.check():
        log.info("--%s: %d stories.", source.flag, count)
    return dataset
