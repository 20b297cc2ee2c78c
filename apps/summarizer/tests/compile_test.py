"""The GPU's path, fixed shapes under torch.compile, on the CPU and with the locked compiler."""

import pytest

from apps.summarizer.tests import samples
from shared.run.folder import RunFolder
from shared.storage import cache


def test_compiled_steps_give_the_same_losses_and_are_cached(tmp_path, monkeypatch):
    settings = {
        "init_checkpoint": samples.save_model(tmp_path / "start"),
        "train_data": samples.write_rows(tmp_path / "train.jsonl", 50),
        "precision": "float32",
        "learning_rate": 0.01,
        "batch_size": 8,
        "max_input_length": 48,
        "log_interval": 1,
    }
    samples.train(**settings, model_dir=str(tmp_path / "plain"))
    expected = [row["loss"] for row in RunFolder(str(tmp_path / "plain")).history()]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    # torch has set its own default in this process, and the trainer would take it for the user's.
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    libraries = []
    for run in (tmp_path / "first", tmp_path / "second"):
        samples.command("trainer", *flags, "--compile=always", f"--model_dir={run}").succeeds()
        losses = [row["loss"] for row in RunFolder(str(run)).history()]
        assert losses == pytest.approx(expected, rel=1e-3)
        libraries.append({p: p.stat().st_mtime for p in cache.folder("compiled").rglob("*.so")})
    assert libraries[0] and libraries[1] == libraries[0]
    assert all(b"conda" in path.read_bytes() for path in libraries[0]), "not the locked g++"
