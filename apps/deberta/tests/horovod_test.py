"""Two real Gloo ranks on loopback."""

import shutil
import signal

import numpy as np
import psutil
import pytest
import safetensors.numpy

from apps.deberta.tests import samples
from shared.run.folder import RunFolder
from tests.harness import assert_all_end, steps

NO_DROPOUT = ("--hidden_dropout_prob=0", "--attention_probs_dropout_prob=0")
TWO_RANKS = ("--num_processes=2", "--train_batch_size=3")


@pytest.fixture
def start(tmp_path):
    # Shards of unequal size, and fewer rows than the run takes.
    (tmp_path / "a.txt").write_text(samples.text()[:3000])
    (tmp_path / "b.txt").write_text(samples.text()[3000:3200])

    def start(run, *flags):
        common = ("--train_data=*.txt", "--precision=float32", "--log_interval=1")
        common += ("--train_steps=12", "--gradient_accumulation_steps=2", f"--model_dir={run}")
        return samples.command("trainer", *samples.TINY, *common, *flags, cwd=tmp_path)

    return start


def weights(run):
    return safetensors.numpy.load_file(run / f"checkpoint-{steps(run)[-1]}/model.safetensors")


def column(run, name):
    return [row[name] for row in RunFolder(str(run)).history()]


def test_two_ranks_give_the_weights_of_one_with_twice_the_batch(start, tmp_path):
    one, two, packed = (tmp_path / name for name in ("one", "two", "packed"))
    start(one, *NO_DROPOUT, "--train_batch_size=6", "--checkpoint_interval=6").succeeds()
    start(two, *NO_DROPOUT, *TWO_RANKS).succeeds()
    for name in ("loss", "masked_lm_accuracy", "disc_accuracy"):
        assert column(two, name) == pytest.approx(column(one, name), rel=1e-4)
    for name, expected in weights(one).items():
        np.testing.assert_allclose(weights(two)[name], expected, atol=5e-5, err_msg=name)

    # One rank's run goes on with two, and with compressed gradients.
    shutil.copytree(one, packed, ignore=shutil.ignore_patterns("checkpoint-12"))
    assert "2 ranks instead of 1" in start(packed, *TWO_RANKS, "--fp16_compression").succeeds()
    assert column(packed, "loss") == pytest.approx(column(one, "loss"), rel=1e-2)
    assert column(packed, "loss") != column(one, "loss")


def test_a_signal_a_killed_rank_and_a_killed_launcher_change_no_bit(start, tmp_path):
    whole, run = tmp_path / "whole", tmp_path / "run"
    flags = (*TWO_RANKS, "--train_steps=60", "--checkpoint_interval=15")
    start(whole, *flags).succeeds()

    process = start(run, *flags).wait_until(lambda: column(run, "step"))
    process.popen.send_signal(signal.SIGTERM)
    output, stopped = process.ends_with(-signal.SIGTERM), steps(run)[-1]
    assert f"Stopped at step {stopped}." in output

    process = start(run, *flags).wait_until(lambda: steps(run)[-1] > stopped)
    family = psutil.Process(process.popen.pid).children(recursive=True)
    [second] = [p for p in family if p.environ().get("HOROVOD_RANK") == "1" and not p.children()]
    second.kill()
    process.fails()
    assert_all_end([member.pid for member in family])

    process = start(run, *flags)
    process.wait_until(lambda: "Resuming" in process.output)
    family = psutil.Process(process.popen.pid).children(recursive=True)
    process.kill()
    assert_all_end([member.pid for member in family])
    assert steps(run)[-1] < 60

    start(run, *flags).succeeds()
    np.testing.assert_equal(weights(run), weights(whole))
