"""Pre-trains and evaluates DeBERTaV3 or RoBERTa.

  trainer
  trainer --config_file=apps/deberta/configs/xsmall.json --train_data=texts/ --num_processes=2
  trainer --init_checkpoint=FacebookAI/roberta-base --train_data=texts/ --train_steps=500

Text has a paragraph per line, and a blank line between documents. A flag overrides the config
file's key. The same command again resumes.
"""

import logging
import os
import sys

from absl import flags

from apps.deberta import config, config_file
from shared import cli, settings
from shared.log import log
from shared.run.options import RunOptions
from shared.tf import quiet
from shared.tf.options import DeviceOptions

_CONFIG_FILE = flags.DEFINE_string("config_file", "", "The original's JSON, local or gs://.")
_PROCESSES = flags.DEFINE_integer("num_processes", 1, "Horovod ranks to start.", lower_bound=1)
_HOSTS = flags.DEFINE_string("hosts", "", "Their places, as a:4,b:4. Default: this machine.")
_RENDEZVOUS = flags.DEFINE_bool("own_rendezvous", False, "For Horovod without horovodrun.")


def main() -> None:
    from apps.deberta import launch, plan

    if _RENDEZVOUS.value:
        launch.rendezvous()
    if int(os.environ.get("HOROVOD_RANK", 0)):
        # The chief says the same.
        log.addFilter(lambda record: record.levelno >= logging.ERROR)
    elif "HOROVOD_RANK" not in os.environ and (_PROCESSES.value > 1 or _HOSTS.value):
        launch.ranks(_PROCESSES.value, _HOSTS.value, [sys.executable, *sys.argv])
        return
    chosen = plan.make(plan.with_config_file(settings.typed_flags(), _CONFIG_FILE.value))
    quiet.import_tensorflow()
    from apps.deberta import training

    training.run(chosen)


if __name__ == "__main__":
    settings.define_flags(DeviceOptions, only=["tpu", "xla", "num_cpu_devices"])
    defaults = config.RUN_DEFAULTS | {"mode": None}
    settings.define_flags(RunOptions, defaults=defaults, aliases=config_file.ALIASES)
    for group in (config.Model, config.Objective, config.Text, config.Training):
        settings.define_flags(group)
    settings.define_flags(config.Start)
    settings.define_flags(config.Execution)
    cli.run(main)
