"""Each fast path against the plain one, and the maths against NumPy."""

import dataclasses
import math

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from apps.deberta import activations, batching, config, objective, optimizers, relative
from apps.deberta.config import DISCRIMINATOR, Model, Objective, Training
from apps.deberta.job import PretrainingJob, Watch
from apps.deberta.model import Network
from apps.deberta.task import PretrainingTask
from apps.deberta.tests import samples
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.tf import runtime, weights
from shared.tf.layers import Dropout
from shared.tf.options import DeviceOptions
from shared.tf.weights import Weights
from tests import accelerators

TWO = runtime.start(DeviceOptions(num_cpu_devices=2), "float32")
ONE = dataclasses.replace(TWO, strategy=tf.distribute.get_strategy())
ROWS = samples.rows()
SHALLOW = {"num_hidden_layers": 1, "add_ctx_in_head": True}


def gradients(chosen, batches):
    """Eagerly, of the means over ROWS."""
    task = PretrainingTask(chosen, 1)
    tensors = tf.nest.map_structure(tf.constant, samples.arrays(chosen))
    shares = objective.shares(*np.sum([task.count(row) for row in ROWS], 0))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        view = Weights.of(tensors, tf.float32)
        means = shares * sum(task.loss(view, task.batch(b, None), Dropout()) for b in batches)
    return means.numpy(), tape.gradient(means, tensors, unconnected_gradients="zero")


@pytest.fixture(scope="module")
def plain():
    """Each row on its own, so that nothing is packed."""
    return gradients(samples.config(**SHALLOW), [[row] for row in ROWS])


def compiled(device, batch_size):
    chosen = samples.config(**SHALLOW, train_batch_size=batch_size)
    job = PretrainingJob(task := PretrainingTask(chosen, 1), ROWS, RunOptions(), device)
    weights.initialize(job.variables, task.parameters, 0, samples.arrays(chosen))
    sums = job.step.gradients(job.rounds(job.prepare(ROWS), 1))
    per_replica = device.strategy.experimental_local_results(sums)
    return tf.nest.map_structure(lambda *parts: np.sum(parts, 0), *per_replica)


@pytest.mark.parametrize(
    "device, batch_size",
    [(TWO, 3), (dataclasses.replace(ONE, xla=True), 5)],
    ids=["two_devices_accumulated", "xla"],
)
def test_the_step_has_the_plain_gradient(plain, device, batch_size):
    means, found = compiled(device, batch_size)
    np.testing.assert_allclose(means, plain[0], rtol=1e-5)
    for name, gradient in plain[1].items():
        np.testing.assert_allclose(found[name], gradient, atol=1e-4, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16], ids=str)
def test_half_precision_stays_near(plain, dtype):
    chosen = samples.config(**SHALLOW)
    view = Weights.of(samples.arrays(chosen), dtype)
    sums, _ = objective.read(chosen, view, batching.Masking(chosen).batch(ROWS))
    predictions = sum(map(batching.Masking(chosen).count, ROWS))
    assert float(sums[0]) / predictions == pytest.approx(plain[0][0], rel=0.02)


def test_accelerators_get_one_program_and_no_wait_within_a_block():
    task = PretrainingTask(samples.config(**SHALLOW, train_batch_size=2), 9)
    device = dataclasses.replace(ONE, xla=True)
    accelerators.check(PretrainingJob(task, accelerators.Cycle(ROWS), RunOptions(), device))


@pytest.mark.parametrize("disentangled", [True, False])
def test_only_plain_sharing_sends_the_discriminators_gradient_to_the_generator(disentangled):
    tables = {"position_biased_input": True, "type_vocab_size": 2}
    chosen = samples.config(**SHALLOW, **tables, disentangled_gradients=disentangled, gen_weight=0)
    moved = {name for name, gradient in gradients(chosen, [ROWS])[1].items() if np.any(gradient)}
    owner = "discriminator" if disentangled else "generator"
    own_tables = {f"{owner}/embeddings/{table}" for table in ("words", "positions", "segments")}
    assert own_tables <= moved
    assert all(name.startswith("discriminator/") for name in moved - own_tables)


def test_the_buckets_are_the_published_ones():
    distances = np.array([0, -5, 128, 129, 200, -256, 511])
    assert relative.buckets(distances, Model()).tolist() == [0, -5, 128, 129, 169, -192, 255]


def test_the_heads_context_is_the_rows_own_first_token():
    chosen = samples.config(**SHALLOW)
    view, tokens = Weights.of(samples.arrays(chosen), tf.float32), batching.tokens(ROWS)
    network, x = (
        Network(chosen, view, DISCRIMINATOR),
        np.random.default_rng(0).normal(size=(128, 48)),
    )
    before = network.replaced_logits(tf.constant(x, tf.float32), tokens)
    x[48] = x[0]
    changed = network.replaced_logits(tf.constant(x, tf.float32), tokens) != before
    assert np.flatnonzero(changed).tolist() == list(range(48, 55))


