"""Writes the folder that transformers loads."""

from pathlib import Path

import safetensors.numpy

from apps.gpt2 import conversion, tokenizer_json
from apps.gpt2.trained import Trained
from apps.gpt2.vocabulary import Vocabulary
from shared.storage import files

CONFIG_FILE = "config.json"


def save(trained: Trained, folder: Path) -> None:
    words, model = trained.vocabulary, trained.config.model
    arrays = conversion.to_hugging_face(trained.arrays, model.num_layers)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
    described = conversion.hugging_face_config(trained.config, words)
    files.write_json(str(folder / CONFIG_FILE), described)
    files.write_json(str(folder / "generation_config.json"), conversion.token_ids(words))
    save_tokenizer(words, model.context, folder)


def save_tokenizer(words: Vocabulary, context: int, folder: Path) -> None:
    # A SentencePiece model goes along, so that the folder can start a run of ours.
    (folder / words.file).write_bytes(words.content)
    files.write_json(str(folder / "tokenizer.json"), tokenizer_json.describe(words))
    ids = conversion.token_ids(words)
    described = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": context,
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
        "clean_up_tokenization_spaces": False,
        **{name.removesuffix("_id"): words.pieces[token] for name, token in ids.items()},
    }
    files.write_json(str(folder / "tokenizer_config.json"), described)
