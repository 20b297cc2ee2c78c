"""Rows of a prompt, a tab and a reply: bare as the original has them, or from a spreadsheet."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shared.data import text
from shared.data.rows import BadRow, LeftOut, RowCheck
from shared.storage.file import File

_PROMPTS = r"\W*(prompt|input|context|question|source|history)s?\W*"
_REPLIES = r"\W*(reply|replie|response|target|output|answer|completion)s?\W*"
_MOST_TITLE_LINES = 5
# How a spreadsheet saves a cell that holds quotes. Nobody types that, so it is safe to undo.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')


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


def pairs(file: File, check: RowCheck, compression: str) -> Iterator[tuple[str, str]]:
    filled = ((place, line) for place, line in text.lines(file, check, compression) if line.strip())
    start, columns, above = list(itertools.islice(filled, _MOST_TITLE_LINES + 1)), _Columns(), 0
    for count, (_, line) in enumerate(start, 1):
        if found := _header(line):
            columns, above = found, count
        # A title fills one cell.
        if any(line.split("\t")[1:]):
            break
    for number, (place, line) in enumerate(itertools.chain(start, filled)):
        with check.row(place):
            if number < above:
                raise LeftOut("the header, or a title above it")
            yield columns.pick(line)
