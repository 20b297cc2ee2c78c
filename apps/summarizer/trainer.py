"""Fine-tunes a Hugging Face seq2seq model to write summaries, and scores it with ROUGE.

  trainer
  trainer --model_checkpoint=t5-small --train_data=train.jsonl --eval_data=validation.jsonl
  trainer --tokenized_dataset_path=tokenized --gcs_output=gs://bucket/model --num_processes=2

Data is JSON Lines, CSV, Parquet or a saved DatasetDict. The same command again resumes.
"""

import sys

from absl import flags

from apps.summarizer import config, environment, torchrun
from shared import cli, settings
from shared.run.options import RunOptions

_PROCESSES = flags.DEFINE_integer(
    "num_processes", 1, "Ranks to start on this machine, through torchrun.", lower_bound=1
)


def define_flags() -> None:
    # None where the default follows from the data: see the README.
    derived = dict.fromkeys(["mode", "train_steps", "eval_interval", "log_interval"])
    settings.define_flags(RunOptions, defaults=config.RUN_DEFAULTS | derived)
    for group in (config.Original, config.Text, config.Training, config.Generation, config.Scratch):
        settings.define_flags(group)


def main() -> None:
    if _PROCESSES.value > 1 and not environment.is_launched():
        torchrun.on_this_machine(_PROCESSES.value, sys.argv)
        return
    environment.prepare()
    from apps.summarizer import plan

    chosen = plan.make(plan.read_request(settings.typed_flags()))
    from apps.summarizer import training

    training.run(chosen)


if __name__ == "__main__":
    define_flags()
    cli.run(main)
