"""From --train_data or --eval_data to examples. Raw files are tokenized once, and cached."""

import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apps.t5 import conversations, examples, vocabulary
from apps.t5.config import Config, Text
from apps.t5.examples import Example
from apps.t5.vocabulary import EOS_ID, Vocabulary
from shared.data import prepared
from shared.data.dataset import RecordDataset
from shared.data.feed import batched
from shared.data.rows import RowCheck, report_left_out
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import progress
from shared.storage.file import File

_VOCABULARY_ROWS = 200_000


@dataclasses.dataclass(frozen=True)
class Data:
    examples: RecordDataset[Example]
    fingerprint: str
    shards: list[File]


def _pairs(source: Source, config: Config, check: RowCheck) -> Iterator[tuple[str, str]]:
    return conversations.pairs(source.files, config.text, check, config.training.compression)


def has_original_prefix(source: Source, config: Config) -> bool:
    first = itertools.islice(_pairs(source, config, RowCheck(skip_bad_rows=True)), 20)
    starts = [prompt.startswith(conversations.ORIGINAL_PREFIX) for prompt, _ in first]
    return bool(starts) and all(starts)


def _recipe(source: Source, config: Config, skip_bad_rows: bool) -> list[Any]:
    kinds = [conversations.is_json(file) for file in source.files]
    rules = dataclasses.asdict(config.text)
    return [source.fingerprint, kinds, rules, config.training.compression, skip_bad_rows]


def learn_vocabulary(source: Source, config: Config, skip_bad_rows: bool) -> Vocabulary:
    size, rules = config.training.vocab_size, config.text

    def build(folder: Path) -> dict[str, Any]:
        log.info("Learning a vocabulary of up to %d pieces.", size)
        rows = itertools.islice(_pairs(source, config, RowCheck(skip_bad_rows)), _VOCABULARY_ROWS)
        # Each turn once: prompts repeat the turns before them.
        turns = {turn for row in rows for text in row for turn in text.split(rules.turn_separator)}
        if not any(turns):
            raise UserError(f"--{source.flag}: no conversation in {source.files[0].path}.")
        marks = [rules.turn_separator, rules.newline_mark]
        (folder / vocabulary.FILE).write_bytes(
            vocabulary.learn([*sorted(turns), *marks], size).content
        )
        return {}

    recipe = ["t5 vocabulary", size, *_recipe(source, config, skip_bad_rows)]
    return vocabulary.load(str(prepared.cached(recipe, build)[0]))


def write_records(
    source: Source, config: Config, words: Vocabulary, skip_bad_rows: bool, folder: Path, split: str
) -> dict[str, Any]:
    """Returns what `report` tells the user."""
    check, rules = RowCheck(skip_bad_rows), config.text
    counts, unknown = collections.Counter[str](), collections.Counter[str]()

    def records() -> Iterator[bytes]:
        for group in batched(_pairs(source, config, check), 1024):
            encoded = (words.encode_all(side) for side in zip(*group, strict=True))
            for (prompt, reply), inputs, targets in zip(group, *encoded, strict=True):
                counts["rows"] += 1
                counts["tokens"] += len(inputs) + len(targets)
                counts["with_turns"] += rules.turn_separator in prompt
                counts["cut_prompts"] += len(inputs) >= rules.in_len
                counts["cut_replies"] += len(targets) >= rules.out_len
                for text, ids in ((prompt, inputs), (reply, targets)):
                    if missing := ids.count(words.unknown_id):
                        counts["unknown_tokens"] += missing
                        unknown.update(words.unknown_characters(text))
                fitted = examples.fit_prompt(prompt, inputs, words, rules)
                yield Example(fitted, [*targets[: rules.out_len - 1], EOS_ID], reply).record()

    prepared.write_shards(progress.counted(records(), "tokenized"), folder, split)
    if not counts["rows"]:
        report_left_out(check.left_out)
        raise UserError(f"--{source.flag}: no usable row in {source.files[0].path}.")
    return {"counts": counts, "unknown": unknown.most_common(12), "left_out": check.left_out}


def report(flag: str, details: dict[str, Any], rules: Text) -> None:
    counts = collections.Counter(details["counts"])
    report_left_out(details["left_out"])
    log.info("--%s: %d examples, %s tokens.", flag, counts["rows"], f"{counts['tokens']:,}")
    if cut := counts["cut_prompts"]:
        log.warning("%d prompts exceed -in_len %d, and keep their newest turns.", cut, rules.in_len)
    if cut := counts["cut_replies"]:
        log.warning("%d replies exceed -out_len %d, and lose their end.", cut, rules.out_len)
    if missing := counts["unknown_tokens"]:
        listed = " ".join(f"{character!r} ({count})" for character, count in details["unknown"])
        share = f"{missing} tokens ({100 * missing / counts['tokens']:.2g}%)"
        log.warning("%s are unknown. The vocabulary cannot write: %s.", share, listed)
    if flag == "train_data" and not counts["with_turns"]:
        log.warning(
            "No prompt holds %r. If prompts have several turns, name what stands between them "
            "with --turn_separator: cutting and chat rely on it.",
            rules.turn_separator,
        )


def load(
    source: Source, split: str, config: Config, words: Vocabulary, skip_bad_rows: bool
) -> Data:
    shards, rules = source.files, config.text
    if source.is_raw:
        digest = hashlib.sha256(words.content).hexdigest()
        folder, details = prepared.cached(
            ["t5 examples", split, digest, *_recipe(source, config, skip_bad_rows)],
            lambda folder: write_records(source, config, words, skip_bad_rows, folder, split),
        )
        report(source.flag, details, rules)
        shards = prepared.shards(folder, split)
    elif (theirs := vocabulary.in_folder(source.folder)) and theirs.content != words.content:
        raise UserError(
            f"--{source.flag} was prepared with another vocabulary than this run's. "
            "Prepare it again with the run's --vocab."
        )
    dataset = RecordDataset(
        shards,
        lambda record: examples.parse_record(record, words.size, rules),
        ["t5", words.size, rules.in_len, rules.out_len],
        skip_bad_rows,
    )
    dataset.check()
    return Data(dataset, source.fingerprint, shards)
