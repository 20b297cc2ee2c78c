"""Answers prompts, or chats.

  predict --model_dir=runs/t5-demo
  predict --model_dir=runs/t5-demo --input=prompts.txt --beam_size=4

With --input it prints a JSON object for each prompt. Without, it chats in the terminal.
"""

import sys

from absl import flags

from apps.t5 import config
from shared import cli, settings
from shared.run import options
from shared.tf import quiet

_INPUT = flags.DEFINE_string(
    "input", "", 'A prompt per line, or .jsonl of "messages". - is standard input.'
)
_USER_NAME = flags.DEFINE_string("user_name", "", 'In a chat, for a model trained on "name: text".')
_BOT_NAME = flags.DEFINE_string("bot_name", "", "Like --user_name, for the model's own turns.")
_SKIP = flags.DEFINE_bool("skip_bad_rows", False, "Count and skip unreadable prompts.")


def main() -> None:
    from shared.data import text
    from shared.data.rows import RowCheck, report_left_out

    typed = settings.typed_flags()
    chosen, rules = options.checkpoint_options(typed), settings.build(config.Decoding, typed)
    config.check_precision(chosen.precision)
    sources = text.input_files(_INPUT.value) if _INPUT.value else []
    quiet.import_tensorflow()
    from apps.t5 import chat
    from apps.t5.pretrained import Trained
    from shared.tf import runtime

    _, dtype = runtime.configure(chosen.precision)
    trained = Trained.load(chosen.model_dir, chosen.checkpoint, typed.get("vocab", ""))
    respond, check = chat.Responder(trained, rules, dtype), RowCheck(_SKIP.value)
    # The responder has its own copy of the weights.
    del trained
    if sources:
        is_typed = _INPUT.value == "-" and sys.stdin.isatty()
        chat.answer_all(respond, chat.prompts_in(sources, respond.text, check), is_typed)
        report_left_out(check.left_out)
    else:
        chat.converse(respond, _USER_NAME.value, _BOT_NAME.value)


if __name__ == "__main__":
    settings.define_flags(options.CheckpointOptions)
    settings.define_flags(config.Decoding, aliases={"beams": "beam_size"})
    settings.define_flags(config.Training, only=["vocab"])
    cli.run(main)
