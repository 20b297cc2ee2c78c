"""An update depends on its examples and its step, and not on how they are laid out."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from apps.t5 import batching, mesh, parameters
from apps.t5.config import Devices
from apps.t5.engine import Engine
from apps.t5.inference import Reader
from apps.t5.mesh import Mesh
from apps.t5.sublayers import Noise, Place
from apps.t5.tests import samples
from shared.errors import UserError

ROWS = [samples.examples(4, seed=seed) for seed in range(3)]


@functools.cache
def engine(shards=1, replicas=1, dtype=tf.float32, **values):
    devices = tuple(f"cpu:{number}" for number in range(shards * replicas))
    config = samples.config(num_layers=1, **values)
    return Engine(
        config, samples.words().size, Mesh(devices, shards, dtype, 0), 0, len(ROWS)
    ), config


def step(tokens=1000, first=1, **options):
    """Two updates' losses, and how they change each weight."""
    chosen, config = engine(**options)
    chosen.load(before := samples.arrays(config.model))
    passes = batching.microbatches(ROWS, options.get("replicas", 1), tokens)
    losses = [chosen.update(passes, first + age, age)[0] for age in range(2)]
    after = chosen.read(chosen.weight_names)
    return losses, {name: after[name] - before[name] for name in before}


def assert_same(got, expected, loss_error=1e-5, change_error=2e-3):
    assert got[0] == pytest.approx(expected[0], rel=loss_error)
    for name, change in expected[1].items():
        assert np.linalg.norm(got[1][name] - change) < change_error * np.linalg.norm(change), name


@pytest.mark.parametrize("shards, replicas, version", [(1, 2, "1.0"), (2, 1, "1.0"), (2, 2, "1.1")])
def test_a_mesh_gives_one_devices_update(shards, replicas, version):
    # So few tokens that some passes leave a replica without an example.
    assert_same(step(45, shards=shards, replicas=replicas, version=version), step(version=version))


def test_microbatches_add_up_to_the_update():
    assert_same(step(1, version="1.0"), step(version="1.0"))


def test_bfloat16_is_close():
    assert_same(step(dtype=tf.bfloat16), step(version="1.0"), 5e-3, 0.5)


def test_training_and_evaluation_see_the_same_loss():
    config, rows = samples.config(num_layers=1), [example for row in ROWS for example in row]
    reader = Reader(config.model, samples.arrays(config.model), tf.float32)
    loss = reader.cross_entropy(rows, reader.encode([example.inputs for example in rows])[1])
    assert step(version="1.0")[0][0] == pytest.approx(loss, rel=1e-5)


def test_the_library_declares_the_weights_that_we_convert():
    chosen, config = engine(version="1.1")
    declared = parameters.weights(config.model, samples.words().table_size)
    assert {name: chosen.shapes[name] for name in chosen.weight_names} == {
        n: s for n, s, _ in declared
    }


def test_dropout_follows_from_the_step():
    once, again, later = (step(first=first, dropout=0.3) for first in (1, 1, 2))
    np.testing.assert_equal(once, again)
    assert once[0][0] not in (later[0][0], step(version="1.0")[0][0])


def test_one_mask_serves_a_packed_row():
    [[batch]] = batching.microbatches(ROWS, 1, 1000)
    noise = Noise(0.25, tf.constant([1, 2, len(ROWS)]))
    place = Place(samples.config().model, tf.float32, batch, noise, scope="encoder")
    masks = place.drop(tf.ones([len(batch.encoder.ids), 4000]), "output").numpy()
    assert len(np.unique(masks, axis=0)) == len(ROWS)
    assert (masks == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert masks.max() == pytest.approx(1 / 0.75)


def test_devices_are_checked():
    assert mesh.name_devices(Devices("GPU:1,/device:gpu:0"), 2) == ("gpu:1", "gpu:0")
    assert mesh.name_devices(Devices(), 2) == ("gpu:0", "gpu:1")
    with pytest.raises(UserError, match="names gpu:0, but TensorFlow finds no GPU"):
        mesh.name_devices(Devices("gpu:0"), 0)
    with pytest.raises(UserError, match="does not divide the number of devices, 3"):
        mesh.check_split(samples.config(), 2, 3)
    with pytest.raises(UserError, match="does not divide num_heads, 4"):
        mesh.check_split(samples.config(), 8, 8)
