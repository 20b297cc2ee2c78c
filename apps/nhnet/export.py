"""Writes a SavedModel that turns articles into headlines with TensorFlow alone.

export --model_dir=runs/nhnet-demo --output_dir=headline-model
"""

from apps.nhnet import config
from shared import cli, settings
from shared.log import log
from shared.run import options
from shared.storage import files
from shared.tf import quiet


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    output_dir = options.output_dir(typed)
    quiet.import_tensorflow()
    from apps.nhnet import serving
    from apps.nhnet.trained import Trained

    with files.output_folder(output_dir, last="saved_model.pb") as folder:
        serving.save(Trained.load(chosen, typed), folder)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.Output)
    # No --precision: the serving machine is unknown, so an export computes in float32.
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(config.Beams)
    cli.run(main)
