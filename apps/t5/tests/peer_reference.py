"""transformers' results for each model: peer_reference TEXTS.json OUTPUT.npz MODEL..."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

LIMIT = 20


@torch.no_grad()
def main(texts, output, *sources):
    results = {}
    for number, source in enumerate(sources):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source).eval()
        for row, (prompt, reply) in enumerate(json.loads(Path(texts).read_text())):
            inputs, targets = (tokenizer(t, return_tensors="pt").input_ids for t in (prompt, reply))
            found = {
                "inputs": inputs[0],
                "targets": targets[0],
                "logits": model(inputs, labels=targets).logits[0],
                "greedy": model.generate(inputs, max_new_tokens=LIMIT, num_beams=1)[0, 1:],
            }
            results |= {f"{number} {row} {name}": value.numpy() for name, value in found.items()}
    np.savez(output, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
