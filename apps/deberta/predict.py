"""Fills each [MASK], and marks the tokens that the discriminator takes for replaced.

echo 'The baker sells [MASK].' | predict --model_dir=runs/deberta-demo

It prints a JSON object for each line of the input.
"""

import json
from collections.abc import Iterator

from absl import flags

from apps.deberta import config
from shared import cli, settings
from shared.errors import UserError
from shared.run import options
from shared.tf import quiet

_INPUT = flags.DEFINE_string("input", "-", "A text on each line. - is standard input.")
_TOP_K = flags.DEFINE_integer("top_k", 5, "Choices to give for each mask.", lower_bound=1)
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 32, "Texts at once.", lower_bound=1)
_SKIP = flags.DEFINE_bool("skip_bad_rows", False, "Count and skip unusable lines.")


def main() -> None:
    from shared.data import text

    typed = settings.typed_flags()
    chosen, sources = options.checkpoint_options(typed), text.input_files(_INPUT.value)
    quiet.import_tensorflow()
    from apps.deberta.inspection import Inspector, Line
    from apps.deberta.trained import Trained
    from shared.data.feed import batched
    from shared.data.rows import RowCheck, report_left_out
    from shared.tf import runtime
    from shared.tf.options import DeviceOptions
    from shared.tf.weights import Weights

    dtype = runtime.start(DeviceOptions(), chosen.precision).dtype
    trained, check = Trained.load(chosen, typed.get("vocab_file", "")), RowCheck(_SKIP.value)
    if trained.tokenizer is None:
        raise UserError("The run has no tokenizer. Name the one of its records with --vocab_file.")
    weights = Weights.of(trained.arrays, dtype)
    inspector = Inspector(trained.config, trained.tokenizer, weights, _TOP_K.value)

    def lines() -> Iterator[Line]:
        for place, line in (found for source in sources for found in text.lines(source, check)):
            with check.row(place):
                yield inspector.encode(line)

    for group in batched(lines(), _BATCH_SIZE.value):
        for answer in inspector(group):
            print(json.dumps(answer, ensure_ascii=False), flush=True)
    report_left_out(check.left_out)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions)
    settings.define_flags(config.Text, only=["vocab_file"])
    cli.run(main)