@pytest.mark.parametrize(
    "rules, expected",
    [
        (Objective(), [1, 4, 2, 3]),
        (Objective(temperature=0.5), [1, 16, 4, 9]),
        (Objective(disallow_correct=True), [1, 0, 2, 3]),
    ],
)
def test_samples_are_drawn_in_proportion(rules, expected):
    logits, truth = tf.math.log([[0.1, 0.4, 0.2, 0.3]] * 1000), tf.ones(1000, tf.int32)
    counts = np.bincount(objective.sample(logits, truth, tf.range(1000.0) / 1000, rules))
    np.testing.assert_allclose(counts / 1000, np.divide(expected, sum(expected)), atol=0.002)


def test_sampling_by_blocks_is_the_plain_search():
    logits, draws = (np.random.default_rng(0).random(shape, np.float32) for shape in ((99, 40), 99))
    totals = np.cumsum(tf.nn.softmax(4 * logits), -1)
    expected = [np.searchsorted(row, 1 - draw) for row, draw in zip(totals, draws, strict=True)]
    found = objective.sample(tf.constant(4 * logits), None, draws, Objective())
    assert found.numpy().tolist() == expected


def test_the_metrics_count_what_they_name():
    chosen = samples.config(**SHALLOW, uniform_generator=True, disallow_correct=True)
    arrays = samples.arrays(chosen) | {"discriminator/head/classifier/bias": np.float32([99])}
    task = PretrainingTask(chosen, 1)
    tokens, predictions = np.sum([task.count(row) for row in ROWS], 0)
    sums, _ = objective.read(chosen, Weights.of(arrays, tf.float32), task.batch(ROWS, None))
    found = objective.metrics(sums.numpy() * objective.shares(tokens, predictions), chosen)
    # Every prediction is replaced, and every token is flagged.
    assert found["masked_lm_loss"] == pytest.approx(math.log(320))
    assert (found["sampled_masked_lm_accuracy"], found["disc_recall"]) == (0, 1)
    for name in ("disc_precision", "disc_accuracy"):
        assert found[name] == pytest.approx(predictions / tokens)


@pytest.mark.parametrize("name", config.ACTIVATIONS)
def test_every_activation_fits_the_model(name):
    chosen = samples.config(**SHALLOW, hidden_act=name, conv_act=name, conv_kernel_size=2)
    batch = batching.Masking(chosen).batch(ROWS[1:2])
    assert np.isfinite(
        objective.read(chosen, Weights.of(samples.arrays(chosen), tf.float32), batch)[0]
    ).all()


def test_gelu_has_the_automatic_gradient():
    x = tf.linspace(-6.0, 6.0, 99)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, theirs = activations.gelu(x), tf.nn.gelu(x)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(tape.gradient(ours, x), tape.gradient(theirs, x), atol=1e-6)


START = {"kernel": np.linspace(-1, 2, 12).reshape(3, 4), "gamma": np.ones(4), "bias": np.zeros(4)}
STEPS = [
    {n: np.random.default_rng(s).normal(size=a.shape) for n, a in START.items()} for s in range(4)
]


def trained(training):
    variables = {name: tf.Variable(np.float32(array)) for name, array in START.items()}
    apply = tf.function(optimizers.make(variables, training).apply)
    for number, step in enumerate(STEPS, 1):
        apply(tf.nest.map_structure(np.float32, step), tf.constant(0.1), tf.constant(float(number)))
    return variables


@pytest.mark.parametrize("skip_adaptive", [False, True])
def test_lamb_matches_numpy(skip_adaptive):
    found = trained(Training(optimizer="lamb", skip_adaptive=skip_adaptive))
    for name, w in START.items():
        m = v = 0
        for t, step in enumerate(STEPS, 1):
            m, v = 0.878 * m + 0.122 * step[name], 0.974 * v + 0.026 * step[name] ** 2
            u = m / (1 - 0.878**t) / (np.sqrt(v / (1 - 0.974**t)) + 1e-6)
            u = u + 0.01 * w if name == "kernel" else u
            adapts = np.linalg.norm(w) > 0 and (name == "kernel" or not skip_adaptive)
            w = w - 0.1 * u * (np.linalg.norm(w) / np.linalg.norm(u) if adapts else 1)
        np.testing.assert_allclose(found[name], w, atol=1e-5, err_msg=name)


def test_adam_is_keras_adamw():
    theirs = {name: tf.Variable(np.float32(array), name=name) for name, array in START.items()}
    keras = tf_keras.optimizers.AdamW(0.1, 0.01, 0.878, 0.974, 1e-6)
    keras.exclude_from_weight_decay(var_names=["gamma", "bias"])
    for step in STEPS:
        keras.apply_gradients([(np.float32(step[name]), theirs[name]) for name in START])
    for name, variable in trained(Training()).items():
        np.testing.assert_allclose(variable, theirs[name], atol=1e-5)


def test_a_loss_that_stays_above_twice_its_best_is_an_error():
    watch = Watch()
    for loss in [3, 1, *[2.5] * 5, 1.9, *[2.5] * 5]:
        watch.end_interval(loss, 0)
    with pytest.raises(UserError, match="above twice its best, 1.000"):
        watch.end_interval(2.5, 0)
