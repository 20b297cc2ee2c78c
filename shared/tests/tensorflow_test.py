"""shared/tf against TensorFlow's own operations and automatic gradients."""

import json
import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from shared import devices
from shared.data import packing
from shared.errors import UserError
from shared.tf import attention, fusion, layers, logits, products, runtime, weights
from shared.tf import step as steps
from shared.tf.optimizers import Adam
from shared.tf.options import DeviceOptions
from shared.tf.runtime import Runtime
from shared.tf.step import MicroBatch, Step, compile_for_batches
from shared.tf.weights import Weights

MIRRORED = runtime.start(DeviceOptions(num_cpu_devices=2), "float32")
SINGLE = Runtime(tf.distribute.get_strategy(), tf.float32, xla=False)


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def assert_same_function(ours, plain, *inputs):
    def with_gradients(function):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
            total = tf.reduce_sum(output * normal(*output.shape, seed=9))
        return [output, *map(tf.convert_to_tensor, tape.gradient(total, inputs))]

    for got, expected in zip(with_gradients(ours), with_gradients(plain), strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("rows", [9, 512, 513, 768])
def test_gelu(fused, rows):
    with fusion.enabled(fused):
        assert_same_function(layers.gelu_tanh, lambda x: tf.nn.gelu(x, True), 4 * normal(rows, 512))


@pytest.mark.parametrize("device", [SINGLE, MIRRORED], ids=["one", "two"])
def test_a_large_models_step_is_fused_and_has_the_plain_gradient(device, monkeypatch):
    def gradients(expects_fusion):
        def loss(view, batch, dropout):
            assert fusion.is_enabled() == expects_fusion
            return tf.reduce_sum(layers.gelu_tanh(tf.reshape(batch, [-1, 4]) @ view["kernel"]))

        with device.strategy.scope():
            variables = {"kernel": tf.Variable(normal(4, 3))}
            step = Step(device, variables, Adam(variables, 0.9, 0.99, 1e-3), loss)
        sums = step.gradients([[part(normal(5, 4).numpy())] * device.replicas])
        return device.strategy.experimental_local_results(sums)[0][1]["kernel"]

    plain = gradients(False)
    monkeypatch.setattr(steps, "_PARAMETERS_TO_FUSE", 12)
    np.testing.assert_allclose(gradients(True), plain, atol=1e-6)


def test_layer_norm():
    def ours(x, gamma, beta):
        return layers.layer_norm(Weights.of({"gamma": gamma, "beta": beta}, tf.float32), x, 1e-5)

    def plain(x, gamma, beta):
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, -1, keepdims=True), beta, gamma, 1e-5)

    assert_same_function(ours, plain, 3 + normal(6, 8), normal(8, seed=1), normal(8, seed=2))


@pytest.mark.parametrize("rate", [0.0, 0.4])
def test_mixing_values_has_the_automatic_gradient(rate):
    def drop(x):
        return layers.Dropout(tf.constant([1, 2]))(x, rate)

    assert_same_function(
        lambda scores, values: attention.mix(scores, values, drop),
        lambda scores, values: drop(tf.nn.softmax(scores)) @ values,
        normal(2, 3, 9, 9),
        normal(2, 3, 9, 4, seed=1),
    )


def test_a_product_with_a_bias():
    inputs = normal(6, 5), normal(5, 8, seed=1), normal(8, seed=2)
    assert_same_function(products.times, lambda x, matrix, bias: x @ matrix + bias, *inputs)


def frozen_products(draw, transposed):
    """One traced product, on several numbers of rows, each beside NumPy's in float32."""
    matrix, bias = (tf.cast(draw(*shape), tf.bfloat16) for shape in ([70, 90], [90]))
    stored = tf.transpose(matrix) if transposed else matrix
    traced = tf.function(lambda x: products.times(x, stored, bias, transposed=transposed))
    with products.frozen():
        traced = traced.get_concrete_function(tf.TensorSpec([None, 70], tf.bfloat16))
    kinds = {operation.type for operation in traced.graph.get_operations()}
    assert ("MatMul" in kinds) != devices.cpu_has_bfloat16()
    for rows in (3, 1, 64, 3):
        x = tf.cast(draw(rows, 70, seed=rows), tf.bfloat16)
        yield np.float32(traced(x)), np.float32(x) @ np.float32(matrix) + np.float32(bias)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_frozen_product_serves_any_number_of_rows(transposed):
    def signs(*shape, seed=0):
        """bfloat16 holds every sum of these, so no processor rounds."""
        return tf.sign(normal(*shape, seed=seed))

    for found, exact in frozen_products(signs, transposed):
        np.testing.assert_array_equal(found, exact)


