"""Our data and settings as a task and a model of the t5 library."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import seqio
import t5.data
import t5.models
import tensorflow as tf

from apps.t5 import vocabulary
from apps.t5.config import Config


def library_vocabulary(folder: str | Path) -> Any:
    return t5.data.SentencePieceVocabulary(f"{folder}/{vocabulary.FILE}", vocabulary.EXTRA_IDS)


def register_task(name: str, records: Sequence[str], words: Any) -> str:
    """Over our tokenized records. Returns a form of `name` that seqio accepts."""
    name, sides = re.sub(r"\W", "_", name), ("inputs", "targets")
    ids = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)

    def as_int32(dataset: tf.data.Dataset) -> tf.data.Dataset:
        return dataset.map(
            lambda example: {side: tf.cast(example[side], tf.int32) for side in sides}
        )

    seqio.TaskRegistry.add(
        name,
        source=seqio.TFExampleDataSource({"train": list(records)}, dict.fromkeys(sides, ids)),
        preprocessors=[as_int32],
        output_features=dict.fromkeys(sides, seqio.Feature(words)),
        # The original's, over lines. The library's 1000 would leave conversations in file order.
        shuffle_buffer_size=600_000,
    )
    return name


def model(folder: str, config: Config, rows: int, **options: Any) -> Any:
    """`rows` is the batch size. `options` go to t5.models.MtfModel."""
    return t5.models.MtfModel(
        model_dir=folder,
        batch_size=rows,
        sequence_length={"inputs": config.text.in_len, "targets": config.text.out_len},
        learning_rate_schedule=config.training.learning_rate,
        **{"tpu": None, **options},
    )
