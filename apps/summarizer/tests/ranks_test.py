"""Two real ranks on loopback, from each launcher, beside one process with twice the batch."""

import shutil

import psutil
import pytest
import torch

from apps.summarizer.tests import samples
from apps.summarizer.tests.samples import command
from shared.devices import free_port
from shared.run.folder import RunFolder
from tests.harness import assert_all_end

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    return {
        "init_checkpoint": samples.save_model(folder / "start"),
        "train_data": samples.write_rows(folder / "train.jsonl", 50),
        # The last batch leaves one rank with nothing.
        "eval_data": samples.write_rows(folder / "eval.jsonl", 9, start=50),
        "precision": "float32",
        "learning_rate": 0.03,
        "train_steps": 12,
        "eval_interval": 0,
        "log_interval": 1,
        "checkpoint_interval": 8,
        "generation_max_length": 6,
    }


@pytest.fixture(scope="module")
def alone(settings, tmp_path_factory):
    run = tmp_path_factory.mktemp("alone")
    samples.train(**settings, batch_size=8, model_dir=str(run))
    return run


def flags(settings, run):
    return [f"--{name}={value}" for name, value in settings.items()] + [f"--model_dir={run}"]


def losses(run):
    return [row["loss"] for row in RunFolder(str(run)).history()]


def assert_like(alone, run):
    assert losses(run) == pytest.approx(losses(alone), rel=1e-3) and len(losses(run)) == 12
    ours, expected = samples.metrics(run / "final"), samples.metrics(alone / "final")
    assert ours["eval_loss"] == pytest.approx(expected["eval_loss"], rel=1e-3)
    for name in ("eval_examples", "eval_rouge1", "eval_rouge2", "eval_rougeL", "eval_rougeLsum"):
        assert ours[name] == expected[name]
    assert expected["eval_rouge1"] > 0
    torch.testing.assert_close(
        samples.weights(run / "final"), samples.weights(alone / "final"), atol=5e-3, rtol=0
    )


def assert_resumes_exactly(run, start):
    whole = samples.weights(run / "final")
    for later in ("checkpoint-12", "final"):
        shutil.rmtree(run / later)
    assert "Resuming from checkpoint-8" in start()
    torch.testing.assert_close(samples.weights(run / "final"), whole, atol=0, rtol=0)


def test_torchrun_with_accumulation(settings, alone, tmp_path):
    halves = ("--num_processes=2", "--batch_size=2", "--gradient_accumulation_steps=2")
    command("trainer", *flags(settings, tmp_path), *halves).succeeds()
    assert_like(alone, tmp_path)


def test_the_ranks_end_with_a_killed_launcher(settings, tmp_path):
    endless = ("--num_processes=2", "--train_steps=1000000")
    process = command("trainer", *flags(settings, tmp_path), *endless)
    process.wait_until(lambda: "rows" in process.output)
    ranks = psutil.Process(process.popen.pid).children()
    process.kill()
    assert len(ranks) == 2
    assert_all_end([rank.pid for rank in ranks])


def test_zero2(settings, alone, tmp_path):
    def start():
        sharded = ("--num_processes=2", "--batch_size=2", "--gradient_accumulation_steps=2")
        sharded += ("--deepspeed=zero2",)
        return command("trainer", *flags(settings, tmp_path), *sharded).succeeds()

    start()
    assert_like(alone, tmp_path)
    assert_resumes_exactly(tmp_path, start)


def test_zero3_from_deepspeeds_launcher(settings, alone, tmp_path):
    run = tmp_path / "run"
    (tmp_path / "hosts").write_text("127.0.0.1 slots=2\n")

    def start():
        launcher = ("deepspeed", f"--hostfile={tmp_path}/hosts", "--no_ssh_check")
        launcher += ("--master_addr=127.0.0.1", f"--master_port={free_port()}")
        trainer = ("trainer", *flags(settings, run), "--batch_size=4", "--deepspeed=zero3")
        return command("launch", *launcher, *trainer, environment=LOOPBACK).succeeds()

    start()
    assert_like(alone, run)
    assert_resumes_exactly(run, start)
