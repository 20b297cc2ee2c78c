"""How some original trainers spell flags, `--num-layers 8 --graph-mode True`, in absl's."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from absl import flags

from shared import cli

_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0"], "false"),
}


def respell(arguments: Sequence[str], known: flags.FlagValues) -> list[str]:
    respelled, remaining = [], list(arguments)
    while remaining:
        argument = remaining.pop(0)
        name, has_value, value = argument.removeprefix("--").partition("=")
        name = name.replace("-", "_")
        if not argument.startswith("--") or name not in known:
            respelled.append(argument)
            continue
        is_boolean = known[name].boolean
        if not has_value and remaining and (not is_boolean or remaining[0].lower() in _TRUTH):
            has_value, value = "=", remaining.pop(0)
        if is_boolean:
            value = _TRUTH.get(value.lower(), value)
        respelled.append(f"--{name}{has_value}{value}")
    return respelled


def run(main: Callable[[], None]) -> NoReturn:
    cli.run(main, lambda arguments: respell(arguments, flags.FLAGS))
