"""Prints a JSON object with the summary of each document, in the order of the input.

echo '{"article": "..."}' | predict --model_dir=runs/summarizer-demo

--model_dir is a run folder, or a final model such as the root of --gcs_output.
"""

import json
from pathlib import Path

from absl import flags

from apps.summarizer import config, environment, pretrained
from shared import cli, settings
from shared.data import text
from shared.data.rows import RowCheck, report_left_out
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.run.folder import RunFolder
from shared.settings import Values

_BATCHES_SORTED_TOGETHER = 8
_INPUT = flags.DEFINE_string("input", "-", "JSON Lines, CSV or Parquet. - is standard input.")
_COLUMN = flags.DEFINE_string("document_column", None, "Default: the one that was trained on.")
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 32, "Documents at once.", lower_bound=1)
_SKIP = flags.DEFINE_bool("skip_bad_rows", False, "Count and skip unreadable rows.")


def _find_model(chosen: options.CheckpointOptions) -> tuple[Path, Values]:
    """Its local folder, and its run's present settings if it is in a run."""
    if not pretrained.is_run(chosen.model_dir):
        if chosen.checkpoint != "latest":
            raise UserError(f"--checkpoint needs a run folder, and {chosen.model_dir} is none.")
        return pretrained.local_folder(chosen.model_dir), {}
    folder = RunFolder(chosen.model_dir)
    step, local = pretrained.of_checkpoint(folder, chosen.checkpoint)
    log.info("Using checkpoint-%d of %s.", step, folder.path)
    return local, folder.described(config.APP)["settings"]


def main() -> None:
    typed = settings.typed_flags()
    chosen, inputs = options.checkpoint_options(typed), text.input_files(_INPUT.value)
    local, saved = _find_model(chosen)
    search = settings.build(config.Generation, saved | typed)
    environment.prepare()
    from apps.summarizer import sources
    from apps.summarizer.summarizer import Summarizer
    from shared.data.feed import batched

    summarizer, check = Summarizer(local, search, chosen.precision), RowCheck(_SKIP.value)
    column = _COLUMN.value or summarizer.document_column
    documents = (row[0].strip() for file in inputs for row in sources.read(file, [column], check))
    for group in batched(documents, _BATCH_SIZE.value * _BATCHES_SORTED_TOGETHER):
        for summary in summarizer(group, _BATCH_SIZE.value):
            print(json.dumps({"summary": summary}, ensure_ascii=False), flush=True)
    report_left_out(check.left_out)
    if summarizer.cut:
        log.warning("%d documents were cut to %d tokens.", summarizer.cut, summarizer.limit)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions)
    settings.define_flags(config.Generation)
    cli.run(main)