@pytest.mark.skipif(not devices.cpu_has_bfloat16(), reason="The kernel needs bfloat16 hardware.")
@pytest.mark.parametrize("transposed", [False, True])
def test_the_frozen_kernel_rounds_only_its_result(transposed):
    for found, exact in frozen_products(normal, transposed):
        np.testing.assert_allclose(found, exact, rtol=2**-7, atol=2**-6)


@pytest.mark.parametrize(("switch", "kind"), [("1", "_MklNativeFusedMatMul"), ("0", "MatMul")])
def test_a_frozen_product_obeys_the_switch_for_onednn(switch, kind, monkeypatch):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", switch)
    matrix = tf.TensorSpec([8, 8], tf.bfloat16)
    with products.frozen():
        traced = tf.function(products.times).get_concrete_function(matrix, matrix)
    assert kind in {operation.type for operation in traced.graph.get_operations()}


def test_embed():
    ids = tf.constant([3, 0, 3])
    assert_same_function(lambda t: layers.embed(t, ids), lambda t: tf.gather(t, ids), normal(5, 4))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_cross_entropy(smoothing):
    labels = tf.constant([2, 0, 6])
    target = tf.one_hot(labels, 7, 1 - smoothing, smoothing / 6)
    assert_same_function(
        lambda logits: layers.cross_entropy(logits, labels, smoothing),
        lambda logits: tf.nn.softmax_cross_entropy_with_logits(target, logits),
        40 * normal(3, 7),
    )


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("lengths", [[5, 16, 1, 7, 9], [16, 16], [3]])
def test_packed_attention_equals_each_sequence_alone(lengths, causal):
    rows, total = packing.pack(lengths), sum(lengths)

    def packed(qkv):
        bias = attention.packed_bias(rows, tf.float32, causal)
        return attention.self_attention(qkv, rows, bias, 2, layers.Dropout(), 0)[:total]

    def alone(qkv):
        outputs = []
        for sequence in tf.split(qkv[:total], lengths):
            q, k, v = tf.unstack(tf.reshape(sequence, [-1, 3, 2, 4]), axis=1)
            scores = tf.einsum("qhd,khd->hqk", q, k) / 2
            if causal:
                scores += np.triu(np.full((len(q), len(q)), -np.inf, np.float32), 1)
            outputs.append(tf.reshape(tf.einsum("hqk,khd->qhd", tf.nn.softmax(scores), v), [-1, 8]))
        return tf.concat(outputs, 0)

    assert_same_function(packed, alone, normal(len(rows.places), 24))


@pytest.mark.parametrize("fused", [False, True])
def test_dropout_has_its_rate_and_follows_from_its_seed(fused):
    ones = tf.ones([501, 301])
    dropout = layers.Dropout(tf.constant([1, 2]))
    with fusion.enabled(fused):
        first, second = dropout(ones, 0.1).numpy(), dropout(ones, 0.1).numpy()
        assert (layers.Dropout(tf.constant([1, 2]))(ones, 0.1).numpy() == first).all()
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.003)
    assert first.max() == pytest.approx(1 / 0.9)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.01, abs=0.001)
    # No distance between two elements, in one mask or across both, ties them together.
    spectra = [np.fft.rfft(mask.ravel() - 1) for mask in (first, second)]
    for other, start in zip(spectra, (1, 0), strict=True):
        correlations = np.fft.irfft(spectra[0] * other.conj(), first.size) / first.size
        assert np.abs(correlations[start:]).max() / first.var() < 6 / np.sqrt(first.size)


