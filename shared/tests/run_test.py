import errno
import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

from shared import devices
from shared.checkpoints import uploader
from shared.data import tfrecord
from shared.errors import Interrupted, UserError
from shared.run import loop, options
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.storage import files
from shared.tests.fake_job import FakeJob, train

pytest_plugins = ["tests.gcs.fixtures"]


@pytest.fixture(params=["disk", "bucket"])
def run(request, tmp_path):
    return str(tmp_path / "run") if request.param == "disk" else request.getfixturevalue("bucket")


def at_step(step, action):
    return FakeJob(on_step=lambda now: action() if now == step else None)


def steps(run):
    return RunFolder(str(run)).checkpoints.steps()


def test_the_exact_last_step_is_saved_and_raising_it_continues(run):
    assert train(run, train_steps=25).trained == list(range(1, 26))
    assert steps(run) == [20, 25]
    assert train(run, train_steps=25).trained == []
    assert train(run, train_steps=32).trained == list(range(26, 33))
    assert [row["step"] for row in RunFolder(run).history()] == [1, 10, 20, 25, 30, 32]
    assert files.read_json(f"{run}/metrics.json") == {"step": 32, "train_loss": 1 / 32}


def test_the_best_checkpoint_is_kept_beside_the_newest(run):
    train(run, FakeJob(eval_losses={10: 0.001}), mode="train_and_eval", eval_interval=10)
    folder = RunFolder(run)
    assert steps(run) == [10, 30, 40]
    assert [folder.choose_step(choice) for choice in ("best", "latest", "30")] == [10, 40, 30]
    with pytest.raises(UserError, match="10, 30, 40"):
        folder.choose_step("20")


def test_a_signal_saves_and_a_restart_goes_on(run, tmp_path):
    with pytest.raises(Interrupted) as stopped:
        train(run, at_step(13, lambda: signal.raise_signal(signal.SIGTERM)), steps_per_loop=1)
    assert stopped.value.signal_number == signal.SIGTERM and steps(run) == [10, 13]
    assert train(run).weight == train(tmp_path / "whole").weight


def test_a_signal_abandons_an_evaluation_and_a_restart_makes_it_up(tmp_path):
    job = FakeJob()
    job.evaluate = lambda: (signal.raise_signal(signal.SIGINT), pytest.fail("it went on"))
    with pytest.raises(Interrupted):
        train(tmp_path, job, mode="train_and_eval", eval_interval=20)
    train(tmp_path, mode="train_and_eval", eval_interval=20)
    assert list(RunFolder(str(tmp_path)).evaluations()) == [20, 40]


def test_a_non_finite_loss_saves_nothing_later(run):
    with pytest.raises(UserError, match="loss is nan at step 27. checkpoint-20 is kept"):
        train(run, at_step(27, lambda: float("nan")))
    assert steps(run) == [10, 20]


def test_a_failed_save_leaves_no_trace(tmp_path):
    train(tmp_path, train_steps=20)

    def fill_disk(checkpoint):
        (checkpoint / "weights").write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    job = FakeJob()
    job.save = fill_disk
    with pytest.raises(OSError, match="No space"):
        train(tmp_path, job)
    assert steps(tmp_path) == [10, 20] and not (tmp_path / ".saving").exists()


def saving_later(job, before_writing):
    def save(checkpoint):
        step, content = job.step, f"{job.step} {job.weight}"
        return lambda: (before_writing(step), (checkpoint / "weights").write_text(content))

    job.save = save
    return job


def test_training_goes_on_while_a_checkpoint_is_written(run, tmp_path):
    went_on = threading.Event()

    def write_after_step_15(step):
        assert went_on.wait(20)

    train(run, saving_later(at_step(15, went_on.set), write_after_step_15), train_steps=20)
    assert steps(run) == [10, 20]
    assert train(run).weight == train(tmp_path / "whole").weight


