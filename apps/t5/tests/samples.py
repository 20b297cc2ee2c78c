"""Small conversations, vocabularies and models that several tests use."""

import functools
import random

import numpy as np

from apps.t5 import parameters, vocabulary
from apps.t5.config import Config
from apps.t5.examples import Example
from shared.storage import files
from tests.harness import Process

# Wide enough for Adafactor to factor its second moments.
SIZES = {"d_model": 128, "d_ff": 160, "num_heads": 4, "d_kv": 8, "num_layers": 2}
_WORDS = (
    "the The a heron Fox café found lost lantern near bridge and then Ångström said Input: /b /n"
)


def sentences(count=200, most=12):
    draw = random.Random(0)
    return [" ".join(draw.choices(_WORDS.split(), k=draw.randint(1, most))) for _ in range(count)]


@functools.cache
def words():
    return vocabulary.learn(sentences(), 60)


def config(**values):
    return Config.of({**SIZES, "in_len": 192, "out_len": 24, "dropout": 0.0, **values})


def examples(count, longest=40, seed=0):
    draw = np.random.default_rng(seed)

    def ids(most):
        return np.append(draw.integers(3, words().size, draw.integers(0, most)), 1).astype(np.int32)

    return [Example(ids(longest), ids(10)) for _ in range(count)]


def arrays(model):
    draw = np.random.default_rng(1)

    def values(name, shape):
        if name.endswith(parameters.NORM):
            return draw.normal(1, 0.2, shape)
        is_table = name.endswith((parameters.EMBEDDING, parameters.POSITION_BIAS))
        return draw.normal(0, 1 if is_table else shape[0] ** -0.5, shape)

    declared = parameters.weights(model, words().table_size)
    return {name: values(name, shape).astype(np.float32) for name, shape, _ in declared}


def command(name, *flags, **options):
    # Importing TensorFlow here sets a level, which the command would take for the user's wish.
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3"}
    return Process([files.embedded(f"apps/t5/{name}"), *map(str, flags)], quiet, **options)
