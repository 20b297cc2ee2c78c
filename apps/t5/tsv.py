"""Rows of a prompt, a tab and a reply: bare as the original has them, or from a spreadsheet."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shared.data import text
from shared.data.rows import BadRow, RowCheck
from shared.storage.file import File

_PROMPTS = r"\W*(prompt|input|context|question|source|history)s?\W*"
_REPLIES = r"\W*(reply|replie|response|target|output|answer|completion)s?\W*"
_MOST_TITLE_LINES = 5
# How a spreadsheet saves a cell that holds quotes. Nobody types that, so it is safe to undo.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')

# Each one's place and text.
Lines = Iterator[tuple[str, str]]


class _Columns(NamedTuple):
    prompt: int = 0
    reply: int = 1
    width: int = 2
    # A quoted header shows that every cell is quoted.
    all_quoted: bool = False

    def pick(self, line: str) -> tuple[str, str]:
        cells = line.split("\t")
        # Spreadsheets add tabs for empty columns.
        if len(cells) < self.width or any(cells[self.width :]):
            layout = "the header has" if self.width > 2 else "a prompt and a reply take"
            raise BadRow(f"{len(cells) - 1 or 'no'} tabs, but {layout} {self.width - 1}")
        return self._text(cells[self.prompt]), self._text(cells[self.reply])

    def _text(self, cell: str) -> str:
        is_quoted = re.fullmatch('".*"', cell) if self.all_quoted else _QUOTED.fullmatch(cell)
        return cell[1:-1].replace('""', '"') if is_quoted else cell


def _header(line: str) -> _Columns | None:
    cells = line.rstrip("\t").split("\t")
    prompts, replies = (
        [index for index, cell in enumerate(cells) if re.fullmatch(names, cell, re.IGNORECASE)]
        for names in (_PROMPTS, _REPLIES)
    )
    if len(prompts) == len(replies) == 1:
        return _Columns(prompts[0], replies[0], len(cells), cells[prompts[0]].startswith('"'))
    return None


def _rows(file: File, check: RowCheck, compression: str) -> tuple[_Columns | None, Lines]:
    """The header, if there is one, and the filled lines below it."""
    filled = ((place, line) for place, line in text.lines(file, check, compression) if line.strip())
    start = []
    for place, line in itertools.islice(filled, _MOST_TITLE_LINES + 1):
        start.append((place, line))
        if found := _header(line):
            check.left_out["the header, or a title above it"] += len(start)
            return found, filled
        # A title fills one cell.
        if any(line.split("\t")[1:]):
            break
    return None, itertools.chain(start, filled)


def _picked(columns: _Columns, lines: Lines, check: RowCheck) -> Iterator[tuple[str, str]]:
    for place, line in lines:
        with check.row(place):
            yield columns.pick(line)


def pairs(file: File, check: RowCheck, compression: str) -> Iterator[tuple[str, str]]:
    header, lines = _rows(file, check, compression)
    return _picked(header or _Columns(), lines, check)


def prompts(file: File, check: RowCheck) -> Iterator[str]:
    """Without a header, a line is a prompt up to any tab."""
    # Looking for a header reads ahead, which would keep someone who types waiting.
    if file is text.STANDARD_INPUT:
        header, lines = None, text.lines(file, check)
    else:
        header, lines = _rows(file, check, "")
    if header:
        return (prompt for prompt, _ in _picked(header, lines, check))
    return (line.partition("\t")[0] for _, line in lines if line.strip())
