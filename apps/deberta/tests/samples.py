"""Small models, rows and texts that several tests use."""

import functools
from pathlib import Path

import numpy as np

from apps.deberta import tokenizer
from apps.deberta.config import Config
from apps.deberta.parameters import parameters
from apps.deberta.rows import Row
from shared.storage import files
from tests.harness import Process

SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "embedding_size": 48,
    "intermediate_size": 40,
    "num_attention_heads": 3,
    "generator_layers": 0.5,
    "vocab_size": 320,
    "max_seq_length": 48,
    "max_position_embeddings": 64,
    "position_buckets": 12,
    "disentangled_gradients": True,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
TINY = [
    *("--preset=demo", "--num_hidden_layers=1", "--hidden_size=32", "--embedding_size=32"),
    *("--intermediate_size=32", "--max_seq_length=32", "--num_warmup_steps=2"),
]


def config(**changes):
    return Config.of(SIZES | changes)


def arrays(chosen, deviation=0.2):
    """Far from the initial values, so that every weight shows in the output."""
    draw = np.random.default_rng(1)
    return {
        name: (name.endswith("gamma") + draw.normal(0, deviation, entry.shape)).astype(np.float32)
        for name, entry in parameters(chosen.model).items()
    }


def rows(lengths=(48, 7, 30, 3, 11)):
    def row(length):
        ids = [1, *np.random.default_rng(length).integers(5, 320, length - 2), 2]
        return Row(np.array(ids), (np.arange(length) > length // 2).astype(int), (length,))

    return list(map(row, lengths))


def text():
    return Path(files.embedded("apps/deberta/demo/validation.txt")).read_text()


@functools.cache
def learned():
    return tokenizer.learn(text().splitlines(), 320)


def command(name, *flags, **options):
    return Process([files.embedded(f"apps/deberta/{name}"), *map(str, flags)], **options)
