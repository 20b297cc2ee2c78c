"""What runs only on a GPU, each beside its plain form. It needs one, and fails without."""

import json
import shutil

import pytest
import torch

from apps.summarizer.tests import samples
from shared.run.folder import RunFolder


@pytest.fixture(autouse=True)
def gpu():
    assert torch.cuda.is_available()


@pytest.fixture
def run(tmp_path):
    """Documents of 20 to 200 tokens in small batches, so that a run meets several shapes."""
    rows = samples.rows(60)
    for number, row in enumerate(rows):
        row["article"] = " ".join((row["article"].split() * 9)[: 15 + number**2 // 24])
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {
        "train_data": str(tmp_path / "rows.jsonl"),
        "eval_data": str(tmp_path / "rows.jsonl"),
        "batch_size": 3,
        "gradient_accumulation_steps": 2,
        "learning_rate": 0.003,
        "log_interval": 1,
        "checkpoint_interval": 3,
        "keep_checkpoints": 0,
        "epochs": 2,
    }


def losses(folder):
    return [row["loss"] for row in RunFolder(str(folder)).history()]


def in_a_process(**typed):
    samples.command("trainer", *(f"--{name}={value}" for name, value in typed.items())).succeeds()


def test_a_resumed_run_has_the_same_dropout(run, tmp_path):
    run |= {"preset": "demo", "precision": "float32", "warmup_steps": 0}
    samples.train(**run, model_dir=str(tmp_path / "whole"))
    shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    store = RunFolder(str(tmp_path / "resumed")).checkpoints
    for step in store.steps()[1:]:
        store.remove(step)
    samples.train(**run, model_dir=str(tmp_path / "resumed"))
    assert losses(tmp_path / "resumed") == pytest.approx(losses(tmp_path / "whole"), rel=1e-4)


@pytest.mark.parametrize(
    "other",
    [
        {"precision": "bfloat16"},
        {"precision": "float16"},
        {"precision": "bfloat16", "deepspeed": "zero2"},
        {"precision": "bfloat16", "deepspeed": "zero3"},
        {"precision": "bfloat16", "compile": "always", "max_input_length": 64},
        {
            "precision": "bfloat16",
            "compile": "always",
            "max_input_length": 64,
            "gradient_accumulation_steps": 1,
        },
    ],
    ids=lambda other: "-".join(map(str, other.values())),
)
def test_other_ways_to_train_stay_near_float32(other, run, tmp_path):
    run |= {"init_checkpoint": samples.save_model(tmp_path / "start")}
    run |= {name: other[name] for name in other.keys() - {"precision", "deepspeed", "compile"}}
    samples.train(**run, precision="float32", compile="never", model_dir=str(tmp_path / "plain"))
    in_a_process(**run | other, model_dir=tmp_path / "other")
    assert losses(tmp_path / "other") == pytest.approx(losses(tmp_path / "plain"), rel=0.02)
