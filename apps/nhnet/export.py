"""Writes a SavedModel that turns articles into headlines with TensorFlow alone.

export --model_dir=runs/nhnet-demo --output_dir=headline-model
"""

from absl import flags

from apps.nhnet import config
from shared import cli, settings
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.storage import files
from shared.tf import quiet

_OUTPUT_DIR = flags.DEFINE_string("output_dir", "", "Where to write, local or gs://.")


def main() -> None:
    typed = settings.typed_flags()
    chosen = options.checkpoint_options(typed)
    if not _OUTPUT_DIR.value:
        raise UserError("--output_dir is needed: the folder for the SavedModel.")
    output_dir = files.resolve(_OUTPUT_DIR.value)
    quiet.import_tensorflow()
    from apps.nhnet import serving
    from apps.nhnet.trained import Trained

    with files.output_folder(output_dir, last="saved_model.pb") as folder:
        serving.save(Trained.load(chosen, typed), folder)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    # No --precision: the serving machine is unknown, so an export computes in float32.
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(config.Beams)
    cli.run(main)
