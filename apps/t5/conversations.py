"""Reads users' conversations, and writes turns as the one prompt that the model sees."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from apps.t5.config import Text
from shared.data import text
from shared.data.rows import BadRow, LeftOut, RowCheck
from shared.storage.file import File

# What the original's chat client puts first.
ORIGINAL_PREFIX = "Input: "
_PROMPTS = r"\W*(prompt|input|context|question|source|history)s?\W*"
_REPLIES = r"\W*(reply|replie|response|target|output|answer|completion)s?\W*"
_MOST_TITLE_LINES = 5
# How a spreadsheet saves a cell that holds quotes. Nobody types that, so it is safe to undo.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
_ROLES = ("system", "developer", "user", "assistant", "tool")
# A piece has at most 16 characters, so history beyond this would be cut anyway.
_CHARACTERS_PER_TOKEN = 32


def is_json(file: File) -> bool:
    return bool(re.search(r"\.(json|jsonl|ndjson)(\.\w+)?$", file.path, re.IGNORECASE))


def turn(content: str, rules: Text, speaker: str = "") -> str:
    marked = rules.newline_mark.join(content.strip().splitlines())
    return f"{speaker}: {marked}" if speaker else marked


def prompt(turns: Sequence[str], rules: Text) -> str:
    first, room = len(turns), rules.in_len * _CHARACTERS_PER_TOKEN
    while first and room > 0:
        first -= 1
        room -= len(turns[first]) + len(rules.turn_separator)
    return rules.prompt_prefix + rules.turn_separator.join(turns[first:])


def messages(row: dict[str, Any], rules: Text) -> list[tuple[str, str, str]]:
    """Each message's role, its content, and its form inside a prompt."""
    listed = text.field(row, "messages")
    if not isinstance(listed, list) or not listed or not all(isinstance(m, dict) for m in listed):
        raise BadRow('"messages" must be a list of objects, each with a role and a content')
    found = []
    for number, message in enumerate(listed, 1):
        fields = {key.strip().lower(): value for key, value in message.items()}
        fields["name"] = fields.get("name") or ""
        role, content, name = (
            text.text_value(text.field(fields, key), f"the {key} of message {number}")
            for key in ("role", "content", "name")
        )
        if role.lower() not in _ROLES:
            raise BadRow(f"message {number} has the role {role!r}, not one of {', '.join(_ROLES)}")
        found.append((role.lower(), turn(content, rules), turn(content, rules, name)))
    return found


def pairs(
    sources: Iterable[File], rules: Text, check: RowCheck, compression: str = ""
) -> Iterator[tuple[str, str]]:
    """Prompts and replies. A chat gives one pair for each answer of the assistant."""

    def answered(row: dict[str, Any]) -> list[tuple[str, str, str]]:
        chat = messages(row, rules)
        if not any(role == "assistant" for role, _, _ in chat[1:]):
            raise LeftOut("the assistant does not answer")
        return chat

    for file in sources:
        if not is_json(file):
            yield from _tsv_pairs(file, check, compression)
            continue
        for chat in text.json_rows(file, check, answered, compression):
            history: list[str] = []
            for role, content, in_prompt in chat:
                if role == "assistant" and history:
                    yield prompt(history, rules), content
                history.append(in_prompt)


def _cells(line: str) -> list[str]:
    # Spreadsheets add tabs for empty columns.
    cells = line.rstrip("\t").split("\t") if line.count("\t") > 1 else line.split("\t")
    return [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]


def _is_header(line: str, *names: str) -> bool:
    cells = _cells(line)
    matches = (re.fullmatch(name, cell, re.I) for name, cell in zip(names, cells, strict=True))
    return len(cells) == len(names) and all(matches)


def _tsv_pairs(file: File, check: RowCheck, compression: str) -> Iterator[tuple[str, str]]:
    filled = ((place, line) for place, line in text.lines(file, check, compression) if line.strip())
    start, header_rows, is_swapped = list(itertools.islice(filled, _MOST_TITLE_LINES + 1)), 0, False
    for count, (_, line) in enumerate(start, 1):
        if _is_header(line, _PROMPTS, _REPLIES) or _is_header(line, _REPLIES, _PROMPTS):
            header_rows, is_swapped = count, _is_header(line, _REPLIES, _PROMPTS)
        # A title fills one cell.
        if header_rows or any(_cells(line)[1:]):
            break
    for number, (place, line) in enumerate(itertools.chain(start, filled)):
        with check.row(place):
            if number < header_rows:
                raise LeftOut("the header, or a title above it")
            if len(cells := _cells(line)) != 2:
                tabs = line.count("\t") or "no"
                raise BadRow(f"{tabs} tabs, but a row is a prompt, one tab and a reply")
            yield (cells[1], cells[0]) if is_swapped else (cells[0], cells[1])
