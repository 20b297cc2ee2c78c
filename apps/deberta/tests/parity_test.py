"""Exports and imports against transformers' DebertaV2 and RoBERTa, on padded rows."""

import json
import re

import h5py
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from apps.deberta import batching, exporting, names, objective, origin
from apps.deberta.batching import Masking
from apps.deberta.config import GENERATOR, Config
from apps.deberta.model import Network
from apps.deberta.task import PretrainingTask
from apps.deberta.tests import samples
from shared.errors import UserError
from shared.tf.layers import Dropout
from shared.tf.weights import Weights

MASKED_LM = {"electra_objective": False}
CASES = {
    "deberta": samples.config(embedding_size=32),
    "absolute": samples.config(
        **MASKED_LM,
        position_biased_input=True,
        type_vocab_size=2,
        position_buckets=0,
        conv_act="tanh",
        hidden_act="gelu_new",
    ),
    "plain": samples.config(**MASKED_LM, relative_attention=False, conv_kernel_size=0),
    "roberta": samples.config(**MASKED_LM, model_type="roberta"),
    "narrow_roberta": samples.config(model_type="roberta"),
}
WITH_GRADIENTS = ["deberta", "absolute", "roberta"]
ROWS = samples.rows()
TOKENS = sum(len(row.ids) for row in ROWS)
TEXT = "The café’s [MASK] sells 😀."


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("peer")
    for name, chosen in CASES.items():
        (home / name).mkdir()
        for role in chosen.model.roles:
            exporting.save(
                chosen, samples.arrays(chosen), samples.learned(), role, home / name / role
            )
    masks = [[part.tolist() for part in Masking(CASES["deberta"]).masks(row)] for row in ROWS]
    work = {"rows": [[row.ids.tolist(), row.segments.tolist()] for row in ROWS], "masks": masks}
    work |= {"cases": list(CASES), "with_gradients": WITH_GRADIENTS, "text": TEXT}
    (home / "work.json").write_text(json.dumps(work))
    samples.command("tests/peer_reference", "exports", home).succeeds()
    return home


def outputs(chosen, arrays, role, rows=ROWS):
    network = Network(chosen, Weights.of(arrays, tf.float32), role)
    hidden = network.read(batching.tokens(rows))[:TOKENS]
    return hidden, network.word_logits(hidden) if role == GENERATOR else None


@pytest.mark.parametrize("name", CASES)
def test_hidden_states_logits_and_token_ids(home, name):
    chosen, peer = CASES[name], np.load(home / f"{name}.npz")
    for role in chosen.model.roles:
        hidden, logits = outputs(chosen, samples.arrays(chosen), role)
        np.testing.assert_allclose(hidden, peer[f"{role} hidden"], atol=1e-4, rtol=0)
        if role == GENERATOR and name != "narrow_roberta":
            np.testing.assert_allclose(logits, peer[f"{role} logits"], atol=1e-4, rtol=0)
    assert samples.learned().encode_with_masks(TEXT)[0] == peer["ids"].tolist()


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_the_loss_and_its_gradients(home, name):
    chosen, peer = CASES[name], np.load(home / f"{name}.npz")
    task, tensors = (
        PretrainingTask(chosen, 1),
        tf.nest.map_structure(tf.constant, samples.arrays(chosen)),
    )
    shares = objective.shares(*np.sum([task.count(row) for row in ROWS], 0))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        means = (
            task.loss(Weights.of(tensors, tf.float32), task.batch(ROWS, None), Dropout()) * shares
        )
    assert objective.metrics(means.numpy(), chosen)["total_loss"] == pytest.approx(
        peer["loss"], 1e-5
    )
    for weight, gradient in tape.gradient(means, tensors).items():
        role, own = weight.split("/", 1)
        theirs = names.weight_names(chosen.model.sized_for(role), role)[own]
        if role != GENERATOR:
            theirs = theirs.removeprefix("deberta.")
        expected = peer[re.sub(r"^discriminator\.mask_predictions\.", "", f"{role}.{theirs}")]
        expected = (expected.T if names.is_transposed(own) else expected).reshape(gradient.shape)
        np.testing.assert_allclose(gradient, expected, atol=1e-4, rtol=1e-3, err_msg=weight)


@pytest.mark.parametrize("name", CASES)
def test_an_export_starts_a_run_with_the_same_weights(home, name):
    chosen = CASES[name]
    found = origin.of_weights(
        str(home / name / ("" if chosen.model.electra_objective else GENERATOR))
    )
    assert Config.of(samples.SIZES | found.settings).model == chosen.model
    loaded = found.weights(chosen.model)
    assert loaded.keys() == samples.arrays(chosen).keys()
    for weight, array in samples.arrays(chosen).items():
        np.testing.assert_allclose(loaded[weight], array, atol=1e-6, err_msg=weight)


def test_a_published_model_gives_its_own_logits(home):
    found = origin.of_weights(str(home / "published"))
    chosen = Config.of(found.settings | {"max_seq_length": 48})
    rows = [row._replace(ids=np.minimum(row.ids, 316)) for row in ROWS]
    _, logits = outputs(chosen, found.weights(chosen.model), GENERATOR, rows)
    expected = np.load(home / "published.npz")["logits"]
    np.testing.assert_allclose(logits[:, :317], expected, atol=1e-4, rtol=0)
    assert np.max(logits[:, 317:]) < -1000
    with pytest.raises(UserError, match="lacks the weight 1/"):
        found.weights(Config.of(found.settings | {"num_hidden_layers": 2}).model)


def test_weights_laid_out_like_keras_h5(home, tmp_path):
    chosen = CASES["absolute"]
    with h5py.File(tmp_path / "tf_model.h5", "w") as stored:
        path = home / "absolute/generator/model.safetensors"
        for name, array in safetensors.numpy.load_file(path).items():
            if "LayerNorm" in name:
                name = name.replace(".weight", ".gamma").replace(".bias", ".beta")
            elif array.ndim > 1 and "_embeddings" not in name:
                name, array = name.replace(".weight", ".kernel"), array.T
            name = name.replace(".", "/").replace("layer/", "layer_._")
            stored[f"{name.split('/')[0]}/tf_deberta_v2_for_masked_lm/{name}:0"] = array
    loaded = origin.of_weights(str(tmp_path), sizes=False).weights(chosen.model)
    np.testing.assert_equal(loaded, samples.arrays(chosen))
