"""Trains and evaluates NHNet, which writes one headline from several articles.

  trainer --mode=train_and_eval
  trainer --mode=train_and_eval --train_data=train.jsonl --eval_data=valid.jsonl \\
      --init_checkpoint=google-bert/bert-base-uncased --model_dir=runs/headlines

A line of data is {"title": "...", "articles": ["...", "..."]}. The same command again resumes.
"""

from absl import flags

from apps.nhnet import config
from shared import cli, settings
from shared.run.options import RunOptions
from shared.settings import Values
from shared.tf import quiet
from shared.tf.options import DeviceOptions


def define_flags() -> None:
    patterns = {"train_file_pattern": "train_data", "eval_file_pattern": "eval_data"}
    settings.define_flags(RunOptions, aliases=patterns)
    settings.define_flags(DeviceOptions)
    settings.define_flags(config.Model, aliases={"num_encoder_layers": "num_hidden_layers"})
    for group in (config.Text, config.Training, config.Beams):
        settings.define_flags(group)
    flags.DEFINE_integer("num_nhnet_articles", 5, "Article slots to read.")
    flags.DEFINE_string(
        "params_override", "", "a=1,b=false, JSON or YAML, or a YAML file. Flags outrank it."
    )
    flags.DEFINE_bool("enable_mlir_bridge", True, "Has no effect: TensorFlow picks the bridge.")


def typed_settings() -> Values:
    typed = settings.typed_flags()
    if flags.FLAGS["num_nhnet_articles"].present:
        count = flags.FLAGS.num_nhnet_articles
        typed["passage_list"] = config.first_slots(count, "num_nhnet_articles")
    if override := flags.FLAGS.params_override:
        typed = config.parse_override(override) | typed | {"params_override": override}
    return typed


def main() -> None:
    from apps.nhnet import plan

    chosen = plan.make(typed_settings())
    quiet.import_tensorflow()
    from apps.nhnet import training

    training.run(chosen)


if __name__ == "__main__":
    define_flags()
    cli.run(main)
