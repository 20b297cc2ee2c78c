"""A run cannot be lost. Every app's real trainer goes through this; see defs.bzl."""

import json
import re
import signal
from pathlib import Path

from shared.run.folder import RunFolder
from shared.storage import files
from tests import harness
from tests.harness import INTERVAL, STEPS, has_rows, snapshot, steps, stopped_at

pytest_plugins = ["tests.fixtures", "tests.gcs.fixtures"]


def test_the_run_folder_has_what_the_design_lists(reference):
    described = json.loads((reference / "run.json").read_text())
    assert described.keys() >= {"format_version", "settings", "data_fingerprint", "packages"}
    rows = [json.loads(line) for line in (reference / "metrics.jsonl").read_text().splitlines()]
    assert (rows[0]["step"], rows[-1]["step"]) == (1, STEPS)
    assert rows[-1]["loss"] < rows[0]["loss"]
    assert all(row["tokens_per_second"] > 0 and row["learning_rate"] >= 0 for row in rows)
    assert json.loads((reference / "metrics.json").read_text())["eval_examples"] > 0
    assert steps(reference) == [STEPS - INTERVAL, STEPS]
    assert list(reference.glob("summaries/*/events.*"))
    assert "Scores at step" in (reference / "report.html").read_text()


def test_kills_and_signals_change_no_bit(app, reference, tmp_path):
    run, cache = tmp_path / "run", tmp_path / "cache"

    def start(*flags):
        return app.start(run, *flags, environment={"TRAINYARD_CACHE": str(cache)})

    start().wait_until(lambda: any(path.is_file() for path in cache.rglob("[!.]*"))).kill()

    # With no save in sight, only the signal can cause one.
    process = start("--checkpoint_interval=0").wait_until(has_rows(run))
    process.popen.send_signal(signal.SIGTERM)
    stop = stopped_at(process.ends_with(-signal.SIGTERM))
    assert steps(run) == [stop] and stop < STEPS - 2 * INTERVAL

    start().wait_until(lambda: (run / ".saving").exists()).kill()
    killed_after = steps(run)[-1]
    start().wait_until(lambda: steps(run)[-1] > killed_after).kill()
    assert steps(run)[-1] < STEPS

    assert "Resuming from checkpoint-" in start().succeeds()
    expected, got = app.outcome(reference), app.outcome(run)
    # Rows before the stop follow the first command's interval.
    for outcome in (expected, got):
        outcome["losses"] = [row for row in outcome["losses"] if row[0] == 1 or row[0] > stop]
    assert got == expected


def test_a_finished_run_trains_nothing_more(app, reference, finished):
    assert "nothing to train" in app.start(finished).succeeds()
    assert app.outcome(finished) == app.outcome(reference)


def test_a_second_trainer_is_refused_and_ctrl_c_saves(app, tmp_path):
    run, endless = tmp_path / "run", ["--train_steps=10000000", "--checkpoint_interval=0"]
    first = app.start(run, *endless).wait_until(has_rows(run))
    try:
        # Paused, so that it leaves the cores to the second.
        first.popen.send_signal(signal.SIGSTOP)
        assert "Another trainer is running" in app.start(run, *endless).fails()
    finally:
        first.popen.send_signal(signal.SIGCONT)
        first.popen.send_signal(signal.SIGINT)
    assert [stopped_at(first.ends_with(-signal.SIGINT))] == steps(run)


def test_a_damaged_checkpoint_is_named_and_passed_over(app, reference, finished):
    spoiled = harness.largest_file(finished / f"checkpoint-{STEPS}")
    harness.flip_a_bit(spoiled)
    output = app.start(finished).succeeds()
    assert str(spoiled) in output and f"Resuming from checkpoint-{STEPS - INTERVAL}" in output
    assert app.outcome(finished) == app.outcome(reference)


def test_a_run_with_no_good_checkpoint_is_refused(app, finished):
    harness.largest_file(finished / f"checkpoint-{STEPS}").write_bytes(b"cut")
    (finished / f"checkpoint-{STEPS - INTERVAL}" / "manifest.json").unlink()
    before = snapshot(finished)
    assert "all are damaged" in app.start(finished).fails()
    assert snapshot(finished) == before