def regression(device, clip_norm=0.0, scale=1.0):
    with device.strategy.scope():
        variables = {"kernel": tf.Variable(normal(4, 3)), "bias": tf.Variable(normal(3))}
        optimizer = Adam(variables, 0.9, 0.99, 1e-3)

    def loss(view, batch, dropout):
        outputs = layers.dense(view, tf.cast(tf.reshape(batch, [-1, 4]), device.dtype))
        return scale * tf.reduce_sum(tf.square(tf.cast(outputs, tf.float32)))

    return variables, Step(device, variables, optimizer, loss, clip_norm)


def part(rows):
    return MicroBatch(rows, np.float32(1 / 8), np.zeros(2, np.int32))


@pytest.mark.parametrize("clip_norm", [0.0, 0.5])
@pytest.mark.parametrize("way", ["whole", "accumulated", "mirrored", "xla"])
def test_an_update_equals_keras_adam(way, clip_norm):
    device = {"mirrored": MIRRORED, "xla": Runtime(SINGLE.strategy, tf.float32, True)}.get(
        way, SINGLE
    )
    variables, step = regression(device, clip_norm)
    expected = [tf.Variable(normal(4, 3)), tf.Variable(normal(3))]
    keras = tf_keras.optimizers.Adam(0.1, 0.9, 0.99, 1e-3, global_clipnorm=clip_norm or None)
    for update in (1, 2, 3):
        rows = normal(8, 4, seed=update).numpy()
        rounds = {
            "accumulated": [[part(rows[:3])], [part(rows[3:])]],
            "mirrored": [[part(rows[:1]), part(rows[1:3])], [part(rows[3:7]), part(rows[7:])]],
        }.get(way, [[part(rows)]])
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(rows @ expected[0] + expected[1])) / 8
        keras.apply_gradients(zip(tape.gradient(loss, expected), expected, strict=True))
        assert float(step(rounds, 0.1, update)) == pytest.approx(float(loss), rel=1e-5)
    for ours, theirs in zip(variables.values(), expected, strict=True):
        for copy in device.strategy.experimental_local_results(ours):
            np.testing.assert_allclose(copy, theirs, atol=1e-5)


@pytest.mark.parametrize("strategy", [SINGLE.strategy, MIRRORED.strategy], ids=["one", "two"])
def test_float16_skips_overflowing_updates_and_lowers_its_scale(strategy):
    variables, step = regression(Runtime(strategy, tf.float16, False), scale=100.0)
    rounds = [[part(normal(8, 4).numpy())] * strategy.num_replicas_in_sync]
    step(rounds, 0.1, 1)
    assert (variables["kernel"].numpy() == normal(4, 3).numpy()).all()
    assert step.loss_scale["scale"].numpy() == 2**14
    losses = [float(step(rounds, 0.1, update)) for update in range(2, 40)]
    assert losses[-1] < losses[0] / 2


def test_weights_round_trip_and_non_finite_ones_are_not_saved(tmp_path):
    variables, _ = regression(MIRRORED)
    weights.save(variables, tmp_path / "good")
    restored = weights.zeros(variables)
    weights.load(restored, tmp_path / "good")
    assert (restored["kernel"].numpy() == variables["kernel"].numpy()).all()
    with pytest.raises(UserError, match="lacks the weight other"):
        weights.load({"other": tf.Variable(0.0)}, tmp_path / "good")
    restored["bias"].assign([0, np.nan, 0])
    with pytest.raises(UserError, match="bias is no longer finite"):
        weights.save(restored, tmp_path / "bad")


def test_tpu_set_up_against_a_fake():
    with (
        mock.patch.object(tf.distribute.cluster_resolver, "TPUClusterResolver") as resolver,
        mock.patch.object(tf.config, "experimental_connect_to_cluster") as connect,
        mock.patch.object(tf.tpu.experimental, "initialize_tpu_system") as initialize,
        mock.patch.object(tf.distribute, "TPUStrategy") as strategy,
    ):
        options = DeviceOptions(distribution_strategy="tpu", tpu="my-tpu")
        device = runtime.start(options, "auto")
        resolver.assert_called_once_with(tpu="my-tpu")
        for call in (connect, initialize, strategy):
            call.assert_called_once_with(resolver.return_value)
        assert (device.dtype, device.xla) == (tf.bfloat16, True)
        initialize.side_effect = ValueError("no such TPU")
        with pytest.raises(UserError, match="Cannot use the TPU my-tpu: no such TPU"):
            runtime.start(options, "auto")


