"""Reads and writes transformers' T5 folders."""

import base64
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from apps.t5 import parameters, vocabulary
from apps.t5.config import Config, Model
from apps.t5.state import MODEL_FILE, Arrays
from apps.t5.vocabulary import Vocabulary
from shared import hub
from shared.checkpoints import tensors
from shared.errors import UserError
from shared.settings import Values
from shared.storage import files

CONFIG_FILE = "config.json"
_SIZES = ("d_model", "d_ff", "num_heads", "d_kv", "num_layers")
_PROJECTIONS = {"1.0": "relu", "1.1": "gated-gelu"}
_FIXED = {
    "model_type": "t5",
    "relative_attention_num_buckets": parameters.BUCKETS,
    "relative_attention_max_distance": parameters.MAX_DISTANCE,
    "layer_norm_epsilon": parameters.EPSILON,
}


def _turned(name: str, array: np.ndarray) -> np.ndarray:
    return array if name == parameters.EMBEDDING else array.T


def read_config(source: str) -> tuple[Values, Values]:
    """The model's sizes, and the settings that it was trained with."""
    found = files.read_json(str(hub.fetch(source, CONFIG_FILE)))
    if not isinstance(found, dict) or found.get("model_type") != "t5" or set(_SIZES) - found.keys():
        raise UserError(f"{source} is no T5 model, by its {CONFIG_FILE}.")
    version = "1.0" if found.get("feed_forward_proj", "relu") == "relu" else "1.1"
    expected = {
        **_FIXED,
        "feed_forward_proj": _PROJECTIONS[version],
        "num_decoder_layers": found["num_layers"],
        # The older key says both whether the output layer is tied and whether its input is scaled.
        "scale_decoder_outputs": version == "1.0",
    }
    found.setdefault("scale_decoder_outputs", found.get("tie_word_embeddings", True))
    for name, value in expected.items():
        if found.get(name) not in (None, value):
            raise UserError(f"{source} has {name} {found[name]!r}, but T5 {version} has {value!r}.")
    sizes = {name: found[name] for name in _SIZES} | {"version": version}
    return sizes, {"dropout": found.get("dropout_rate", 0.1)}


def weight_files(source: str) -> list[Path]:
    try:
        return [hub.fetch(source, MODEL_FILE)]
    except UserError as missing:
        try:
            index = files.read_json(str(hub.fetch(source, f"{MODEL_FILE}.index.json")))
        except UserError:
            raise UserError(
                f"{missing} Only safetensors weights can be read without torch."
            ) from None
    return [hub.fetch(source, name) for name in sorted(set(index["weight_map"].values()))]


def read_weights(paths: Iterable[Path], model: Model) -> Arrays:
    ours, arrays = {theirs: name for name, _, theirs in parameters.weights(model, 0)}, {}
    for path in paths:
        try:
            with safetensors.safe_open(path, "numpy") as stored:
                for theirs in ours.keys() & stored.keys():
                    array = stored.get_tensor(theirs).astype(np.float32, copy=False)
                    arrays[ours[theirs]] = _turned(ours[theirs], array)
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged: {error}.") from error
    return arrays


def _tokenizer(words: Vocabulary) -> dict[str, Any]:
    """Without this file, transformers needs the sentencepiece package."""
    proto = ModelProto.FromString(words.content)
    if proto.trainer_spec.model_type != proto.trainer_spec.UNIGRAM:
        raise UserError("transformers' T5 tokenizer reads only SentencePiece's unigram models.")
    pieces = [[piece.piece, piece.score] for piece in proto.pieces]
    pieces += [[f"<extra_id_{number}>", 0.0] for number in reversed(range(vocabulary.EXTRA_IDS))]
    marks = [
        vocabulary.PAD_ID,
        vocabulary.EOS_ID,
        words.unknown_id,
        *range(len(proto.pieces), words.size),
    ]
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    table = base64.b64encode(proto.normalizer_spec.precompiled_charsmap).decode()
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    end = pieces[vocabulary.EOS_ID][0]
    first, second = (
        [{"Sequence": {"id": n, "type_id": 0}}, {"SpecialToken": {"id": end, "type_id": 0}}]
        for n in "AB"
    )
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": pieces[i][0], "special": True, **plain} for i in marks
        ],
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": table} if table else None,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, spaces],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": first,
            "pair": first + second,
            "special_tokens": {end: {"id": end, "ids": [vocabulary.EOS_ID], "tokens": [end]}},
        },
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": words.unknown_id, "vocab": pieces},
    }


def save(config: Config, words: Vocabulary, arrays: Arrays, folder: Path) -> None:
    model = config.model
    theirs = {
        name: _turned(ours, arrays[ours])
        for ours, _, name in parameters.weights(model, words.table_size)
    }
    tensors.save(theirs, folder / MODEL_FILE, {"format": "pt"})
    (folder / vocabulary.FILE).write_bytes(words.content)
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": vocabulary.EOS_ID}
    contents: dict[str, dict[str, Any]] = {
        CONFIG_FILE: {
            **_FIXED,
            **ids,
            **{name: getattr(model, name) for name in _SIZES},
            "architectures": ["T5ForConditionalGeneration"],
            "vocab_size": words.table_size,
            "feed_forward_proj": _PROJECTIONS[model.version],
            "tie_word_embeddings": model.version == "1.0",
            "dropout_rate": config.training.dropout,
            "is_encoder_decoder": True,
        },
        "tokenizer.json": _tokenizer(words),
        "generation_config.json": {**ids, "max_new_tokens": config.text.out_len},
        "tokenizer_config.json": {
            "tokenizer_class": "T5Tokenizer",
            "extra_ids": vocabulary.EXTRA_IDS,
            "model_max_length": config.text.in_len,
            "truncation_side": "left",
        },
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")
