"""Reads users' conversations, and writes turns as the one prompt that the model sees."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from apps.t5 import tsv
from apps.t5.config import Text
from shared.data import text
from shared.data.rows import BadRow, LeftOut, RowCheck
from shared.storage.file import File

# What the original's chat client puts first.
ORIGINAL_PREFIX = "Input: "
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
        if role.strip().lower() not in _ROLES:
            raise BadRow(f"message {number} has the role {role!r}, not one of {', '.join(_ROLES)}")
        found.append((role.strip().lower(), turn(content, rules), turn(content, rules, name)))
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
            yield from tsv.pairs(file, check, compression)
            continue
        for chat in text.json_rows(file, check, answered, compression):
            history: list[str] = []
            for role, content, in_prompt in chat:
                if role == "assistant" and history:
                    yield prompt(history, rules), content
                history.append(in_prompt)
