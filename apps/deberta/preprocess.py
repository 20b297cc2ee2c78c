"""Packs text into the trainer's records ahead of time, with the flags of the original's builder.

  preprocess --corpus-dir texts --vocab-file tokenizer --output-dir data/pretrain_tfrecords
  preprocess --train_data=texts --max_seq_length=512 --output_dir=gs://bucket/records

Without --vocab_file it learns a tokenizer. The output holds the tokenizer too.
"""

import os
import resource

from absl import flags

from apps.deberta import config
from apps.deberta.rows import Packing
from shared import settings, spelling
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.run.options import RunOptions
from shared.storage import files

_CORPUS_DIR = flags.DEFINE_string("corpus_dir", "", "The original's name for --train_data.")
_FILES = flags.DEFINE_integer("num_out_files", 1000, "Records are dealt to these.", 1, 100_000)
_THREADS = flags.DEFINE_integer("num_processes", None, "Cores to use. Default: all.", 1)
_LOWER_CASE = flags.DEFINE_bool("do_lower_case", False, "The tokenizer lower-cases all text.")
_KEEP_CASE = flags.DEFINE_bool("no_lower_case", False, "Undoes --do_lower_case.")


def main() -> None:
    if _THREADS.value:
        os.environ["RAYON_NUM_THREADS"] = str(_THREADS.value)
    from apps.deberta import data, tokenizer
    from shared.data import prepared
    from shared.data.rows import RowCheck, report_left_out
    from shared.data.sources import Source

    values: settings.Values = {"keep_overflow": not _CORPUS_DIR.value} | settings.typed_flags()
    rules, run = settings.build(Packing, values), settings.build(RunOptions, values)
    flag = "corpus_dir" if _CORPUS_DIR.value else "train_data"
    source = Source.of(_CORPUS_DIR.value or run.train_data, flag, config.RECORDS)
    if not source.is_raw:
        raise UserError(f"--{flag}: {source.files[0].path} holds records, not text.")
    output_dir = options.output_dir(values)
    if files.find(output_dir, config.RECORDS) and not files.was_cut_short(output_dir):
        raise UserError(f"{output_dir} already holds records. Choose another --output_dir.")

    lowers = _LOWER_CASE.value and not _KEEP_CASE.value
    if values.get("vocab_file"):
        words = tokenizer.load(values["vocab_file"])
    else:
        size = settings.build(config.Model, values).vocab_size
        words = data.learn_tokenizer(source, size, lowers, run.skip_bad_rows)
    words = words.lower_cased() if lowers else words
    # All the files are open at once.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    count, check = _FILES.value, RowCheck(run.skip_bad_rows)
    details = {"tokenizer": words.fingerprint, "max_seq_length": rules.max_seq_length}
    with prepared.output(output_dir, details) as folder:
        paths = [folder / f"{config.RECORDS}.tfrecord-{n}-of-{count}" for n in range(count)]
        prepared.deal(data.records(source, words, rules, check), paths)
        (folder / tokenizer.FILE).write_bytes(words.content)
    report_left_out(check.left_out, "line")
    log.info("Wrote %s, with a tokenizer of %d pieces.", output_dir, words.size)


if __name__ == "__main__":
    settings.define_flags(options.Output)
    settings.define_flags(RunOptions, only=["train_data", "skip_bad_rows"])
    settings.define_flags(config.Text, only=["vocab_file"])
    settings.define_flags(config.Model, only=["vocab_size"])
    settings.define_flags(Packing)
    spelling.run(main)
