"""Writes the folder that transformers loads."""

from pathlib import Path

import safetensors.numpy

from apps.gpt2 import conversion, tokenizer_json
from apps.gpt2.trained import Trained
from shared.storage import files

CONFIG_FILE = "config.json"


def save(trained: Trained, folder: Path) -> None:
    words, model = trained.vocabulary, trained.config.model
    arrays = conversion.to_hugging_face(trained.arrays, model.num_layers)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
    # A SentencePiece model goes along, so that the folder can start a run of ours.
    (folder / words.file).write_bytes(words.content)
    ids = conversion.token_ids(words)
    described = {
        "tokenizer.json": tokenizer_json.describe(words),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": model.context,
            "model_input_names": ["input_ids", "attention_mask"],
            "padding_side": "left",
            "clean_up_tokenization_spaces": False,
            **{name.removesuffix("_id"): words.pieces[token] for name, token in ids.items()},
        },
        "generation_config.json": ids,
        CONFIG_FILE: conversion.hugging_face_config(trained.config, words),
    }
    for name, content in described.items():
        files.write_json(str(folder / name), content)
