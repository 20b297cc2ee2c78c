"""Tokenizes documents and summaries ahead of time, into a DatasetDict that the trainer reads.

preprocess --train_data=train.csv --eval_data=validation.csv --tokenized_dataset_path=tokenized
preprocess --dataset_path=saved_dataset_dict --tokenized_dataset_path=gs://bucket/tokenized
"""

import dataclasses
from typing import Any

from absl import flags

from apps.summarizer import config, environment, pretrained
from shared import cli, settings
from shared.data import prepared
from shared.errors import UserError
from shared.log import log
from shared.run.options import RunOptions
from shared.storage import files

_DATASET = flags.DEFINE_string("dataset_path", "", "A saved DatasetDict. Every split is tokenized.")
_OUTPUT = flags.DEFINE_string("tokenized_dataset_path", "", "Where to write, local or gs://.")
flags.DEFINE_alias("output_dir", "tokenized_dataset_path")


def _sources(run: RunOptions) -> dict[str, Any]:
    from apps.summarizer.sources import DATASET_DICT, Source, splits

    if bool(_DATASET.value) == bool(run.train_data or run.eval_data):
        raise UserError("Name the input with --dataset_path, or with --train_data and --eval_data.")
    if _DATASET.value:
        folder = files.resolve(_DATASET.value)
        if not (names := splits(folder)):
            raise UserError(f"--dataset_path: {folder} holds no {DATASET_DICT}.")
        named = dict.fromkeys(names, (folder, "dataset_path"))
    else:
        named = {
            "train": (run.train_data, "train_data"),
            "validation": (run.eval_data, "eval_data"),
        }
    found = {split: Source.of(*named[split], split) for split in named if named[split][0]}
    for source in found.values():
        if source.is_tokenized:
            raise UserError(f"--{source.flag}: {source.dataset} is already tokenized.")
    return found


def main() -> None:
    typed = settings.typed_flags()
    if not _OUTPUT.value:
        raise UserError("--tokenized_dataset_path is needed: the folder to write.")
    output, run = files.resolve(_OUTPUT.value), settings.build(RunOptions, typed)
    environment.prepare()
    sources = _sources(run)
    files.check_writable(output)
    from apps.summarizer import data, model
    from apps.summarizer.tokenizer import Tokenizer

    name = typed.get("model_checkpoint", config.DEFAULT_MODEL).rstrip("/")
    located = pretrained.locate(name)
    prefix = model.prefix_of(model.read_config(located))
    if _DATASET.value and prefix and "prefix" not in typed:
        log.info("As in the original, --dataset_path adds no prefix. Consider --prefix=%r.", prefix)
        prefix = ""
    text, tokenizer = (
        settings.build(config.Text, {"prefix": prefix} | typed),
        Tokenizer.load(located),
    )
    made = {
        n: data.load(source, text, tokenizer, run.skip_bad_rows) for n, source in sources.items()
    }
    details = {
        "model": name,
        "tokenizer": tokenizer.fingerprint,
        "text": dataclasses.asdict(text),
        "cuts": {split: examples.cuts for split, examples in made.items()},
    }
    with prepared.output(output, details) as scratch:
        data.save(made, scratch)
    log.info("Wrote %s.", output)


if __name__ == "__main__":
    settings.define_flags(RunOptions, only=["train_data", "eval_data", "skip_bad_rows"])
    settings.define_flags(config.Original, only=["model_checkpoint"])
    settings.define_flags(config.Text)
    cli.run(main)
