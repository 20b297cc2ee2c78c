"""t5-small and flan-t5-small from the hub."""

import numpy as np
import pytest
import safetensors.numpy

from apps.t5.pretrained import Trained
from apps.t5.tests.agreement import assert_agree
from apps.t5.tests.samples import command
from shared import hub

TEXTS = [
    ("translate English to German: The house is wonderful.", "Das Haus ist wunderbar."),
    ("Input: Do you like cafés? | Yes,  very much! | Which {one}?", "The one by the bridge."),
    (
        "summarize: " + "The heron found a lantern near the old bridge, and took it home. " * 12,
        "A heron.",
    ),
]


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_converted_model_is_transformers_and_converts_back(name, tmp_path):
    original = hub.fetch(name, "model.safetensors")
    for file in ("config.json", "spiece.model"):
        hub.fetch(name, file)
    mesh, back = tmp_path / "mesh", tmp_path / "back"
    command(
        "export", f"--model_dir={original.parent}", f"--output_dir={mesh}", "--format=mesh"
    ).succeeds()
    command("export", f"--model_dir={mesh}", f"--output_dir={back}").succeeds()
    before, after = map(safetensors.numpy.load_file, (original, back / "model.safetensors"))
    for key, tensor in before.items():
        # t5-small holds a table that no layer uses, and Flan holds copies of the embedding.
        if "EncDecAttention.relative" not in key:
            np.testing.assert_array_equal(
                tensor, after["shared.weight" if "embed_tokens" in key else key]
            )
    assert_agree({name: Trained.load(name), back: Trained.load(str(mesh))}, TEXTS, tmp_path)
