"""The command line around the flags: --help, flag files, and what a run remembers of it."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from absl import flags

from shared import settings
from shared.errors import UserError

_WIDTH = 100


def _own_flags() -> dict[str, flags.Flag]:
    return {flag.name: flag for flag in flags.FLAGS.get_flags_for_module(sys.argv[0])}


def help_text(introduction: str) -> str:
    groups: dict[str, list[str]] = {}
    for name, flag in _own_flags().items():
        if name not in settings.ALIASES:
            others = [alias for alias, meant in settings.ALIASES.items() if meant == name]
            spellings = ", ".join(f"--{each}" for each in (name, *others))
            default = (
                "" if flag.default in (None, "") or flag.default is False else f" [{flag.default}]"
            )
            words = textwrap.fill(
                flag.help, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
            title = settings.GROUPS.get(name, "This command")
            groups.setdefault(title, []).append(f"  {spellings}{default}\n{words}")
    sections = [f"{title}:\n" + "\n".join(entries) for title, entries in groups.items()]
    ending = "--flagfile=FILE reads flags from a file, one on each line, or from a run's run.json."
    return "\n\n".join([introduction.strip(), *sections, ending])


def expand_flagfiles(arguments: Sequence[str]) -> list[str]:
    expanded, remaining = [], list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not (named := re.fullmatch(r"--?flagfile(?:=(.*))?", argument)):
            expanded.append(argument)
            continue
        path = Path(named[1] or (remaining.pop(0) if remaining else "")).expanduser()
        try:
            if path.suffix == ".json":
                expanded += json.loads(path.read_text())["flags"]
            else:
                expanded += flags.FLAGS.read_flags_from_files([f"--flagfile={path}"])
        except (flags.Error, OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"--flagfile: cannot read flags from {path}: {error}") from error
    return expanded


def remembered_flags(earlier: Iterable[str]) -> list[str]:
    """Those of a run's earlier commands, outranked by this one's."""
    typed = {argument.partition("=")[0]: argument for argument in earlier}
    for name, flag in _own_flags().items():
        # An alias shares its flag's value.
        if flag.present and name not in settings.ALIASES:
            typed[f"--{name}"] = f"--{name}={flag.value}"
    return list(typed.values())
