"""Holds our ids, logits, loss and greedy replies against transformers'."""

import json

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

from apps.t5 import decoding
from apps.t5.config import Decoding
from apps.t5.examples import Example
from apps.t5.inference import Reader
from apps.t5.tests.samples import command
from apps.t5.vocabulary import EOS_ID

LIMIT = 20


def assert_agree(models, texts, scratch):
    """`models` maps what transformers loads to our Trained."""
    (scratch / "texts.json").write_text(json.dumps(texts))
    command(
        "tests/peer_reference", scratch / "texts.json", scratch / "peer.npz", *models
    ).succeeds()
    theirs = np.load(scratch / "peer.npz")
    for number, trained in enumerate(models.values()):
        reader = Reader(trained.config.model, trained.state.weights, tf.float32)
        rows = [
            Example(*(np.array([*trained.vocabulary.encode(t), EOS_ID]) for t in pair))
            for pair in texts
        ]
        side, memory = reader.encode([example.inputs for example in rows])
        context, entropy, worst = reader.start(side, memory), 0, 0
        replies = decoding.replies(reader, context, range(len(rows)), Decoding(), LIMIT)
        for row, example in enumerate(rows):
            assert example.inputs.tolist() == theirs[f"{number} {row} inputs"].tolist()
            assert example.targets.tolist() == theirs[f"{number} {row} targets"].tolist()
            assert replies[row] == [i for i in theirs[f"{number} {row} greedy"] if i != EOS_ID]
            own, expected = context.rows([row]), theirs[f"{number} {row} logits"]
            for token, logits in zip([0, *example.targets[:-1]], expected, strict=True):
                ours, own = reader.step(np.array([token]), own)
                worst = max(worst, np.abs(ours[0] - logits).max())
            entropy -= scipy.special.log_softmax(expected, 1)[
                range(len(expected)), example.targets
            ].sum()
        print(f"{list(models)[number]}: logits differ by at most {worst:.1e}.")
        assert worst < 1e-3
        assert reader.cross_entropy(rows, memory) == pytest.approx(entropy, rel=1e-5)
