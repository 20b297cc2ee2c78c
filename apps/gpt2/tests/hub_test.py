"""distilgpt2 from the hub. Pass --test_arg=--param=text=/absolute/path to score another text."""

import json

import pytest

from apps.gpt2.tests.samples import command
from shared.storage import files

MODEL = "distilbert/distilgpt2"
LENGTH = 256


def test_an_import_has_transformers_perplexity(params, tmp_path):
    text = params.get("text") or files.embedded("apps/gpt2/demo/validation.txt")
    command(
        "trainer",
        *(f"--init_checkpoint={MODEL}", f"--train_data={text}", f"--eval_data={text}"),
        *("--train_steps=1", "--learning_rate=0", "--optimizer=sgd", "--precision=float32"),
        *(f"--example_length={LENGTH}", "--batch_size=2", f"--model_dir={tmp_path}/run"),
    ).succeeds()
    command("tests/peer_reference", "perplexity", MODEL, text, LENGTH, tmp_path / "peer").succeeds()
    ours = json.loads((tmp_path / "run/metrics.json").read_text())
    theirs = json.loads((tmp_path / "peer").read_text())
    print(f"Ours: {ours}. transformers' perplexity: {theirs}.")
    assert ours["eval_perplexity"] == pytest.approx(theirs, rel=0.001)

    (tmp_path / "short.txt").write_text("A café’s door, 😀 and all.\n\nThe end.\n")
    command("export", f"--model_dir={tmp_path}/run", f"--output_dir={tmp_path}/export").succeeds()
    for name, source in {"hub": MODEL, "exported": tmp_path / "export"}.items():
        arguments = (source, tmp_path / "short.txt", LENGTH, tmp_path / name)
        command("tests/peer_reference", "perplexity", *arguments).succeeds()
    assert (tmp_path / "exported").read_text() == (tmp_path / "hub").read_text()
