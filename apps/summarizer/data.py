"""Tokenized examples, as memory-mapped `datasets` tables. Raw text is tokenized once."""

import dataclasses
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow
import pyarrow.compute

from apps.summarizer.config import Text
from apps.summarizer.sources import Source
from apps.summarizer.tokenizer import Tokenizer
from shared.data import prepared
from shared.data.feed import batched
from shared.data.rows import RowCheck, report_left_out
from shared.errors import UserError
from shared.log import log
from shared.run.progress import counted
from shared.storage import cache

_TABLE = "examples.arrow"
_IDS = pyarrow.list_(pyarrow.int32())
_SCHEMA = pyarrow.schema({"input_ids": _IDS, "labels": _IDS, "reference": pyarrow.string()})


@dataclasses.dataclass(frozen=True)
class Examples:
    # Has input_ids and labels, and each whole `reference` if the source is raw text.
    table: datasets.Dataset
    fingerprint: str
    # How many documents and summaries the length limits cut, where that is known.
    cuts: Mapping[str, int]

    def __len__(self) -> int:
        return len(self.table)

    def lengths(self, column: str) -> Any:
        return pyarrow.compute.list_value_length(self.table.data.column(column)).to_numpy()


def texts(source: Source, text: Text, skip_bad_rows: bool) -> Iterator[str]:
    columns = (text.document_column, text.summary_column)
    return (cell for row in source.rows(columns, RowCheck(skip_bad_rows)) for cell in row)


def load(source: Source, text: Text, tokenizer: Tokenizer, skip_bad_rows: bool) -> Examples:
    if source.is_tokenized:
        examples = _load_tokenized(source, tokenizer)
    else:
        recipe = (source.fingerprint, dataclasses.asdict(text), tokenizer.fingerprint)
        folder, details = prepared.cached(
            ("summaries", recipe, skip_bad_rows),
            lambda folder: _tokenize(source, text, tokenizer, RowCheck(skip_bad_rows), folder),
        )
        report_left_out(details["left_out"])
        table = datasets.Dataset.from_file(str(folder / _TABLE))
        examples = Examples(table, source.fingerprint, details["cuts"])
    if not len(examples):
        raise UserError(f"--{source.flag}: no usable row in {source.files[0].path}.")
    cuts = ""
    if examples.cuts:
        limits = Text(**source.prepared["text"]) if source.prepared else text
        cuts = (
            f" {examples.cuts['documents']} documents are cut to {limits.max_input_length} tokens,"
            f" and {examples.cuts['summaries']} summaries to {limits.max_target_length}."
        )
    log.info("--%s: %d rows.%s", source.flag, len(examples), cuts)
    return examples


def _tokenize(
    source: Source, text: Text, tokenizer: Tokenizer, check: RowCheck, folder: Path
) -> dict[str, Any]:
    rows = counted(source.rows((text.document_column, text.summary_column), check), "row")
    cuts = {"documents": 0, "summaries": 0}
    with (folder / _TABLE).open("wb") as file, pyarrow.ipc.new_stream(file, _SCHEMA) as writer:
        for group in batched(rows, 1000):
            documents = [(text.prefix or "") + document for document, _ in group]
            summaries = [summary for _, summary in group]
            inputs, cut_inputs = tokenizer.encode(documents, text.max_input_length)
            labels, cut_labels = tokenizer.encode(summaries, text.max_target_length, targets=True)
            cuts["documents"] += cut_inputs
            cuts["summaries"] += cut_labels
            writer.write(pyarrow.record_batch([inputs, labels, summaries], schema=_SCHEMA))
    return {"cuts": cuts, "left_out": dict(check.left_out)}


def save(splits: Mapping[str, Examples], folder: Path) -> None:
    """As the original's DatasetDict, which also has a mask of ones."""

    def with_mask(batch: Any) -> Any:
        offsets = pyarrow.array(
            np.cumsum([0, *pyarrow.compute.list_value_length(batch["input_ids"]).to_numpy()]),
            pyarrow.int32(),
        )
        ones = pyarrow.ListArray.from_arrays(offsets, np.ones(offsets[-1].as_py(), np.int8))
        return batch.select(["input_ids", "labels"]).add_column(1, "attention_mask", ones)

    tables = datasets.DatasetDict({name: split.table for name, split in splits.items()})
    with tempfile.TemporaryDirectory() as work:
        spills = {name: f"{work}/{number}.arrow" for number, name in enumerate(splits)}
        masked = tables.with_format("arrow").map(with_mask, batched=True, cache_file_names=spills)
        masked.with_format(None).save_to_disk(folder)


def _load_tokenized(source: Source, tokenizer: Tokenizer) -> Examples:
    if source.prepared and source.prepared["tokenizer"] != tokenizer.fingerprint:
        raise UserError(
            f"{source.dataset} was tokenized for {source.prepared['model']}, and this model has "
            "another tokenizer. Run :preprocess again with this --model_checkpoint."
        )
    if not source.prepared:
        log.warning("%s does not name its tokenizer: it must be this model's.", source.dataset)
    try:
        shards = [datasets.Dataset.from_file(str(cache.local_file(f))) for f in source.files]
        table = datasets.concatenate_datasets(shards).select_columns(["input_ids", "labels"])
        for column in table.column_names:
            _check_ids(table.data.column(column), column, len(tokenizer.backend))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"Cannot use {source.dataset}: {error}") from error
    cuts = (
        source.prepared["cuts"].get(posixpath.basename(source.dataset)) if source.prepared else {}
    )
    return Examples(table, source.fingerprint, cuts or {})


def _check_ids(rows: Any, column: str, vocabulary_size: int) -> None:
    for chunk in filter(len, rows.chunks):
        if chunk.null_count or pyarrow.compute.list_value_length(chunk).to_numpy().min() == 0:
            raise ValueError(f"a row has no {column}.")
        ids = chunk.flatten().to_numpy()
        real = ids[ids != -100] if column == "labels" else ids
        if len(wrong := real[(real < 0) | (real >= vocabulary_size)]):
            raise ValueError(
                f"{column} holds {wrong[0]}, and the tokenizer has {vocabulary_size} pieces."
            )
