"""Learns a vocabulary and writes the trainer's records ahead of time.

  preprocess --data-dir data/scraped --vocab-size 24512
  preprocess --train_data=books/ --examples=blocks --max_seq_len=1024 --output_dir=gs://b/books

It writes OUTPUT_DIR/bpe_model.model and OUTPUT_DIR/tf_records/, which --train_data then names.
"""

import dataclasses
import glob

from absl import flags

from apps.gpt2 import config
from shared import settings, spelling
from shared.errors import UserError
from shared.log import log
from shared.run.options import RunOptions
from shared.storage import files

_DATA_DIR = flags.DEFINE_string("data_dir", "data/scraped", "Without --train_data, its *.txt.")
_OUTPUT_DIR = flags.DEFINE_string("output_dir", "data", "Where to write, local or gs://.")


def main() -> None:
    from apps.gpt2 import data, plan, vocabulary
    from shared.data import prepared
    from shared.data.rows import report_left_out
    from shared.data.sources import Source

    values = settings.typed_flags()
    rules = settings.build(config.Text, values)
    if values.get("train_data"):
        source = Source.of(values["train_data"], "train_data", data.SPLIT)
    else:
        pattern = files.join(glob.escape(files.resolve(_DATA_DIR.value)), "*.txt")
        source = Source.of(pattern, "data_dir", data.SPLIT)
    if not source.is_raw:
        raise UserError(f"--{source.flag}: {source.files[0].path} holds records, not text.")
    output_dir = files.resolve(_OUTPUT_DIR.value)
    files.check_writable(output_dir)
    words = plan.choose_vocabulary(values, source, None)
    records = files.join(output_dir, "tf_records")
    with prepared.output(records, {"text": dataclasses.asdict(rules)}) as folder:
        skip = values.get("skip_bad_rows", False)
        report_left_out(data.write_records(source, words, rules, skip, folder), "line")
        (folder / words.file).write_bytes(words.content)
    # Also where the original's users look for it.
    files.write_bytes(files.join(output_dir, words.file), words.content)
    if isinstance(words, vocabulary.SentencePieces):
        files.write_bytes(files.join(output_dir, "bpe_model.vocab"), words.listing())
    log.info("Wrote %s, with a vocabulary of %d pieces.", records, len(words.pieces))


if __name__ == "__main__":
    settings.define_flags(RunOptions, only=["train_data", "skip_bad_rows"])
    settings.define_flags(config.Model, only=["vocab_size"])
    settings.define_flags(config.Training, only=["vocab"])
    settings.define_flags(config.Text, aliases={"max_seq_len": "example_length"})
    spelling.run(main)
