"""Fine-tunes T5 on conversations.

  trainer
  trainer -train train.tsv -val validation.tsv -model_size small -batch_size 4 -steps 500
  trainer -dir my-bucket -train data/train -val data/validation -gpus gpu:0 gpu:1

A row is a prompt, a tab and a reply. A .jsonl file has chat "messages" instead. The same command
again resumes.
"""

from apps.t5 import config, original
from shared import cli, settings
from shared.run.options import RunOptions
from shared.tf import quiet


def main() -> None:
    from apps.t5 import plan

    chosen = plan.make(settings.typed_flags())
    quiet.import_tensorflow()
    if chosen.devices.tpu_address:
        from apps.t5 import tpu

        tpu.fine_tune(chosen, tpu.tpu_options(chosen))
    else:
        from apps.t5 import training

        training.run(chosen)


if __name__ == "__main__":
    aliases = {"steps": "train_steps", "save_after": "checkpoint_interval"}
    settings.define_flags(RunOptions, defaults=config.RUN_DEFAULTS, aliases=aliases)
    settings.define_flags(config.Devices, aliases={"model_paralellism": "model_parallelism"})
    for group in (original.Original, config.Model, config.Text, config.Training):
        settings.define_flags(group)
    cli.run(main, original.join_gpus)
