"""Weights and settings under other programs' names. All store kernels as [in, out]."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from apps.gpt2.config import Config
from apps.gpt2.vocabulary import Vocabulary
from shared.errors import UserError
from shared.settings import Values

Arrays = dict[str, np.ndarray]

# Ours, transformers', and the original's.
_BLOCK_LAYERS = (
    ("attention/norm", "ln_1", "layer_norm1"),
    ("attention/qkv", "attn.c_attn", "mha/c_attn"),
    ("attention/output", "attn.c_proj", "mha/c_proj"),
    ("feed_forward/norm", "ln_2", "layer_norm2"),
    ("feed_forward/inner", "mlp.c_fc", "feed_forward/dense_layer"),
    ("feed_forward/output", "mlp.c_proj", "feed_forward/output_dense_layer"),
)
_ACTIVATIONS = {"gelu_new": "gelu", "gelu_pytorch_tanh": "gelu", "relu": "relu"}
# Variants of transformers' GPT-2 that ours does not compute, and the values that it does.
_REQUIRED = {
    "model_type": "gpt2",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}


def _layers(blocks: int) -> list[tuple[str, str, str]]:
    return [
        (f"{index}/{ours}", f"h.{index}.{theirs}", f"decoder_layers/{index}/{original}")
        for index in range(blocks)
        for ours, theirs, original in _BLOCK_LAYERS
    ] + [("norm", "ln_f", "layer_norm")]


def hugging_face_names(blocks: int) -> dict[str, str]:
    names = {"words": "wte.weight", "positions": "wpe.weight"}
    for ours, theirs, _ in _layers(blocks):
        weight, bias = ("gamma", "beta") if ours.endswith("norm") else ("kernel", "bias")
        names |= {f"{ours}/{weight}": f"{theirs}.weight", f"{ours}/{bias}": f"{theirs}.bias"}
    return names


def from_hugging_face(stored: Mapping[str, np.ndarray], blocks: int) -> Arrays:
    bare = {name.removeprefix("transformer."): array for name, array in stored.items()}
    names = hugging_face_names(blocks)
    return {ours: bare[theirs] for ours, theirs in names.items() if theirs in bare}


def to_hugging_face(arrays: Mapping[str, np.ndarray], blocks: int) -> Arrays:
    return {
        f"transformer.{theirs}": arrays[ours] for ours, theirs in hugging_face_names(blocks).items()
    }


def model_from_hugging_face(described: Mapping[str, Any], source: str) -> Values:
    for name, value in _REQUIRED.items():
        if described.get(name, value) != value:
            raise UserError(f"{source} has {name} {described[name]!r}, but must have {value!r}.")
    activation = described.get("activation_function", "gelu_new")
    if activation not in _ACTIVATIONS:
        raise UserError(f"{source} uses {activation}, not one of {', '.join(_ACTIVATIONS)}.")
    try:
        return {
            "num_layers": described["n_layer"],
            "embedding_size": described["n_embd"],
            "num_heads": described["n_head"],
            "dff": described.get("n_inner") or 4 * described["n_embd"],
            "max_seq_len": described["n_positions"],
            "activation": _ACTIVATIONS[activation],
            "norm_epsilon": described.get("layer_norm_epsilon", 1e-5),
            "position_offset": 0,
        }
    except KeyError as error:
        raise UserError(f"The config.json of {source} lacks {error}.") from error


def token_ids(words: Vocabulary) -> Values:
    pad_id = words.pad_id if words.pad_id >= 0 else words.eos_id
    return {"bos_token_id": words.bos_id, "eos_token_id": words.eos_id, "pad_token_id": pad_id}


def hugging_face_config(config: Config, words: Vocabulary) -> Values:
    model = config.model
    return {
        **_REQUIRED,
        **token_ids(words),
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": model.vocab_size,
        "n_layer": model.num_layers,
        "n_embd": model.embedding_size,
        "n_head": model.num_heads,
        "n_inner": model.dff,
        "n_positions": model.context,
        "activation_function": "gelu_new" if model.activation == "gelu" else "relu",
        "layer_norm_epsilon": model.norm_epsilon,
        "attn_pdrop": config.training.dropout,
        "resid_pdrop": config.training.dropout,
        "embd_pdrop": 0.0,
    }


def from_original(reader: Any, blocks: int) -> Arrays:
    """From a TensorFlow checkpoint reader. Within a layer, weights are told apart by their rank."""
    shapes = reader.get_variable_to_shape_map()

    def find(layer: str, rank: int, leaf: str = ".+") -> list[np.ndarray]:
        pattern = rf"model/{layer}/{leaf}/\.ATTRIBUTES/VARIABLE_VALUE"
        keys = [key for key in shapes if re.fullmatch(pattern, key) and "OPTIMIZER_SLOT" not in key]
        return [reader.get_tensor(key) for key in keys if len(shapes[key]) == rank]

    found = {
        "words": find("embedding", 2),
        # The original never reads row 0.
        "positions": [table[1:] for table in find("pos_embedding", 2)],
    }
    for ours, _, layer in _layers(blocks):
        if ours.endswith("norm"):
            found |= {f"{ours}/{leaf}": find(layer, 1, leaf) for leaf in ("gamma", "beta")}
        else:
            found |= {f"{ours}/kernel": find(layer, 2), f"{ours}/bias": find(layer, 1)}
    return {name: arrays[0] for name, arrays in found.items() if len(arrays) == 1}
