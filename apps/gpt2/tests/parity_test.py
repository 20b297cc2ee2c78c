"""Against transformers and torch: exports, an import, gradients, AdamW and Muon."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from apps.gpt2 import batching, conversion, hugging_face, optimizers, sampling
from apps.gpt2.config import Config, Sampling, Training
from apps.gpt2.examples import Example
from apps.gpt2.model import Network
from apps.gpt2.parameters import parameters
from apps.gpt2.task import NextTokenTask
from apps.gpt2.tests import samples
from apps.gpt2.trained import Trained
from shared.errors import UserError
from shared.run.options import CheckpointOptions
from shared.tf.layers import Dropout
from shared.tf.weights import Weights

TEXTS = ["The heron found a lantern near the café", *samples.lines(20), *samples.AWKWARD]
SHAPES = {"wide/kernel": (16, 48), "tall/kernel": (48, 16), "words": (20, 8), "bias": (8,)}
GRADIENTS = {
    name: np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)
    for name, shape in SHAPES.items()
}


def load(folder):
    return Trained.load(CheckpointOptions(str(folder)), "", "")


def made(words, **more):
    chosen = Config.of(samples.SIZES | {"vocab_size": len(words.pieces)} | more)
    return Trained(chosen, words, samples.arrays(parameters(chosen.model)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("peer")


@pytest.fixture(scope="module")
def models(folder):
    models = {
        "learned": made(samples.learned(), activation="gelu", norm_epsilon=0.01),
        "original": made(samples.original_vocabulary()),
    }
    for name, trained in models.items():
        (folder / name).mkdir()
        hugging_face.save(trained, folder / name)
    (folder / "texts.json").write_text(json.dumps(TEXTS))
    np.savez(folder / "gradients.npz", **GRADIENTS)
    samples.command("tests/peer_reference", "parity", folder).succeeds()
    return models | {"published": load(folder / "published")}


@pytest.fixture(params=["learned", "original", "published"])
def name(request):
    return request.param


@pytest.fixture
def peer(folder, models, name):
    answers = json.loads((folder / name / "peer.json").read_text())
    return answers | dict(np.load(folder / name / "peer.npz"))


def test_token_ids(models, name, peer):
    words = models[name].vocabulary
    start = [] if name == "published" else [words.bos_id]
    for text, ids, decoded in zip(TEXTS, peer["ids"], peer["decoded"], strict=True):
        # transformers puts such a vocabulary's space after each mark too.
        if not (words.adds_space and "[SEP]" in text):
            assert start + words.encode(text) == ids, text
        if name == "learned":
            assert decoded == text


def test_logits_and_gradients(models, name, peer):
    trained, ids = models[name], np.array(peer["ids"][0])
    chosen, batch = trained.config, batching.batch([Example(ids[:-1], ids[1:])])
    tensors = {name: tf.constant(array) for name, array in trained.arrays.items()}
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        weights = Weights.of(tensors, tf.float32)
        loss = NextTokenTask(chosen, 1, tf.float32).loss(weights, batch, Dropout()) / len(ids[1:])
    network = Network(chosen.model, weights)
    logits = network.logits(network.read(batch.tokens))[: len(ids) - 1]
    np.testing.assert_allclose(logits, peer["logits"][:-1], atol=1e-4, rtol=0)
    gradients = conversion.to_hugging_face(tape.gradient(loss, tensors), chosen.model.num_layers)
    for weight, gradient in gradients.items():
        np.testing.assert_allclose(gradient, peer[weight], atol=1e-5, rtol=1e-3, err_msg=weight)


def test_greedy_text(models, name, peer):
    trained, prompt, words = models[name], peer["ids"][0], models[name].vocabulary
    tensors = {name: tf.constant(array) for name, array in trained.arrays.items()}
    rules = Sampling(12, temperature=0.0)
    [new] = sampling.Sampler(
        trained.config.model, tensors, tf.float32, rules, words.eos_id, frozen=True
    )([prompt])
    assert prompt + new == peer["greedy"]
    if name != "learned":
        # Random weights write broken UTF-8, which the two libraries mark in different ways.
        assert TEXTS[0] + sampling.continuation(words, prompt, new) == peer["greedy_text"]


def test_an_export_can_be_imported_again(models, name, tmp_path):
    hugging_face.save(models[name], tmp_path)
    again = load(tmp_path)
    assert again.vocabulary.encode(TEXTS[0]) == models[name].vocabulary.encode(TEXTS[0])
    np.testing.assert_equal(again.arrays, models[name].arrays)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"model_type": "bert"}, "model_type 'bert'"),
        ({"activation_function": "swish"}, "uses swish"),
        ({"n_layer": 3}, "lacks the weight 2/"),
    ],
)
def test_another_kind_of_model_is_refused(folder, models, tmp_path, change, message):
    path = shutil.copytree(folder / "published", tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load(path.parent)


@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_optimizers(folder, models, kind):
    variables = {name: tf.Variable(tf.ones(shape)) for name, shape in SHAPES.items()}
    optimizer = optimizers.make(variables, Training(optimizer=kind), tf.float32)
    for step in range(4):
        gradients = {name: tf.constant(steps[step]) for name, steps in GRADIENTS.items()}
        tf.function(optimizer.apply)(gradients, tf.constant(0.05), tf.constant(step + 1.0))
    for name, variable in variables.items():
        theirs = np.load(folder / "moved.npz")[f"{kind} {name}"]
        # torch's Muon always iterates in bfloat16.
        tolerance = 0.03 if kind == "muon" and name.endswith("kernel") else 1e-4
        assert np.linalg.norm(variable - 1 - theirs) < tolerance * np.linalg.norm(theirs), name
