"""What transformers and torch compute, with no code of ours: peer_reference TASK ARGUMENTS."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers


def load(source):
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(source)


def describe(export, texts):
    model, tokenizer = load(export)
    ids = [tokenizer(text).input_ids for text in texts]
    first = torch.tensor(ids[:1])
    output = model(first, labels=first)
    output.loss.backward()
    gradients = {name: weight.grad.numpy() for name, weight in model.named_parameters()}
    np.savez(export / "peer.npz", logits=output.logits[0].detach().numpy(), **gradients)
    greedy = model.generate(**tokenizer(texts[0], return_tensors="pt"), max_new_tokens=12)
    answers = {
        "ids": ids,
        "decoded": [tokenizer.decode(each[1:]) for each in ids],
        "greedy": greedy[0].tolist(),
        "greedy_text": tokenizer.decode(greedy[0], skip_special_tokens=True),
    }
    (export / "peer.json").write_text(json.dumps(answers))


def publish(folder, texts):
    """A tiny model in the form of the hub's GPT-2."""
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, 320, special_tokens=["<|endoftext|>"], show_progress=False)
    sizes = {"n_layer": 2, "n_embd": 24, "n_head": 2, "n_positions": 96}
    ids = {"vocab_size": pairs.get_vocab_size(), "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **ids))
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    pairs.save(str(folder / "tokenizer.json"))


def optimize(folder):
    given, moved = np.load(folder / "gradients.npz"), {}
    for name, steps in given.items():
        for kind in ("adamw", "muon"):
            weight = torch.nn.Parameter(torch.ones(steps.shape[1:]))
            shared = {"lr": 0.05, "weight_decay": 0.1 if weight.ndim > 1 else 0.0}
            if kind == "muon" and name.endswith("kernel"):
                optimizer = torch.optim.Muon([weight], adjust_lr_fn="match_rms_adamw", **shared)
            else:
                optimizer = torch.optim.AdamW([weight], betas=(0.9, 0.98), eps=1e-9, **shared)
            for gradient in steps:
                weight.grad = torch.tensor(gradient)
                optimizer.step()
            moved[f"{kind} {name}"] = weight.detach().numpy() - 1
    np.savez(folder / "moved.npz", **moved)


def parity(folder):
    folder = Path(folder)
    texts = json.loads((folder / "texts.json").read_text())
    publish(folder / "published", texts * 3)
    for name in ("learned", "original", "published"):
        describe(folder / name, texts)
    optimize(folder)


def perplexity(source, text, length, answer):
    """Each document after an end mark, all of them joined and cut into blocks."""
    model, tokenizer = load(source)
    ids = [tokenizer.eos_token_id]
    for document in Path(text).read_text().strip("\n").split("\n\n"):
        ids += tokenizer(document + "\n", add_special_tokens=False).input_ids + ids[:1]
    total = 0.0
    for start in range(0, len(ids) - 1, int(length)):
        block = torch.tensor(ids[start : start + int(length) + 1])
        with torch.no_grad():
            logits = model(block[None, :-1]).logits[0]
        total += torch.nn.functional.cross_entropy(logits, block[1:], reduction="sum").item()
    Path(answer).write_text(json.dumps(math.exp(total / (len(ids) - 1))))


if __name__ == "__main__":
    {"parity": parity, "perplexity": perplexity}[sys.argv[1]](*sys.argv[2:])