def test_a_worker_missing_from_tf_config_is_explained(monkeypatch):
    config = {"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    options = DeviceOptions(distribution_strategy="multi_worker_mirrored", num_cpu_devices=2)
    with pytest.raises(UserError, match="needs TF_CONFIG"):
        runtime.start(options, "auto")


def loss_and_gradients(loss, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = 0.3 * loss(*inputs)
    return value, *tape.gradient(value, inputs)


@pytest.mark.parametrize("way", ["eager", "graph", "xla", "float16"])
@pytest.mark.parametrize("tokens", [7, 16, 37])
def test_the_loss_in_chunks_is_the_plain_one(monkeypatch, way, tokens):
    monkeypatch.setattr(logits, "CHUNK_TOKENS", 16)
    x, table, bias = (tf.random.stateless_normal(s, [1, 2]) for s in ([tokens, 5], [11, 5], [11]))
    labels, dtype = tf.range(tokens) % 12 - 1, tf.float16 if way == "float16" else tf.float32

    def plain(x, table, bias):
        scores = x @ tf.transpose(table) + bias
        return tf.reduce_sum(
            tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels, 11), scores)
            * tf.cast(labels >= 0, tf.float32)
        )

    def chunked(x, table, bias):
        return logits.summed_loss(tf.cast(x, dtype), table, labels, bias, trains=True)[0]

    def best(x):
        def look(scores, labels, numbers):
            return [tf.argmax(scores, -1, tf.int32) + numbers]

        options = {"trains": False, "look": look, "aside": [tf.range(tokens)]}
        return logits.summed_loss(x, table, labels, bias, **options)

    def wrap(function):
        compiled = compile_for_batches(function, same_shape=way == "xla", xla=way == "xla")
        return function if way == "eager" else compiled

    def of_sized(x):
        return loss_and_gradients(chunked, tf.ensure_shape(x, [None, 5]), table, bias)

    found, tolerance = wrap(of_sized)(x), 1e-2 if way == "float16" else 1e-5
    for got, expected in zip(found, loss_and_gradients(plain, x, table, bias), strict=True):
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    loss, [ids] = wrap(lambda x: best(tf.ensure_shape(x, [None, 5])))(x)
    assert float(loss) == pytest.approx(float(plain(x, table, bias)), rel=1e-5)
    expected = np.argmax(x @ tf.transpose(table) + bias, -1) + np.arange(tokens)
    np.testing.assert_array_equal(ids, expected)


def test_long_rows_never_hold_all_logits():
    tokens, size = 8 * logits.CHUNK_TOKENS, 999

    @tf.function(jit_compile=True)
    def step(x, table, labels):
        return loss_and_gradients(
            lambda *w: logits.summed_loss(*w, labels, trains=True)[0], x, table
        )

    inputs = tf.zeros([tokens, 4]), tf.zeros([size, 4]), tf.zeros([tokens], tf.int32)
    program = step.experimental_get_compiler_ir(*inputs)(stage="optimized_hlo")
    shapes = [shape.split(",") for shape in re.findall(r"f32\[([\d,]+)\]", program)]
    assert max(np.prod(list(map(int, shape))) for shape in shapes) == logits.CHUNK_TOKENS * size


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_the_bfloat16_loss_holds_over_a_large_vocabulary(wrap):
    x, table = (tf.random.stateless_normal([n, 16], [n, 0]) * 0.7 for n in (256, 50257))
    x, rounded, labels = tf.cast(x, tf.bfloat16), tf.cast(table, tf.bfloat16), tf.range(256)
    exact = layers.cross_entropy(tf.matmul(x, rounded, transpose_b=True), labels)
    loss = wrap(lambda x, labels: logits.summed_loss(x, table, labels, trains=True)[0])
    errors = [loss(x[n : n + 1], labels[n : n + 1]) - exact[n] for n in range(256)]
    assert abs(np.mean(errors)) < 0.005 and np.abs(errors).max() < 0.05
