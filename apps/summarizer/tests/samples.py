"""Tiny pretrained models and data that several tests use."""

import json
from pathlib import Path

import safetensors.torch
import torch
import transformers

from apps.summarizer import plan, training
from apps.summarizer.tokenizer import Tokenizer
from shared.storage import files
from tests.harness import Process

PREFIX = "summarize: "
_T5 = {"d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 2, "num_heads": 2, "dropout_rate": 0.0}
_BART = {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
}
FAMILIES = ("t5", "flan", "bart")

torch.set_num_threads(1)


def config(family, vocab_size):
    ids = {"vocab_size": vocab_size, "pad_token_id": 0, "eos_token_id": 1}
    if family == "bart":
        ids |= {"decoder_start_token_id": 1, "forced_eos_token_id": 1, "bos_token_id": 2}
        return transformers.BartConfig(d_model=16, dropout=0.0, init_std=0.3, **ids, **_BART)
    if family == "flan":
        ids |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    else:
        ids["task_specific_params"] = {"summarization": {"prefix": PREFIX}}
    return transformers.T5Config(decoder_start_token_id=0, **ids, **_T5)


def rows(count, start=0):
    lines = Path(files.embedded("apps/summarizer/demo/validation.jsonl")).read_text().splitlines()
    return [json.loads(line) for line in lines[start : start + count]]


def write_rows(path, count, start=0):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows(count, start)))
    return str(path)


def save_model(folder, family="t5", texts=None):
    tokenizer = Tokenizer.learn(texts or [text for row in rows(100) for text in row.values()])
    torch.manual_seed(0)
    made = config(family, len(tokenizer.backend))
    transformers.AutoModelForSeq2SeqLM.from_config(made).save_pretrained(folder)
    tokenizer.backend.save_pretrained(folder)
    return str(folder)


def uneven_summaries(family):
    """A model that copies its input, padded documents, and the ids that `generate` gives them."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config(family, 12))
    lengths = torch.arange(32)[:, None] % 8 + 1
    mask = torch.arange(8) < lengths
    ids = torch.randint(2, 12, mask.shape) * mask
    labels = ids.masked_fill(~mask, -100).scatter(1, lengths - 1, 1)
    inputs = {"input_ids": ids, "attention_mask": mask.long()}
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        optimizer.step()
    model.generation_config.update(max_new_tokens=7, forced_eos_token_id=None)
    expected = model.eval().generate(**inputs)
    assert len(set((expected > 1).sum(1).tolist())) > 3
    return model, inputs, expected.tolist()


def train(**typed):
    """In this process, which saves importing torch again."""
    training.run(plan.make(plan.read_request(typed)))


def command(name, *flags, **options):
    return Process([files.embedded(f"apps/summarizer/{name}"), *map(str, flags)], **options)


def weights(folder):
    return safetensors.torch.load_file(Path(folder, "model.safetensors"))


def metrics(folder):
    return files.read_json(f"{folder}/metrics.json")
