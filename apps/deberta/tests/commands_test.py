"""The commands as a user of the original types them, through both phases."""

import json
import shutil
import time

import numpy as np
import pytest
import tensorflow as tf

from apps.deberta import plan
from apps.deberta.tests import samples
from apps.deberta.tests.samples import command
from shared.errors import UserError
from shared.run.folder import RunFolder
from shared.storage import files
from shared.tf import weights

RUN = "results/models/m"
KEYS = samples.SIZES | {
    "model_type": "deberta-v2",
    "model_name": "m",
    "num_hidden_layers": 1,
    "max_seq_length": 32,
    "optimizer": "lamb",
    "train_batch_size": 8,
    "num_train_steps": 7,
    "num_warmup_steps": 2,
    "save_checkpoints_steps": 5,
    "log_freq": 3,
    "do_eval": True,
    "held_out_percent": 10,
}


def trainer(home, name, environment=None, **changes):
    (home / name).write_text(json.dumps(KEYS | changes))
    return command("trainer", f"--config_file={name}", cwd=home, environment=environment)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    files.write_bytes(f"{home}/texts/a.txt", samples.text().encode())
    files.write_bytes(f"{home}/tokenizer/tokenizer.json", samples.learned().content)
    flags = ["--corpus-dir", "texts", "--vocab-file", "tokenizer", "--max-seq-length", 32]
    flags += ["--output-dir", "data/pretrain_tfrecords", "--num-out-files", 3, "--no-lower-case"]
    assert (
        "were cut"
        in command("preprocess", *flags, "--blanks-separate-docs", "False", cwd=home).succeeds()
    )
    assert "already holds records" in command("preprocess", *flags, cwd=home).fails()
    trainer(home, "phase1.json", record_gradients=True, profile=True).succeeds()
    return home


def test_records_are_the_originals(home):
    paths = sorted(map(str, home.glob("data/pretrain_tfrecords/pretrain_data.tfrecord-?-of-3")))
    names = ("input_ids", "input_mask", "segment_ids")
    shape = dict.fromkeys(names, tf.io.FixedLenFeature([32], tf.int64))
    rows = tf.io.parse_example(list(tf.data.TFRecordDataset(paths)), shape)
    assert len(paths) == 3 and np.all(rows["input_ids"][:, 0] == 1)
    # With blank lines read as no break, few rows are short.
    assert np.mean(rows["input_mask"]) > 0.95


def test_the_run_has_the_originals_metrics_and_files(home):
    history = RunFolder(str(home / RUN)).history()
    assert [row["step"] for row in history] == [1, 3, 5, 6, 7] and history[0]["learning_rate"] == 0
    assert history[-1].keys() >= {
        *("total_loss", "masked_lm_loss", "masked_lm_accuracy", "sampled_masked_lm_accuracy"),
        *(
            "disc_loss",
            "disc_accuracy",
            "disc_precision",
            "disc_recall",
            "loss_scale",
            "train_perf",
        ),
    }
    norms = [value for name, value in history[-1].items() if name.startswith("gradient_norm/")]
    assert np.linalg.norm(norms) == pytest.approx(1, rel=1e-3)
    summary = files.read_json(f"{home}/{RUN}/summaries/training_summary.txt")
    assert summary["total_training_steps"] == 7 and summary["eval_metrics_masked_lm_loss"] > 1
    assert files.read_json(f"{home}/{RUN}/pretrain_config.json")["num_train_steps"] == 7
    assert list((home / RUN).glob("summaries/plugins/profile/*/*.pb"))


def test_phase_2_starts_once_from_the_weights_and_moments(home, tmp_path):
    home = shutil.copytree(home, tmp_path / "home")
    keys = {"phase2": True, "restore_checkpoint": "latest", "max_seq_length": 64, "amp": True}
    keys |= {"pretrain_tfrecords": "texts/*.txt", "num_train_steps": 3, "do_eval": False}
    # A Slurm job that is about to end stops it after the first step, whose rate is 0.
    trainer(
        home, "phase2.json", {"SLURM_JOB_END_TIME": str(int(time.time()) + 200)}, **keys
    ).succeeds()
    first, second = home / RUN / "checkpoint-7", home / RUN / "phase2/checkpoint-1"
    np.testing.assert_equal(*(weights.read(path / "model.safetensors") for path in (first, second)))
    before, after = (weights.read(path / "optimizer_v.safetensors") for path in (first, second))
    assert all(np.all(after[name] >= 0.97 * before[name]) for name in before)
    assert "Resuming from checkpoint-1," in trainer(home, "phase2.json", **keys).succeeds()
    assert RunFolder(str(second.parent)).history()[-1]["loss_scale"] > 1

    command("export", "--config_file=phase2.json", cwd=home).succeeds()
    (second.parent / "postprocessed").rename(home / "weights")
    typed = {"model_dir": str(home), "train_data": f"{home}/texts", "load_weights": True}
    loaded = plan.make(
        KEYS | typed | {"model_dir": f"{home}/new", "weights_dir": f"{home}/weights"}
    )
    expected = weights.read(second.parent / "checkpoint-3/model.safetensors")
    for name, array in loaded.origin.weights(loaded.config.model).items():
        np.testing.assert_allclose(array, expected.pop(name), atol=1e-7)
    assert not expected


def test_which_checkpoint_a_run_goes_on_from(home):
    typed = KEYS | {"model_dir": f"{home}/{RUN}", "restore_checkpoint": f"{home}/{RUN}/ckpt-5"}
    assert not plan.make(typed).origin.name
    fresh = plan.make(
        KEYS | {"model_dir": f"{home}/none", "reset": True, "train_data": f"{home}/texts"}
    )
    assert fresh.options.model_dir.endswith("none/reset") and not fresh.origin.name
    reset = plan.make(typed | {"reset": True})
    assert reset.options.model_dir.endswith("m/reset") and reset.origin.name.endswith(
        "checkpoint-5"
    )
    with pytest.raises(UserError, match="hidden_size is 24, but starting from"):
        wider = plan.make(typed | {"reset": True, "hidden_size": 24})
        wider.origin.weights(wider.config.model)

    keys = {"model_name": "branch", "restore_checkpoint": f"{RUN}/checkpoint-5"}
    assert "Resuming from checkpoint-5," in trainer(home, "branch.json", **keys).succeeds()
    ends = [
        home / f"results/models/{name}/checkpoint-7/model.safetensors" for name in ("m", "branch")
    ]
    np.testing.assert_equal(*map(weights.read, ends))


def test_the_demo_learns_to_fill_masks_and_to_spot_replacements(tmp_path):
    assert "this is the demo" in command("trainer", cwd=tmp_path).succeeds()
    metrics = files.read_json(f"{tmp_path}/runs/deberta-demo/metrics.json")
    assert metrics["eval_masked_lm_loss"] < metrics["eval_unigram_entropy"] / 2
    assert min(metrics["eval_disc_recall"], metrics["eval_disc_precision"]) > 0.5
    lines = [
        "The baker sells bread at [MASK] bakery.",
        "The smith sells nails broke the forge.",
        "",
    ]
    (tmp_path / "lines.txt").write_text("\n".join([*lines, "the " * 99]))
    flags = ("--model_dir=runs/deberta-demo", "--input=lines.txt", "--skip_bad_rows")
    output = command("predict", *flags, cwd=tmp_path).succeeds()
    filled, spoiled, _ = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert filled["filled"] == "The baker sells bread at the bakery." and "line 4" in output
    assert "broke" in [
        lines[1][mark["start"] : mark["end"]].strip() for mark in spoiled["replaced"]
    ]
