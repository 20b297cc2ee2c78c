"""From --train_data or --eval_data to examples. Raw files are tokenized once, and cached."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any, Literal

from apps.gpt2 import corpus, examples, vocabulary
from apps.gpt2.config import Config, Text
from apps.gpt2.examples import Example
from apps.gpt2.vocabulary import SentencePieces, Vocabulary
from shared.data import prepared
from shared.data.dataset import RecordDataset
from shared.data.rows import LeftOut, RowCheck, report_left_out
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import progress

# Prepared records serve for training and for evaluation alike.
SPLIT = "text"


def learn_vocabulary(source: Source, size: int, cleans: bool, skip_bad_rows: bool) -> Vocabulary:
    def build(folder: Path) -> dict[str, Any]:
        log.info("Learning a vocabulary of up to %d pieces.", size)
        counts = corpus.count_words(source.files, cleans, RowCheck(skip_bad_rows))
        if not counts:
            raise UserError(f"--{source.flag}: no text in {source.files[0].path}.")
        (folder / SentencePieces.file).write_bytes(vocabulary.learn(counts, size).content)
        return {}

    recipe = ["gpt2 vocabulary", source.fingerprint, size, cleans, skip_bad_rows]
    return vocabulary.load(str(prepared.cached(recipe, build)[0]))


def prepared_vocabulary(source: Source) -> Vocabulary | None:
    """The one that :preprocess left beside its records."""
    return vocabulary.in_folder(source.folder) if source.prepared else None


def write_records(
    source: Source, words: Vocabulary, rules: Text, skip_bad_rows: bool, folder: Path
) -> dict[str, int]:
    """Returns how many lines were left out, by reason."""
    check = RowCheck(skip_bad_rows)
    paragraphs = corpus.paragraphs(source.files, words, rules, check)
    found = progress.counted(examples.cut(paragraphs, words, rules, check.left_out), "tokenized")
    prepared.write_shards(map(Example.record, found), folder, SPLIT)
    if not prepared.shards(folder, SPLIT):
        report_left_out(check.left_out, "line")
        raise UserError(f"--{source.flag}: no usable text in {source.files[0].path}.")
    return check.left_out


def _tokenized(source: Source, words: Vocabulary, rules: Text, skip_bad_rows: bool) -> Path:
    digest = hashlib.sha256(words.content).hexdigest()
    folder, details = prepared.cached(
        ["gpt2 examples", source.fingerprint, dataclasses.asdict(rules), digest, skip_bad_rows],
        lambda folder: {"left_out": write_records(source, words, rules, skip_bad_rows, folder)},
    )
    report_left_out(details["left_out"], "line")
    return folder


def load(
    source: Source,
    config: Config,
    words: Vocabulary,
    skip_bad_rows: bool,
    part: Literal["training", "held out", "all"],
) -> tuple[RecordDataset[Example], int | None]:
    """The examples, and their number unless they are in a bucket."""
    theirs = prepared_vocabulary(source)
    if theirs and theirs.pieces != words.pieces:
        raise UserError(
            f"--{source.flag} was prepared with another vocabulary ({len(theirs.pieces)} pieces) "
            f"than this run's ({len(words.pieces)}). Prepare it again with the run's --vocab."
        )
    shards = source.files
    if source.is_raw:
        # A score on --eval_data covers the short lines too.
        rules = dataclasses.replace(config.text, min_seq_len=0) if part == "all" else config.text
        shards = prepared.shards(_tokenized(source, words, rules, skip_bad_rows), SPLIT)
    limits = (len(words.pieces), words.pad_id, config.text.example_length)
    percent = 0 if part == "all" else config.training.held_out_percent
    wants_held_out = part == "held out"

    def parse(record: bytes) -> Example:
        example = examples.parse_record(record, *limits)
        if example.is_held_out(percent) != wants_held_out:
            raise LeftOut("kept for training" if wants_held_out else "held out for evaluation")
        return example

    dataset = RecordDataset(shards, parse, [limits, percent, wants_held_out], skip_bad_rows)
    try:
        count = dataset.check()
    except UserError as error:
        if not percent or not str(error).startswith("No usable example"):
            raise
        raise UserError(
            f"--{source.flag}: holding out {percent}% leaves no {part} example. "
            "Give more text, --eval_data, or another --held_out_percent."
        ) from error
    if count:
        log.info("--%s%s: %d examples.", source.flag, f", {part}" if percent else "", count)
    return dataset, count
