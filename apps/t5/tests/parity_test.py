"""Our model and update against transformers and against stock t5.models.MtfModel."""

import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

from apps.t5 import (
    batching,
    decoding,
    definition,
    examples,
    hugging_face,
    inference,
    library,
    mesh_folder,
    plan,
    pretrained,
    tpu,
)
from apps.t5.config import Decoding, Devices
from apps.t5.engine import Engine
from apps.t5.inference import Reader
from apps.t5.mesh import Mesh
from apps.t5.pretrained import Trained
from apps.t5.state import State
from apps.t5.tests import samples
from apps.t5.tests.agreement import assert_agree
from apps.t5.vocabulary import EOS_ID
from shared.data import prepared
from shared.errors import UserError


def trained(**values):
    config = samples.config(**values)
    return Trained(config, samples.words(), State(samples.arrays(config.model)))


def saved(model, folder):
    folder.mkdir()
    mesh_folder.save(model.config, model.vocabulary, model.state, folder)
    return str(folder)


def test_both_versions_are_transformers(tmp_path):
    models = {}
    for version in ("1.0", "1.1"):
        model, folder = trained(version=version), tmp_path / version
        folder.mkdir()
        hugging_face.save(model.config, model.vocabulary, model.state.weights, folder)
        models[folder] = Trained.load(str(folder))
        np.testing.assert_equal(models[folder].state.weights, model.state.weights)
    short = samples.sentences(6)
    # The long prompt reaches the farthest position bucket.
    assert_agree(
        models,
        [*zip(short[:3], short[3:], strict=True), (" ".join(samples.sentences(30)), "a")],
        tmp_path,
    )


def test_the_vocabulary_is_the_librarys(tmp_path):
    words = samples.words()
    (tmp_path / "spiece.model").write_bytes(words.content)
    theirs = library.library_vocabulary(tmp_path)
    assert words.size == theirs.vocab_size
    for text in [
        *samples.sentences(20),
        "a <extra_id_0> b <extra_id_99>",
        " two  {spaces} 漢字",
        "",
    ]:
        assert words.encode(text) == theirs.encode(text)
        assert words.decode([*words.encode(text), 250]) == theirs.decode([*words.encode(text), 250])


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_updates_equal_stock_mtfmodels(version, tmp_path):
    model, drawn = trained(version=version, num_layers=1, z_loss=0.01), samples.examples(60)
    config, words, start = model.config, model.vocabulary, saved(model, tmp_path / "start")
    prepared.deal(map(examples.Example.record, drawn), [tmp_path / "records"])
    task = library.register_task(
        f"parity-{version}", [f"{tmp_path}/records"], library.library_vocabulary(start)
    )
    in_order = ["mesh_train_dataset_fn.shuffle = False"]
    library.model(f"{tmp_path}/stock", config, 2, extra_gin_bindings=in_order).finetune(
        task, 3, start
    )
    stock = Trained.load(f"{tmp_path}/stock", vocab=start).state
    assert stock.age == 3

    engine = Engine(config, words.size, Mesh(("cpu:0",), 1, tf.float32, 100), 0, 2)
    engine.load(model.state.weights)
    rows = examples.packed(drawn, config.text, lambda example: example)
    for age in range(3):
        engine.update(batching.microbatches([next(rows), next(rows)], 1, 100), age + 1, age)
    ours = State.of(engine.read(list(engine.shapes)), 3)
    assert ours.slots.keys() == stock.slots.keys()
    for name, slot in stock.slots.items():
        np.testing.assert_allclose(
            ours.slots[name], slot, rtol=1e-2, atol=1e-4 * slot.max(), err_msg=name
        )
    for name, before in model.state.weights.items():
        error = np.linalg.norm(ours.weights[name] - stock.weights[name])
        assert error < 2e-3 * np.linalg.norm(stock.weights[name] - before), name


def test_stock_mtfmodel_answers_as_we_do_from_our_folder(tmp_path):
    model = trained(version="1.1", num_layers=1, in_len=48, out_len=8)
    folder, prompts = saved(model, tmp_path / "model"), samples.sentences(2, 6)
    (tmp_path / "prompts").write_text("\n".join(prompts))
    library.model(folder, model.config, 2).predict(
        f"{tmp_path}/prompts",
        f"{tmp_path}/replies",
        temperature=0,
        vocabulary=library.library_vocabulary(folder),
    )
    reader, words = Reader(model.config.model, model.state.weights, tf.float32), model.vocabulary
    context = reader.start(*reader.encode([np.array([*words.encode(p), EOS_ID]) for p in prompts]))
    ours = [words.decode(ids) for ids in decoding.replies(reader, context, [0, 1], Decoding(), 8)]
    assert (tmp_path / "replies-0").read_text().splitlines() == [
        str(reply.encode()) for reply in ours
    ]


def test_parts_give_the_whole_groups_loss_and_logits(monkeypatch):
    model, draw = trained(), np.random.default_rng(0)
    reader = Reader(model.config.model, model.state.weights, tf.float32)
    rows = [examples.Example(*(draw.integers(2, 50, n) for n in (9 + i, 3))) for i in range(7)]

    def outcome(part_tokens):
        monkeypatch.setattr(inference, "_CPU_PART_TOKENS", part_tokens)
        side, memory = reader.encode([example.inputs for example in rows])
        logits, _ = reader.step(np.zeros(len(rows)), reader.start(side, memory))
        return np.append(logits, reader.cross_entropy(rows, memory))

    np.testing.assert_allclose(outcome(20), outcome(1000), rtol=1e-4, atol=1e-4)