def test_scores_never_come_before_their_checkpoint(tmp_path):
    def write_slowly(step):
        time.sleep(0.2)
        assert step not in RunFolder(str(tmp_path)).evaluations()

    job = saving_later(FakeJob(eval_losses={10: 0.001}), write_slowly)
    train(tmp_path, job, mode="train_and_eval", eval_interval=10)
    assert steps(tmp_path) == [10, 30, 40]


@pytest.mark.parametrize("failing", [20, 40])
def test_a_failure_beside_training_ends_the_run(run, failing):
    def fill_disk(step):
        if step == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    job = saving_later(FakeJob(), fill_disk)
    with pytest.raises(OSError, match="No space"):
        train(run, job)
    assert steps(run)[-1] == failing - 10 and job.step <= failing + 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 2}, "width was 1 and is now 2"),
        ({"seed": 5}, "seed was 0 and is now 5"),
        ({"vocabulary": b"a c d"}, "vocab was '3 bytes.* and is now '5 bytes"),
    ],
)
def test_a_changed_run_is_refused(run, change, message):
    train(run, train_steps=10)
    before = files.find(run)
    with pytest.raises(UserError, match=f"{message}.*--init_checkpoint={run}"):
        train(run, **change)
    assert files.find(run) == before


def test_an_attempt_with_no_checkpoint_binds_nothing(run):
    with pytest.raises(UserError, match="Nothing was saved"):
        train(run, at_step(3, lambda: float("inf")))
    assert train(run, width=2).trained[0] == 1
    assert [row["step"] for row in RunFolder(run).history()] == [1, 10, 20, 30, 40]


def test_an_original_trainers_folder_is_refused_untouched(run):
    files.write_bytes(f"{run}/ckpt-2000.index", b"theirs")
    with pytest.raises(UserError, match="ckpt-2000.index.*--init_checkpoint"):
        train(run)
    assert list(files.find(run)) == ["ckpt-2000.index"]


def test_a_newer_run_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        train(tmp_path)


def test_a_dry_run_keeps_nothing(run, capsys):
    assert train(run, dry_run=True).trained
    assert "Expected time" in capsys.readouterr().out and not files.find(run)


def test_the_report_keeps_users_text_as_text(tmp_path):
    train(tmp_path, mode="train_and_eval")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page and "<b>output" not in page
    assert "http" not in page.replace("http-equiv", "")


def test_events_hold_the_logged_values(tmp_path):
    train(tmp_path, mode="train_and_eval")

    def scalars(kind):
        [path] = (tmp_path / "summaries" / kind).iterdir()
        with path.open("rb") as stream:
            events = [Event.FromString(tfrecord.read(stream, *s)) for s in tfrecord.spans(stream)]
        return {(e.step, v.tag): v.simple_value for e in events for v in e.summary.value}

    assert scalars("train")[20, "loss"] == pytest.approx(1 / 20)
    assert scalars("eval") == {(40, "loss"): pytest.approx(1 / 40), (40, "score"): 0.5}


def test_an_evaluator_moves_on_when_its_checkpoint_is_pruned(tmp_path):
    train(tmp_path, train_steps=10)
    job, attempts = FakeJob(), []

    def load(checkpoint):
        attempts.append(checkpoint.name)
        if len(attempts) == 1:
            train(tmp_path, train_steps=40)
        job.start(checkpoint)

    loop.follow(RunOptions(mode="eval", model_dir=str(tmp_path)), load, job.evaluate)
    assert attempts == ["checkpoint-10", "checkpoint-40"]
    assert json.loads((tmp_path / "metrics.json").read_text())["eval_loss"] == 1 / 40


def test_an_evaluator_follows_a_running_job(run):
    job, scored = FakeJob(), threading.Event()
    following = RunOptions(mode="eval", model_dir=run, eval_timeout=60)
    evaluator = threading.Thread(
        target=loop.follow, args=(following, job.start, lambda: (scored.set(), job.evaluate())[1])
    )
    train(run, at_step(11, lambda: (evaluator.start(), scored.wait(60), None)[2]))
    evaluator.join()
    assert {10, 40} <= RunFolder(run).evaluations().keys()


