"""Runs in transformers' environment: peer_reference exports FOLDER, or fill MODEL TEXT FILE."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from apps.deberta.benchmark import reference


def load(folder):
    kind = getattr(
        transformers, json.loads((folder / "config.json").read_text())["architectures"][0]
    )
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    # RobertaModel adds a pooler, which pre-training has no use for.
    missing = [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    assert not missing and not report["mismatched_keys"], report
    return model.eval()


def outputs(model, batch):
    types = batch["types"].clamp(max=max(model.config.type_vocab_size - 1, 0))
    output = model(batch["ids"], batch["real"], types, output_hidden_states=True)
    found = {
        "hidden": output.hidden_states[-1],
        **({"logits": output.logits} if "logits" in output else {}),
    }
    return {name: value[batch["real"].bool()].detach().numpy() for name, value in found.items()}


def with_gradients(folder, networks, batch):
    model = reference.Pretraining.load(*(folder / role for role in networks))
    loss = model(batch)
    loss.backward()
    found = {name: weight.grad.numpy() for name, weight in model.named_parameters()}
    return found | {"loss": loss.item()}


def exports(home):
    work = json.loads((home / "work.json").read_text())
    batch = reference.collate(work["rows"], work["masks"], 4, 48)
    torch.manual_seed(0)
    sizes = {"vocab_size": 317, "hidden_size": 24, "intermediate_size": 40, "pad_token_id": 0}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    published = transformers.RobertaForMaskedLM(transformers.RobertaConfig(**sizes)).eval()
    published.save_pretrained(home / "published")
    np.savez(
        home / "published.npz", **outputs(published, batch | {"ids": batch["ids"].clamp(max=316)})
    )
    for name in work["cases"]:
        networks = {path.name: load(path) for path in sorted((home / name).iterdir())[::-1]}
        found = {
            f"{role} {kind}": array
            for role, network in networks.items()
            for kind, array in outputs(network, batch).items()
        }
        if name in work["with_gradients"]:
            found |= with_gradients(home / name, networks, batch)
        words = transformers.AutoTokenizer.from_pretrained(home / name / "generator")
        np.savez(home / f"{name}.npz", **found, ids=words(work["text"])["input_ids"])


def fill(model, text, output):
    [best, *_] = transformers.pipeline("fill-mask", model)(text)
    Path(output).write_text(json.dumps([best["token_str"].strip(), best["score"]]))


if __name__ == "__main__":
    exports(Path(sys.argv[2])) if sys.argv[1] == "exports" else fill(*sys.argv[2:])