def test_the_hand_over_for_a_tpu_trains_on_a_cpu(tmp_path, monkeypatch):
    start = saved(trained(num_layers=1), tmp_path / "start")
    texts = samples.sentences(40)
    (tmp_path / "train.tsv").write_text(
        "".join(f"{a}\t{b}\n" for a, b in itertools.pairwise(texts))
    )
    typed = {
        "train": f"{tmp_path}/train.tsv",
        "val": f"{tmp_path}/train.tsv",
        "init_checkpoint": start,
    }
    typed |= {"in_len": 64, "out_len": 16, "batch_size": 4, "train_steps": 2}
    chosen = plan.make(typed | {"model_dir": f"{tmp_path}/run/{plan.HAND_OVER}"})
    on_tpu = dataclasses.replace(
        chosen, devices=Devices(tpu_address="node", tpu_topology="v3-8", model_parallelism=2)
    )
    assert tpu.tpu_options(on_tpu) == {
        "tpu": "grpc://node:8470",
        "tpu_topology": "v3-8",
        "model_parallelism": 2,
        "iterations_per_loop": 500,
    }
    tpu.fine_tune(on_tpu, {})
    result = Trained.load(f"{tmp_path}/run")
    assert (result.state.age, result.config.text.in_len) == (2, 64)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["eval_examples"] == 39
    # The same command is accepted again.
    assert plan.make(typed | {"model_dir": chosen.options.model_dir}).config == chosen.config
    other = dataclasses.replace(
        on_tpu, train=dataclasses.replace(on_tpu.train, fingerprint="other")
    )
    with pytest.raises(UserError, match="train_data was"):
        tpu.fine_tune(other, {})


def test_googles_older_folders_load(tmp_path):
    """They have bfloat16 values, other names for the norms, and a step of a million."""
    model = trained()
    weights = {
        name.replace("r/rms_norm", "r/final_layer_norm").replace("rms_norm", "layer_norm"): tf.cast(
            array, tf.bfloat16
        )
        for name, array in model.state.weights.items()
    }
    folder = saved(dataclasses.replace(model, state=State(weights, {}, 10**6)), tmp_path / "old")
    with open(f"{folder}/{definition.FILE}", "a") as gin_file:
        gin_file.write(
            "\nimport t5.data.sentencepiece_vocabulary\nLayerStack.dropout_rate = 0.1\n"
            "LayerStack.norm_epsilon = 1e-06\ndecoder/Unitransformer.loss_denominator = 233472\n"
        )
    loaded = Trained.load(folder)
    assert loaded.config.model == model.config.model
    assert (loaded.config.training.loss_denominator, loaded.state.age) == (233472, 0)
    for name, array in model.state.weights.items():
        np.testing.assert_allclose(loaded.state.weights[name], array, rtol=2**-8)

    del weights["decoder/final_layer_norm/scale"]
    shutil.rmtree(folder)
    saved(dataclasses.replace(model, state=State(weights)), tmp_path / "old")
    with pytest.raises(UserError, match="lacks the weight decoder/rms_norm/scale"):
        pretrained.Trained.load(folder)


class _Chain:
    """A model of four ids whose logits follow from the last two."""

    def __init__(self, seed):
        self.table = np.random.default_rng(seed).normal(0, 2, (4, 4, 4)).astype(np.float32)

    def step(self, tokens, context):
        return self.table[context.before, tokens], _Before(np.array(tokens))


@dataclasses.dataclass
class _Before:
    before: np.ndarray

    def rows(self, chosen):
        return _Before(self.before[chosen])

    reordered = rows


@pytest.mark.parametrize("seed", range(10))
def test_enough_beams_find_the_best_reply(seed):
    model = _Chain(seed)

    def score(ids):
        path = [0, 0, *ids, EOS_ID]
        steps = (
            scipy.special.log_softmax(model.table[a, b])[c]
            for a, b, c in zip(path, path[1:], path[2:], strict=False)
        )
        return sum(steps) / ((5 + len(ids) + 1) / 6) ** 0.6

    best = max((ids for n in range(4) for ids in itertools.product([0, 2, 3], repeat=n)), key=score)
    assert decoding.replies(model, _Before(np.zeros(1, int)), [0], Decoding(beam_size=64), 4) == [
        list(best)
    ]


def test_samples_follow_the_tempered_top_k():
    model, rules = _Chain(0), Decoding(temperature=2.0, keep_top_k=3)
    written = decoding.replies(model, _Before(np.zeros(4000, int)), range(4000), rules, 1)
    logits = model.table[0, 0] / 2
    expected = scipy.special.softmax(np.where(logits == logits.min(), -np.inf, logits))
    counts = np.bincount([ids[0] if ids else EOS_ID for ids in written], minlength=4)
    np.testing.assert_allclose(counts / 4000, expected, atol=0.03)
