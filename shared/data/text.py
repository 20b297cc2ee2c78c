"""Reads users' text files: UTF-8 with any line ends, perhaps gzipped; lines or JSON objects."""

import contextlib
import gzip
import io
import itertools
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

from shared.data.rows import BadRow, RowCheck
from shared.errors import UserError
from shared.storage import cache, files
from shared.storage.file import File

T = TypeVar("T")

MAX_LINE_CHARACTERS = 64_000_000
MAX_ARRAY_CHARACTERS = 1_000_000_000
STANDARD_INPUT = File("standard input", 0)


def input_files(patterns: str) -> list[File]:
    """What --input names. A dash is standard input."""
    return [STANDARD_INPUT] if patterns == "-" else files.expand(patterns, "input")


@contextlib.contextmanager
def _opened(file: File, compression: str = "") -> Iterator[TextIO]:
    """`compression` is GZIP or ZLIB. Without it, the file's name decides."""
    source = os.dup(0) if file is STANDARD_INPUT else cache.local_file(file)
    compression = compression or ("GZIP" if file.path.lower().endswith(".gz") else "")
    opener: Any = {"": open, "GZIP": gzip.open, "ZLIB": _open_zlib}[compression]
    try:
        # Undecodable bytes pass through, so that `utf8` can name their line.
        with opener(source, "rt", encoding="utf-8-sig", errors="surrogateescape") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(
            f"{file.path} is not a whole {compression.lower()} file: {error}."
        ) from error


def _open_zlib(path: Path, mode: str, encoding: str, errors: str) -> TextIO:
    """The standard library has no file object for this format."""
    plain, inflater = tempfile.TemporaryFile(), zlib.decompressobj()  # noqa: SIM115
    with path.open("rb") as packed:
        while chunk := packed.read(1 << 16):
            plain.write(inflater.decompress(chunk))
    if not inflater.eof or inflater.unused_data:
        raise EOFError("its end is cut off, or is followed by other data")
    plain.seek(0)
    return io.TextIOWrapper(plain, encoding, errors)


def utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("the text is not valid UTF-8") from None
    return text


def _numbered(file: File, stream: TextIO) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        place = f"{file.path}, line {number}"
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(f"{place} is longer than {MAX_LINE_CHARACTERS:,} characters.")
        yield place, line


def lines(file: File, check: RowCheck, compression: str = "") -> Iterator[tuple[str, str]]:
    """Each line's place, for messages, and its text without the line end. Blank ones too."""
    with _opened(file, compression) as stream:
        for place, line in _numbered(file, stream):
            with check.row(place):
                if "\0" in line:
                    raise BadRow("the text has a NUL character, so it may be UTF-16, not UTF-8")
                yield place, utf8(line).removesuffix("\n")


def parse_json(text: str) -> Any:
    try:
        return json.loads(utf8(text))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise BadRow(f"not valid JSON ({error.msg}: {where}column {error.colno})") from None
    except (RecursionError, ValueError):
        raise BadRow("the JSON nests deeper, or has longer numbers, than Python reads") from None


def json_rows(
    file: File, check: RowCheck, convert: Callable[[dict[str, Any]], T], compression: str = ""
) -> Iterator[T]:
    """Converts each object of a JSON Lines file, or of a file that is one JSON array.

    `convert` gets lower-case keys, and may raise BadRow or LeftOut.
    """
    with _opened(file, compression) as stream:
        filled = ((place, line) for place, line in _numbered(file, stream) if line.strip())
        first = next(filled, None)
        if first is None:
            return
        rows: Iterator[tuple[str, Any]] = itertools.chain([first], filled)
        is_array = first[1].lstrip().startswith("[")
        if is_array:
            rows = _array_items(file, first[1] + stream.read(MAX_ARRAY_CHARACTERS + 1))
        for place, row in rows:
            with check.row(place):
                value = row if is_array else parse_json(row.rstrip())
                if not isinstance(value, dict):
                    raise BadRow("expected a JSON object")
                yield convert({key.strip().lower(): field for key, field in value.items()})


def _array_items(file: File, text: str) -> Iterator[tuple[str, Any]]:
    if len(text) > MAX_ARRAY_CHARACTERS:
        raise UserError(
            f"{file.path} is one JSON array of over {MAX_ARRAY_CHARACTERS:,} characters. "
            "Save it as JSON Lines, an object per line."
        )
    try:
        items = parse_json(text)
    except BadRow as problem:
        raise UserError(f"{file.path} starts as a JSON array, but: {problem}.") from None
    return ((f"{file.path}, item {number}", item) for number, item in enumerate(items, 1))


def field(row: dict[str, Any], name: str) -> Any:
    if name not in row:
        raise BadRow(f'no "{name}" field (found: {", ".join(row) or "none"})')
    return row[name]


def text_value(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise BadRow(f"{what} is {json.dumps(value)[:40]} instead of text")
    return utf8(value)
