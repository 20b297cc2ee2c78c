"""Every fast path of the training step against the plain one."""

import numpy as np
import pytest
import tensorflow as tf

from apps.nhnet import batching
from apps.nhnet.config import Config
from apps.nhnet.model import Network
from apps.nhnet.stories import Passage, Story
from apps.nhnet.task import HeadlineTask
from apps.nhnet.tests import samples
from shared.data.packing import Capacity
from shared.run.options import RunOptions
from shared.tf import runtime
from shared.tf.job import TrainingJob
from shared.tf.layers import Dropout
from shared.tf.options import DeviceOptions
from shared.tf.runtime import Runtime
from shared.tf.weights import Weights
from tests import accelerators

MIRRORED = runtime.start(DeviceOptions(num_cpu_devices=2), "float32")
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def one_device(dtype=tf.float32, xla=False):
    return Runtime(tf.distribute.get_strategy(), dtype, xla)


def random_stories(count, seed, least=3):
    draw = np.random.default_rng(seed)

    def ids(least, most):
        return draw.integers(5, len(samples.PIECES), draw.integers(least, most + 1), np.int32)

    def article():
        tokens = ids(least, 24)
        return Passage(tokens, tokens % 2)

    return [Story(ids(2, 8), [article() for _ in range(1 + n % 5)]) for n in range(count)]


class CountingTask(HeadlineTask):
    traces = 0

    def loss(self, *arguments):
        self.traces += 1
        return super().loss(*arguments)


def make_job(device, stories, accumulation=1, **settings):
    defaults = {"train_batch_size": 10, "initializer_range": 0.2, "learning_rate_warmup_steps": 5}
    task = CountingTask(Config.of(samples.SIZES | defaults | settings))
    job = TrainingJob(
        task,
        accelerators.Cycle(stories),
        RunOptions(gradient_accumulation_steps=accumulation),
        device,
    )
    job.start(None)
    return job, task


def loss_and_gradients(job, device, stories):
    sums = job.step.gradients(job.rounds(job.prepare(stories), 1))
    replicas = device.strategy.experimental_local_results(sums)
    return tf.nest.map_structure(lambda *parts: sum(part.numpy() for part in parts), *replicas)


@pytest.fixture(scope="module")
def plain():
    """Each story alone and fully padded, in eager mode. Long articles overflow XLA's rows."""
    stories = random_stories(10, seed=1, least=15)
    job, task = make_job(one_device(), stories, **NO_DROPOUT)
    with tf.GradientTape() as tape:
        weights = Weights.of(job.variables, tf.float32)
        batches = (task.batch([story], Capacity(1, rows=5, width=24)) for story in stories)
        losses = [
            task.loss(weights, tf.nest.map_structure(tf.constant, b), Dropout()) for b in batches
        ]
        loss = sum(losses) / sum(len(story.title) - 1 for story in stories)
    return stories, float(loss), tape.gradient(loss, job.variables)


@pytest.mark.parametrize("way", ["packed", "accumulated", "two devices", "xla"])
def test_the_fast_paths_give_the_plain_loss_and_gradients(plain, way):
    stories, expected_loss, expected = plain
    device = {"two devices": MIRRORED, "xla": one_device(xla=True)}.get(way, one_device())
    # Batches of 3 leave a last one that gives the second device nothing to do.
    size = 3 if way in ("accumulated", "two devices") else 10
    job, _ = make_job(device, random_stories(10, 2), train_batch_size=size, **NO_DROPOUT)
    assert (len(job.prepare(stories).batches[0]) > 1) == (way != "packed")
    loss, gradients = loss_and_gradients(job, device, stories)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, expected[name], atol=2e-6, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_half_precision_points_the_same_way(plain, dtype):
    stories, expected_loss, expected = plain
    job, _ = make_job(one_device(dtype), stories, **NO_DROPOUT)
    loss, gradients = loss_and_gradients(job, one_device(), stories)
    ours, theirs = (
        np.concatenate([np.ravel(g[name]) for name in expected]) for g in (gradients, expected)
    )
    assert loss == pytest.approx(expected_loss, rel=0.01)
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.995


@pytest.mark.parametrize("xla", [False, True])
def test_it_trains_with_dropout_and_compiles_once(xla):
    job, task = make_job(
        one_device(xla=xla), random_stories(23, 3), accumulation=2, learning_rate=0.2
    )
    losses = [step.loss for step in job.train(0, 40)]
    assert losses[-1] < 0.8 * losses[0] and task.traces == 1
    if xla:
        updates = (job.prepare(random_stories(10, seed, least=3 + seed)) for seed in range(20))
        batches = (batch for update in updates for batch, _ in update.batches[0])
        assert len({tuple(array.shape for array in tf.nest.flatten(b)) for b in batches}) == 1


def test_absent_articles_get_exactly_no_vote_and_weak_ones_no_nan():
    stories = random_stories(5, 4)
    job, task = make_job(one_device(), stories, initializer_range=30.0)
    network = Network(Config.of(samples.SIZES), Weights.of(job.variables, tf.float32))
    logits, memory = network.headline_logits(*task.batch(stories, None))
    votes, present = (
        memory.votes.numpy(),
        batching.articles([s.articles for s in stories], 5, 0).present,
    )
    assert (votes[~present] == 0).all() and votes.sum(1) == pytest.approx(1)
    assert np.isfinite(logits).all()


def test_accelerators_get_one_program_and_no_wait_within_a_block():
    accelerators.check(make_job(one_device(xla=True), random_stories(23, 3))[0])
