"""Writes a checkpoint as a folder for plain transformers, with its scores and a model card.

export --model_dir=runs/summarizer-demo --checkpoint=best --output_dir=summary-model
"""

from apps.summarizer import config, final
from shared import cli, settings
from shared.log import log
from shared.run import options
from shared.run.folder import RunFolder


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    output_dir = options.output_dir(typed)
    final.publish(RunFolder(chosen.model_dir), chosen.checkpoint, [output_dir], typed)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.Output)
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(config.Generation)
    cli.run(main)
