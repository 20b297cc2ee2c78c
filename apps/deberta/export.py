"""Writes generator/ and discriminator/, or one masked LM, as folders that transformers loads.

export --model_dir=runs/deberta-demo --output_dir=my-deberta
export --config_file=phase2.json
"""

from absl import flags

from apps.deberta import config
from shared import cli, settings
from shared.log import log
from shared.run import options
from shared.storage import files
from shared.tf import quiet

_CONFIG_FILE = flags.DEFINE_string("config_file", "", "Finds the run, in place of --model_dir.")
_CHECKPOINT = flags.DEFINE_string("pretrained_checkpoint", "", "A run's checkpoint-STEP folder.")
_OUTPUT_DIR = flags.DEFINE_string("output_dir", "", "Local or gs://. Default: RUN/postprocessed.")


def main() -> None:
    from apps.deberta import origin, plan

    typed = plan.with_config_file(settings.typed_flags(), _CONFIG_FILE.value)
    if _CHECKPOINT.value or _CONFIG_FILE.value:
        typed["model_dir"] = _CHECKPOINT.value or plan.folders(typed)[0]
    chosen = options.checkpoint_options(typed)
    quiet.import_tensorflow()
    from apps.deberta import exporting
    from apps.deberta.trained import Trained

    trained, run = (
        Trained.load(chosen, typed.get("vocab_file", "")),
        origin.find_run(chosen.model_dir),
    )
    assert run
    output_dir, roles = (
        files.resolve(_OUTPUT_DIR.value or run[0].file("postprocessed")),
        trained.config.model.roles,
    )
    if trained.tokenizer is None:
        log.warning("The run has no tokenizer, so the export has none. --vocab_file adds one.")
    places = {role: f"{role}/" if len(roles) > 1 else "" for role in roles}
    if trained.config.objective.uniform_generator:
        log.warning("With uniform_generator, the generator was never trained.")
    with files.output_folder(output_dir, last=places[roles[-1]] + exporting.CONFIG_FILE) as folder:
        for role, place in places.items():
            exporting.save(trained.config, trained.arrays, trained.tokenizer, role, folder / place)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions, only=["model_dir", "checkpoint"])
    settings.define_flags(config.Text, only=["vocab_file"])
    cli.run(main)
