"""Small texts, vocabularies and models that several tests use."""

import collections
import io
import random
from pathlib import Path

import numpy as np
import sentencepiece

from apps.gpt2 import vocabulary
from apps.gpt2.examples import Example
from shared.storage import files
from tests.harness import Process

SIZES = {"num_layers": 2, "embedding_size": 24, "num_heads": 3, "dff": 40, "max_seq_len": 81}
_WORDS = "the The a heron Fox café found lost lantern near bridge and then Ångström said"
AWKWARD = [
    "The Heron's café, ÅNGSTRÖM and naïve 😀👩‍🔬 漢字",
    "  two  spaces,\ta tab and a\nline end ",
    "a ▁ block, ▁▁two, “quotes” and ﬁ",
    "one[SEP]two [SEP] three <0x41>",
    "",
]


def lines(count=300):
    draw = random.Random(0)
    return [
        " ".join(draw.choices(_WORDS.split(), k=draw.randint(3, 40))) + "." for _ in range(count)
    ]


def write_text(path, count=300):
    path.parent.mkdir(parents=True, exist_ok=True)
    ends = ["\n\n" if number % 10 == 9 else "\n" for number in range(count)]
    path.write_text("".join(map(str.__add__, lines(count), ends, strict=True)))
    return path


def learned():
    return vocabulary.learn(collections.Counter(vocabulary.words("\n".join(lines()))), 400)


def original_vocabulary():
    """With the original's options: normalized, a space in front, and no bytes."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=100,
        hard_vocab_limit=False,
        pad_id=0,
        unk_id=1,
        bos_id=-1,
        eos_id=-1,
        pad_piece="[PAD]",
        unk_piece="[UNK]",
        user_defined_symbols="[SEP],[BOS],[EOS]",
        minloglevel=2,
    )
    return vocabulary.parse(model.getvalue())


def examples(lengths, vocab_size):
    rows = [np.random.default_rng(n).integers(5, vocab_size, n + 1, np.int32) for n in lengths]
    return [Example(row[:-1], row[1:]) for row in rows]


def arrays(parameters, deviation=0.3):
    """Far from the initial values, so that every weight shows in the output."""
    draw = np.random.default_rng(1)
    return {
        name: (name.endswith("gamma") + draw.normal(0, deviation, entry.shape)).astype(np.float32)
        for name, entry in parameters.items()
    }


def command(name, *flags, cwd: Path | None = None):
    return Process([files.embedded(f"apps/gpt2/{name}"), *map(str, flags)], cwd=cwd)
