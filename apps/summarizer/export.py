"""Writes a checkpoint as a folder for plain transformers, with its scores and a model card.

export --model_dir=runs/summarizer-demo --checkpoint=best --output_dir=summary-model
"""

from absl import flags

from apps.summarizer import config, final
from shared import cli, settings
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.run.folder import RunFolder
from shared.storage import files

_OUTPUT_DIR = flags.DEFINE_string("output_dir", "", "Where to write, local or gs://.")


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    if not _OUTPUT_DIR.value:
        raise UserError("--output_dir is needed: the folder for the model.")
    output_dir = files.resolve(_OUTPUT_DIR.value)
    final.publish(RunFolder(chosen.model_dir), chosen.checkpoint, [output_dir], typed)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(config.Generation)
    cli.run(main)
