"""Pre-trains and evaluates GPT-2.

  trainer
  trainer --train_data=texts/ --num-layers 8 --batch-size 8 --graph-mode True
  trainer --train_data=texts/ --init_checkpoint=distilbert/distilgpt2 --train_steps=500

Text has a paragraph per line, and a blank line between documents. The same command again resumes.
Flags may be written with dashes, and true-or-false flags with a value.
"""

from apps.gpt2 import config
from shared import settings, spelling
from shared.run.options import RunOptions
from shared.tf import quiet
from shared.tf.options import DeviceOptions


def main() -> None:
    from apps.gpt2 import plan

    chosen = plan.make(settings.typed_flags())
    quiet.import_tensorflow()
    from apps.gpt2 import training

    training.run(chosen)


if __name__ == "__main__":
    settings.define_flags(RunOptions, defaults=config.RUN_DEFAULTS | {"train_steps": None})
    for group in (DeviceOptions, config.Model, config.Text, config.Training, config.Execution):
        settings.define_flags(group)
    spelling.run(main)
