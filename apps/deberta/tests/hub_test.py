"""roberta-base from the hub, through a run and out again."""

import json

import pytest

from apps.deberta.tests import samples
from apps.deberta.tests.samples import command

MODEL, TEXT = "FacebookAI/roberta-base", "The capital of France is <mask>."


def test_an_import_and_its_export_fill_a_mask_as_transformers_does(tmp_path):
    (tmp_path / "a.txt").write_text(samples.text())
    (tmp_path / "line.txt").write_text(TEXT)
    flags = ("--train_data=a.txt", "--train_steps=1", "--train_batch_size=2")
    command("trainer", f"--init_checkpoint={MODEL}", *flags, cwd=tmp_path).succeeds()
    run = "--model_dir=runs/deberta"
    output = command(
        "predict", run, "--input=line.txt", "--precision=float32", cwd=tmp_path
    ).succeeds()
    [[ours, *_]] = json.loads(output.splitlines()[-1])["masks"]
    command("export", run, "--output_dir=export", cwd=tmp_path).succeeds()
    for model in (MODEL, tmp_path / "export"):
        command("tests/peer_reference", "fill", model, TEXT, tmp_path / "peer.json").succeeds()
        token, probability = json.loads((tmp_path / "peer.json").read_text())
        assert ours == {"token": token, "probability": pytest.approx(probability, abs=1e-4)}