def test_another_shape_is_refused_with_both_values(app, finished):
    name, value = re.fullmatch(r"--([\w-]+)=(.*)", app.other_shape).groups()
    before = snapshot(finished)
    output = app.start(finished, app.other_shape).fails()
    assert re.search(rf"{name.replace('-', '_')} was \S+ and is now '?{re.escape(value)}", output)
    assert f"--init_checkpoint={finished}" in output
    assert snapshot(finished) == before


def test_other_training_data_is_refused(app, finished):
    before = snapshot(finished)
    output = app.start(finished, f"--train_data={app.eval_data}").fails()
    assert re.search("train_data was .* and is now ", output)
    assert snapshot(finished) == before


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(app, finished):
    before = snapshot(finished / f"checkpoint-{STEPS}")
    output = app.start(finished, f"--train_steps={2 * STEPS}", *app.diverging_flags).fails()
    assert re.search("The loss is (nan|inf)|no longer finite", output)
    assert steps(finished)[-1] == STEPS and snapshot(finished / f"checkpoint-{STEPS}") == before


def test_a_full_disk_loses_no_checkpoint(app, finished):
    before = [snapshot(finished / f"checkpoint-{step}") for step in steps(finished)]
    room = harness.largest_file(finished / f"checkpoint-{STEPS}").stat().st_size - 1
    process = app.start(finished, f"--train_steps={STEPS + 1}", largest_file=room)
    assert "The disk is full" in process.fails()
    assert [snapshot(finished / f"checkpoint-{step}") for step in steps(finished)] == before


def test_an_empty_machine_resumes_from_a_flaky_bucket(app, reference, tmp_path, bucket, proxy):
    flags = []
    for name in ("train_data", "eval_data"):
        source = Path(getattr(app, name))
        files.put(source, f"{bucket}/{name}/{source.name}")
        flags.append(f"--{name}={bucket.replace('gs://', '/gcs/')}/{name}/*")

    def start(machine):
        cache = {"TRAINYARD_CACHE": str(tmp_path / machine)}
        return app.start(f"{bucket}/run", *flags, environment=cache)

    first = start("first")
    first.wait_until(lambda: any("manifest.json" in request for request in proxy.requests[-9:]))
    first.wait_until(lambda: steps(f"{bucket}/run"), pause=0.02).kill()
    proxy.fail_at_random(0.03)
    output = start("second").succeeds()
    proxy.heal()
    assert "lease" in output and re.search("Resuming from|nothing to train", output)
    assert app.outcome(f"{bucket}/run") == app.outcome(reference)
    assert steps(f"{bucket}/run") == [STEPS - INTERVAL, STEPS]


def test_a_dry_run_describes_the_work_and_keeps_nothing(app, tmp_path):
    output = app.start(tmp_path / "run", "--dry_run", f"--eval_data={app.train_data}").succeeds()
    for expected in ("Training data: ", "Half have at most", "parameters on ", "Expected time"):
        assert expected in output
    assert float(re.search(r"\(([\d.]+)%\) are training examples too", output)[1]) > 90
    assert not files.find(str(tmp_path))


def test_saved_flags_start_the_same_run_again(app, reference, tmp_path):
    again = [f"--flagfile={reference}/run.json", f"--model_dir={tmp_path}", "--train_steps=4"]
    harness.Process([app.trainer, *again, *["--profile"] * app.has_profile]).succeeds()
    first_losses = (RunFolder(str(run)).history()[0]["loss"] for run in (reference, tmp_path))
    assert len(set(first_losses)) == 1
    traces = [path for path in tmp_path.glob("summaries/**/*.*") if path.suffix in (".pb", ".json")]
    assert bool(traces) == app.has_profile


def test_help_and_a_mistyped_flag_answer_without_a_framework(app):
    def answer(flag, status):
        output = harness.Process([app.trainer, flag], {"PYTHONPROFILEIMPORTTIME": "1"}).ends_with(
            status
        )
        assert not re.search(r"\| +(tensorflow\.python|torch\._C)$", output, re.MULTILINE)
        return output

    assert "Run options:\n  --mode" in answer("--help", 0)
    assert "Did you mean: train_steps" in answer("--trian_steps=1", 1)
