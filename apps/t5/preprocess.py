"""Tokenizes conversations ahead of time.

preprocess --train_data=train.tsv --eval_data=validation.tsv --output_dir=gs://bucket/prepared

The trainer's --train_data and --eval_data then both name that folder.
"""

from apps.t5 import config
from shared import cli, settings
from shared.errors import UserError
from shared.log import log
from shared.run import options
from shared.run.options import RunOptions


def main() -> None:
    from apps.t5 import data, plan, vocabulary
    from shared.data import prepared
    from shared.data.sources import Source

    typed = settings.typed_flags()
    run = settings.build(RunOptions, typed)
    if run.preset and run.preset not in config.PRESETS:
        raise UserError(f"--preset is {run.preset!r}, but must be demo.")
    output_dir, preset = options.output_dir(typed), config.PRESETS.get(run.preset, {})
    splits = {"train": Source.of(run.train_data, "train_data", "train")}
    if run.eval_data:
        splits["validation"] = Source.of(run.eval_data, "eval_data", "validation")
    for source in splits.values():
        if not source.is_raw:
            raise UserError(f"--{source.flag}: {source.files[0].path} holds records, not text.")
    initial = None if typed.get("vocab") else plan.open_initial(typed)
    chosen = config.Config.of(preset | plan.derive(typed, initial, splits["train"]) | typed)
    words = plan.choose_vocabulary(chosen, initial, splits["train"], run.skip_bad_rows)
    with prepared.output(output_dir, {"text": settings.flatten(chosen.text)}) as folder:
        (folder / vocabulary.FILE).write_bytes(words.content)
        for split, source in splits.items():
            details = data.write_records(source, chosen, words, run.skip_bad_rows, folder, split)
            data.report(source.flag, details, chosen.text)
    log.info("Wrote %s.", output_dir)


if __name__ == "__main__":
    settings.define_flags(options.Output)
    only = ["train_data", "eval_data", "preset", "init_checkpoint", "skip_bad_rows"]
    settings.define_flags(RunOptions, only=only)
    settings.define_flags(config.Text)
    settings.define_flags(
        config.Training, only=["model_size", "vocab", "vocab_size", "compression"]
    )
    cli.run(main)
