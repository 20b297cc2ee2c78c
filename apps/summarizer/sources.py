"""What a data flag names, and its rows of raw text: JSON Lines, CSV, Parquet or a DatasetDict."""

import csv
import dataclasses
import functools
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow
import pyarrow.parquet

from shared.data import fingerprint, prepared, text
from shared.data.rows import BadRow, RowCheck
from shared.errors import UserError
from shared.storage import cache, files
from shared.storage.file import File

DATASET_DICT = "dataset_dict.json"
_DATASET = "state.json"
_MOST_TITLE_LINES = 20


def splits(folder: str) -> list[str] | None:
    """None unless `folder` is a DatasetDict that `save_to_disk` wrote."""
    index = files.join(folder, DATASET_DICT)
    return files.read_json(index)["splits"] if files.stat(index) else None


@dataclasses.dataclass(frozen=True)
class Source:
    flag: str
    files: list[File]
    # The folder of a saved Dataset, if that is what the flag names.
    dataset: str = ""

    @classmethod
    def of(cls, patterns: str, flag: str, split: str) -> "Source":
        """A DatasetDict stands for its `split`."""
        found = files.expand(patterns, flag)
        folder = files.resolve(patterns)
        names = {file.path.removeprefix(f"{folder}/") for file in found}
        if DATASET_DICT in names:
            if split not in (present := splits(folder) or []):
                raise UserError(
                    f"--{flag}: {folder} has no {split} split (found: {', '.join(present)})."
                )
            return cls.of(files.join(folder, split), flag, split)
        if _DATASET in names:
            shards = files.read_json(files.join(folder, _DATASET))["_data_files"]
            paths = [files.join(folder, shard["filename"]) for shard in shards]
            by_path = {file.path: file for file in found}
            if missing := [path for path in paths if path not in by_path]:
                raise UserError(f"--{flag}: {missing[0]} is missing.")
            return cls(flag, [by_path[path] for path in paths], folder)
        return cls(flag, found)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint.fingerprint(self.files)

    @functools.cached_property
    def is_tokenized(self) -> bool:
        if not (self.dataset and self.files):
            return False
        return "input_ids" in _arrow(self.files[0]).schema.names

    @functools.cached_property
    def prepared(self) -> dict[str, Any] | None:
        """How :preprocess made these ids, if it did."""
        if not self.is_tokenized:
            return None
        return prepared.description(posixpath.dirname(self.dataset))

    def rows(self, columns: Sequence[str], check: RowCheck) -> Iterator[list[str]]:
        """A saved Dataset's rows come as they are, as in the original."""
        for file in self.files:
            for row in read(file, columns, check):
                if self.dataset:
                    yield row
                elif all(cells := [cell.strip() for cell in row]):
                    yield cells
                else:
                    # That is how a table spells a null.
                    check.left_out[f'"{columns[cells.index("")]}" is empty'] += 1


def _arrow(file: File) -> Any:
    try:
        return pyarrow.ipc.open_stream(pyarrow.memory_map(str(cache.local_file(file))))
    except pyarrow.ArrowException as error:
        raise UserError(f"{file.path} is not an Arrow file: {error}") from error


def _no_column(column: str, found: Iterable[str]) -> str:
    return (
        f'no column "{column}" (found: {", ".join(found) or "none"}); '
        "--document_column and --summary_column name the columns"
    )


def _picker(columns: Sequence[str]) -> Callable[[dict[str, Any]], list[str]]:
    def pick(row: dict[str, Any]) -> list[str]:
        values = []
        for column in columns:
            if column.lower() not in row:
                raise BadRow(_no_column(column, row))
            if not isinstance(value := row[column.lower()], str):
                kind = "null" if value is None else f"of type {type(value).__name__}"
                raise BadRow(f'"{column}" is {kind} instead of text')
            values.append(text.utf8(value))
        return values

    return pick


def read(file: File, columns: Sequence[str], check: RowCheck) -> Iterator[list[str]]:
    """The texts in `columns` of each row. Column names match in any case."""
    suffix = posixpath.splitext(file.path.lower().removesuffix(".gz"))[1]
    if suffix in (".csv", ".tsv"):
        return _delimited(file, columns, check)
    if suffix in (".parquet", ".arrow"):
        return _columnar(file, columns, check, suffix)
    return text.json_rows(file, check, _picker(columns))


def _header(file: File, names: Sequence[str], columns: Sequence[str]) -> list[str]:
    header = [name.strip().lower() for name in names]
    for column in columns:
        if column.lower() not in header:
            raise UserError(f"{file.path}: {_no_column(column, names)}.")
        if header.count(column.lower()) > 1:
            raise UserError(f'{file.path} has more than one column "{column}".')
    return header


def _find_header(first_lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str]:
    """The index of the line that names `columns`, and its separator. Else the first with text."""
    wanted = {column.lower() for column in columns}
    for (index, line), separator in itertools.product(enumerate(first_lines), ",;\t|"):
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
        if wanted <= {cell.strip().lower() for cell in cells}:
            return index, separator
    index = next(index for index, line in enumerate(first_lines) if line.strip())
    return index, max(",;\t|", key=first_lines[index].count)


def _delimited(file: File, columns: Sequence[str], check: RowCheck) -> Iterator[list[str]]:
    csv.field_size_limit(text.MAX_LINE_CHARACTERS)
    lines = (f"{line}\n" for _, line in text.lines(file, check))
    first_lines = list(itertools.islice(lines, _MOST_TITLE_LINES + 1))
    if not "".join(first_lines).strip():
        raise UserError(f"{file.path} has no header in its first {_MOST_TITLE_LINES} lines.")
    above, separator = _find_header(first_lines, columns)
    lines_on = itertools.chain(first_lines[above:], lines)
    reader = csv.reader(lines_on, delimiter=separator, skipinitialspace=True, strict=True)
    pick = _picker(columns)
    header: list[str] = []
    while True:
        with check.row(f"{file.path}, line {above + reader.line_num + 1}"):
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise BadRow(f"not valid CSV ({error})") from None
            if cells is None:
                return
            if not header:
                header = _header(file, cells, columns)
            elif any(cell.strip() for cell in cells):
                if len(cells) != len(header):
                    raise BadRow(
                        f"{len(header)} cells were expected, as in the header, not {len(cells)}"
                    )
                yield pick(dict(zip(header, cells, strict=True)))


def _columnar(
    file: File, columns: Sequence[str], check: RowCheck, suffix: str
) -> Iterator[list[str]]:
    pick = _picker(columns)
    try:
        if suffix == ".parquet":
            table = pyarrow.parquet.ParquetFile(cache.local_file(file))
            names, batches = table.schema_arrow.names, table.iter_batches(1000)
        else:
            batches = _arrow(file)
            names = batches.schema.names
        header = _header(file, names, columns)
        wanted = sorted({header.index(column.lower()) for column in columns})
        rows = (row for batch in batches for row in batch.select(wanted).to_pylist())
        for number, row in enumerate(rows, 1):
            with check.row(f"{file.path}, row {number}"):
                yield pick({name.strip().lower(): value for name, value in row.items()})
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {file.path}: {error}") from error