def test_a_save_clears_old_temporary_files_but_not_an_evaluators(tmp_path):
    old, recent = (tmp_path / f".{digit * 32}.tmp" for digit in "01")
    old.touch()
    os.utime(old, (0, 0))
    recent.touch()
    train(str(tmp_path))
    assert recent.exists() and not old.exists()


def test_an_evaluator_with_no_checkpoint_fails(tmp_path):
    with pytest.raises(UserError):
        train(tmp_path, at_step(1, lambda: float("nan")))
    following = RunOptions(mode="eval", model_dir=str(tmp_path), eval_timeout=0)
    with pytest.raises(UserError, match="No checkpoint appeared"):
        loop.follow(following, pytest.fail, pytest.fail)


@pytest.mark.parametrize(("keep", "most_waiting"), [(2, 3), (0, uploader.MAX_WAITING)])
def test_training_does_not_wait_for_uploads_and_the_queue_is_bounded(
    keep, most_waiting, bucket, proxy, tmp_path, monkeypatch
):
    monkeypatch.setenv("TRAINYARD_CACHE", str(tmp_path))
    gate, waiting = threading.Event(), []
    # Uploads of weights hang until training has got well ahead.
    proxy.fault = lambda request: None if "/weights" not in request or gate.wait(60) else 503

    def open_gate():
        assert not steps(bucket)
        gate.set()

    def count_and_save(checkpoint):
        # Only a save waits for the last commit, which adds its checkpoint before it drops one.
        waiting.append(len(list(tmp_path.glob("runs/*/*/checkpoint-*/manifest.json"))))
        FakeJob.save(job, checkpoint)

    job = at_step(12, open_gate)
    job.save = count_and_save
    train(bucket, job, train_steps=30, checkpoint_interval=1, keep_checkpoints=keep)
    assert 2 <= max(waiting) <= most_waiting
    assert steps(bucket) == ([29, 30] if keep else list(range(1, 31)))
    assert not list(tmp_path.glob("runs/*/*/checkpoint-*"))


def test_a_failing_upload_stops_the_run_with_its_last_step_on_disk(bucket, proxy):
    def deny_writes(step):
        time.sleep(0.01)
        if step == 5:
            proxy.fault = lambda request: 403 if request.startswith("POST") else None

    job, long = FakeJob(deny_writes), {"train_steps": 5000, "checkpoint_interval": 0}
    with pytest.raises(UserError, match="is denied.*The newest checkpoint is in /"):
        train(bucket, job, **long)
    proxy.heal()
    assert train(bucket, train_steps=job.step + 1).trained == [job.step + 1] and job.step < 5000


def test_settings_rank_typed_then_saved_then_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    presets, data = {"demo": {"width": 7, "depth": 7}}, {"train_data": "embedded:x"}

    def gather(**typed):
        return options.gather("fake", typed, presets, data, ["width"])

    demo = gather(train_steps=3)
    assert demo.is_demo and demo.merged()["model_dir"] == str(tmp_path / "runs/fake-demo")
    for own in (gather(width=3), gather(eval_data="a"), gather(init_checkpoint="b")):
        assert not own.is_demo and own.merged()["model_dir"] == str(tmp_path / "runs/fake")

    train(tmp_path / "a", mode="train_and_eval")
    shutil.move(tmp_path / "a", tmp_path / "moved")
    merged = gather(model_dir="moved", preset="demo", train_steps=50).merged()
    assert (merged["train_steps"], merged["width"], merged["depth"]) == (50, 1, 7)
    assert "mode" not in merged and Path(merged["model_dir"]).name == "moved"


def test_an_idle_gpu_stops_the_command_unless_it_was_hidden(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "nvidiactl").touch()
    devices.refuse_unused_gpu("Advice.", tmp_path)
    (tmp_path / "nvidia3").touch()
    with pytest.raises(UserError, match="cannot use it. Advice. To use the CPU"):
        devices.refuse_unused_gpu("Advice.", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    devices.refuse_unused_gpu("Advice.", tmp_path)
