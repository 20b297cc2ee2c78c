"""Each fast path against the plain one, and the original's optimizers against Keras's."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from apps.gpt2 import batching, config, optimizers, sampling
from apps.gpt2.config import Config, Sampling, Training
from apps.gpt2.model import Network
from apps.gpt2.parameters import parameters
from apps.gpt2.task import NextTokenTask
from apps.gpt2.tests import samples
from shared import devices
from shared.data import packing
from shared.run.options import RunOptions
from shared.tf import runtime, weights
from shared.tf.job import TrainingJob
from shared.tf.options import DeviceOptions
from shared.tf.weights import Weights
from tests import accelerators

TWO = runtime.start(DeviceOptions(num_cpu_devices=2), "float32")
ONE = dataclasses.replace(TWO, strategy=tf.distribute.get_strategy())
SETTINGS = samples.SIZES | {"vocab_size": 50, "dropout": 0.0, "optimizer": "sgd"}
MODEL = Config.of(SETTINGS).model
ARRAYS = samples.arrays(parameters(MODEL))
TENSORS = {name: tf.constant(array) for name, array in ARRAYS.items()}
EXAMPLES = samples.examples([1, 37, 5, 80, 12, 13, 29], 50)


def plain_logits(w, ids):
    """One example, with no packing and no hand-written gradient."""

    def norm(x, name):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) / tf.sqrt(variance + 1e-6) * w[f"{name}/gamma"] + w[f"{name}/beta"]

    def dense(x, name):
        return x @ w[f"{name}/kernel"] + w[f"{name}/bias"]

    x = tf.one_hot(ids, 50) @ w["words"] + w["positions"][: len(ids)]
    future = np.triu(np.full((len(ids),) * 2, -1e9, np.float32), 1)
    for block in range(MODEL.num_layers):
        qkv = dense(norm(x, f"{block}/attention/norm"), f"{block}/attention/qkv")
        q, k, v = tf.unstack(tf.reshape(qkv, [-1, 3, 3, 8]), axis=1)
        shares = tf.nn.softmax(tf.einsum("qhd,khd->hqk", q, k) / 8**0.5 + future)
        mixed = tf.reshape(tf.einsum("hqk,khd->qhd", shares, v), [-1, 24])
        x += dense(mixed, f"{block}/attention/output")
        inner = dense(norm(x, f"{block}/feed_forward/norm"), f"{block}/feed_forward/inner")
        x += dense(tf.nn.relu(inner), f"{block}/feed_forward/output")
    return norm(x, "norm") @ tf.transpose(w["words"])


@pytest.fixture(scope="module")
def plain():
    with tf.GradientTape() as tape:
        tape.watch(TENSORS)
        logits = tf.concat([plain_logits(TENSORS, example.inputs) for example in EXAMPLES], 0)
        labels = np.concatenate([example.targets for example in EXAMPLES])
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return float(loss), tape.gradient(loss, TENSORS)


def update(device, batch_size=7, **more):
    """The loss, and how far one update at a rate of 1 moves each weight."""
    chosen = Config.of(SETTINGS | {"batch_size": batch_size} | more)
    job = TrainingJob(NextTokenTask(chosen, 1, device.dtype), EXAMPLES, RunOptions(), device)
    weights.initialize(job.variables, parameters(MODEL), 0, ARRAYS)
    loss = job.step(job.rounds(job.prepare(EXAMPLES), 1), 1.0, 1)
    return float(loss), {name: ARRAYS[name] - v.numpy() for name, v in job.variables.items()}


def assert_same(got, expected):
    assert got[0] == pytest.approx(expected[0], rel=1e-5)
    for name, gradient in expected[1].items():
        np.testing.assert_allclose(got[1][name], gradient, atol=2e-6, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    "device, batch_size",
    [(ONE, 7), (ONE, 2), (TWO, 7), (TWO, 3), (dataclasses.replace(ONE, xla=True), 4)],
    ids=["packed", "accumulated", "two_devices", "two_devices_accumulated", "xla"],
)
def test_the_update_is_the_plain_gradient(plain, device, batch_size):
    assert_same(update(device, batch_size), plain)


def test_eager_mode_gives_the_compiled_update_with_dropout(plain):
    compiled = update(ONE, dropout=0.1)
    tf.config.run_functions_eagerly(True)
    try:
        assert_same(update(ONE, dropout=0.1), compiled)
    finally:
        tf.config.run_functions_eagerly(False)
    assert abs(compiled[0] - plain[0]) > 1e-3


def flat(arrays):
    return np.concatenate([np.ravel(arrays[name]) for name in ARRAYS])


def test_clipping_keeps_the_direction(plain):
    expected = flat(plain[1]) * 0.1 / np.linalg.norm(flat(plain[1]))
    np.testing.assert_allclose(flat(update(ONE, clip_norm=0.1)[1]), expected, atol=1e-6)


@pytest.fixture
def fused_biases():
    """As in a run that starts in half precision. This process started in float32."""
    tf.config.optimizer.set_experimental_options({"remapping": True})
    yield
    tf.config.optimizer.set_experimental_options({"remapping": False})


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16], ids=str)
def test_half_precision_stays_near(plain, dtype, fused_biases):
    loss, moved = update(dataclasses.replace(ONE, dtype=dtype))
    assert loss == pytest.approx(plain[0], rel=0.01)
    half, full = (
        flat(update(dataclasses.replace(ONE, dtype=each), activation="gelu")[1])
        for each in (dtype, tf.float32)
    )
    assert np.linalg.norm(half - full) < 0.05 * np.linalg.norm(full)
    if dtype == tf.bfloat16 and not devices.cpu_has_bfloat16():
        pytest.skip("Emulated products are half as exact, which flips more of ReLU's gates.")
    assert np.linalg.norm(flat(moved) - flat(plain[1])) < 0.1 * np.linalg.norm(flat(plain[1]))


def test_muon_is_the_same_on_two_devices():
    one, two = (
        flat(update(device, optimizer="muon", adam_epsilon=1e-3)[1]) for device in (ONE, TWO)
    )
    np.testing.assert_allclose(two, one, atol=2e-3)


def test_accelerators_get_one_program_and_no_wait_within_a_block():
    task = NextTokenTask(Config.of(SETTINGS | {"batch_size": 3, "dropout": 0.1}), 9, tf.float32)
    device = dataclasses.replace(ONE, xla=True)
    accelerators.check(TrainingJob(task, accelerators.Cycle(EXAMPLES), RunOptions(), device))


@pytest.mark.parametrize(
    "name, keras",
    [
        ("adam", lambda: tf_keras.optimizers.Adam(0.1, 0.9, 0.98, 1e-9)),
        ("adadelta", lambda: tf_keras.optimizers.Adadelta(0.1)),
        ("rms", lambda: tf_keras.optimizers.RMSprop(0.1)),
        ("sgd", lambda: tf_keras.optimizers.SGD(0.1)),
    ],
)
def test_the_original_optimizers(name, keras):
    ours, theirs, reference = tf.Variable(tf.zeros([3, 4])), tf.Variable(tf.zeros([3, 4])), keras()
    optimizer = optimizers.make({"w": ours}, Training(optimizer=name), tf.float32)
    for step in range(1, 5):
        gradient = tf.random.stateless_normal([3, 4], [step, 0])
        optimizer.apply({"w": gradient}, tf.constant(0.1), tf.constant(float(step)))
        reference.apply_gradients([(gradient, theirs)])
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-7)


def test_the_presets_have_the_published_sizes():
    shapes = [parameters(Config.of(preset).model) for preset in config.PRESETS.values()]
    counts = [sum(np.prod(entry.shape) for entry in shape.values()) for shape in shapes[1:]]
    assert counts == [124_439_808, 354_823_168, 774_030_080, 1_557_611_200]


def test_cached_and_full_logits_agree():
    network = Network(MODEL, Weights.of(TENSORS, tf.float32))
    texts, starts = [EXAMPLES[3].inputs, EXAMPLES[1].inputs], np.array([3, 9], np.int32)
    full = [plain_logits(TENSORS, ids) for ids in texts]
    prompts = [ids[:start] for ids, start in zip(texts, starts, strict=True)]
    cache = sampling.fill_cache(network, batching.tokens(prompts, packing.one_per_row(starts, 32)))
    for positions in (starts + step for step in range(7)):
        ids = tf.constant([ids[at] for ids, at in zip(texts, positions, strict=True)])
        logits, cache = sampling.next_logits(network, ids, tf.constant(positions), cache)
        expected = [rows[at] for rows, at in zip(full, positions, strict=True)]
        np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize("frozen", [False, True])
def test_greedy_text_follows_the_full_logits_to_the_last_position(frozen):
    prompts = [example.inputs.tolist() for example in EXAMPLES[:4]]
    sampler = sampling.Sampler(MODEL, TENSORS, tf.float32, Sampling(70, 0.0), -1, frozen=frozen)
    written = sampler(prompts)
    assert list(map(len, written)) == [70, 44, 70, 1]
    for prompt, new in zip(prompts, written, strict=True):
        best = np.argmax(plain_logits(TENSORS, prompt + new[:-1]), -1)
        assert best[len(prompt) - 1 :].tolist() == new


def test_frozen_bfloat16_text_stays_near_the_float32_best():
    prompts = [example.inputs.tolist() for example in EXAMPLES[:3]]
    variables = weights.taken_from(dict(ARRAYS), tf.bfloat16)
    sampler = sampling.Sampler(MODEL, variables, tf.bfloat16, Sampling(40, 0.0), -1, frozen=True)
    for prompt, new in zip(prompts, sampler(prompts), strict=True):
        logits = np.array(plain_logits(TENSORS, prompt + new[:-1]))[len(prompt) - 1 :]
        assert (logits.max(-1) - logits[range(len(new)), new]).max() < 0.1 * logits.std()


def test_a_seed_fixes_each_prompts_text_whatever_its_batch():
    def sampler(seed):
        rules = Sampling(60, temperature=3.0, top_k=0, seed=seed)
        return sampling.Sampler(MODEL, TENSORS, tf.float32, rules, 4, frozen=False)

    prompts, sample = [[3, 7], [3, 7], [3, 9, 11, 6], [3]], sampler(1)
    together = sample(prompts)
    assert together == [sample([prompt], first=n)[0] for n, prompt in enumerate(prompts)]
    assert together[0] != together[1] and together != sampler(2)(prompts)
    assert all(4 not in new[:-1] for new in together) and any(new[-1] == 4 for new in together)


@pytest.mark.parametrize(
    "rules, expected",
    [
        (Sampling(top_k=0), [1, 4, 2, 3]),
        (Sampling(top_k=2), [0, 4, 0, 3]),
        (Sampling(top_k=99, temperature=0.5), [1, 16, 4, 9]),
        (Sampling(top_k=0, top_p=0.75, nucleus_sampling=True), [0, 4, 2, 3]),
        (Sampling(top_k=2, top_p=0.5, nucleus_sampling=True), [0, 1, 0, 0]),
        (Sampling(temperature=0.0), [0, 1, 0, 0]),
        (Sampling(temperature=1e-40), [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_in_proportion(rules, expected):
    logits = tf.math.log([[0.1, 0.4, 0.2, 0.3]] * 1000)
    counts = np.bincount(sampling.choose(logits, tf.range(1000.0) / 1000, rules), minlength=4)
    np.testing.assert_allclose(counts / 1000, np.divide(expected, sum(expected)), atol=0.002)
    assert (counts > 0).tolist() == [share > 0 for share in expected]
