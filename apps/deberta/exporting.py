"""Writes the folders that transformers loads."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from apps.deberta import names, parameters, tokenizer
from apps.deberta.config import DEBERTA, DISCRIMINATOR, GENERATOR, Config, Model
from apps.deberta.tokenizer import Tokenizer
from shared import settings
from shared.errors import UserError
from shared.log import log
from shared.storage import files

Arrays = dict[str, np.ndarray]
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
# In config.json, the key of our own settings. In the weights, the prefix of those that
# transformers has no place for.
OURS = "trainyard"


def _whole_network(model: Model, arrays: Arrays, role: str) -> Arrays:
    own = {n.removeprefix(f"{role}/"): a for n, a in arrays.items() if n.startswith(f"{role}/")}
    if role == DISCRIMINATOR and model.shared_embeddings:
        for name in (f"embeddings/{table}" for table in parameters.table_rows(model)):
            own[name] = arrays[f"{GENERATOR}/{name}"] + own.get(name, 0)
    return own


def _as_roberta(model: Model, own: Arrays, role: str) -> tuple[Arrays, Arrays]:
    """transformers' RoBERTa has all three tables and no projection. Also gives the rest."""
    own, left_over = dict(own), {}
    if (projection := own.get("embeddings/projection")) is not None:
        tables = [f"embeddings/{table}" for table in parameters.table_rows(model)]
        heads = [name for name in own if name.startswith("head/") and role == GENERATOR]
        left_over = {name: own.pop(name) for name in ["embeddings/projection", *tables, *heads]}
        own |= {name: left_over[name] @ projection for name in tables}
        if heads:
            log.warning("transformers has no masked-LM head for this narrow RoBERTa generator.")
    for table, rows in {"positions": model.max_position_embeddings, "segments": 1}.items():
        own.setdefault(f"embeddings/{table}", np.zeros((rows, model.hidden_size), np.float32))
    return own, left_over


def save(config: Config, arrays: Arrays, words: Tokenizer | None, role: str, folder: Path) -> None:
    model = config.model.sized_for(role)
    size = model.conv_kernel_size
    if "glu" in (model.hidden_act, model.conv_act if size else "") or (size and size % 2 == 0):
        raise UserError("transformers has no glu and no even conv_kernel_size, so no export fits.")
    own, left_over = _whole_network(model, arrays, role), dict[str, np.ndarray]()
    if model.model_type != DEBERTA:
        own, left_over = _as_roberta(model, own, role)
    if size:
        own["conv/dense/kernel"] = own["conv/dense/kernel"].reshape(size, model.hidden_size, -1)
    theirs = names.weight_names(model, role)
    stored = {theirs[n]: array.T if names.is_transposed(n) else array for n, array in own.items()}
    stored |= {f"{OURS}.{name}": array for name, array in left_over.items()}
    stored = {name: np.ascontiguousarray(array) for name, array in stored.items()}
    folder.mkdir(exist_ok=True)
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(stored, {"format": "pt"}))

    family = "DebertaV2" if model.model_type == DEBERTA else "Roberta"
    described = names.hugging_face_config(config, role) | {
        "architectures": [family + ("ForMaskedLM" if "head/bias" in own else "Model")],
        OURS: {"role": role, "model": settings.flatten(config.model)},
    }
    files.write_json(str(folder / CONFIG_FILE), described)
    if words:
        save_tokenizer(words, model, folder)


def save_tokenizer(words: Tokenizer, model: Model, folder: Path) -> None:
    (folder / tokenizer.FILE).write_bytes(words.content)
    types = ["token_type_ids"] if model.type_vocab_size > 1 else []
    described = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.max_position_embeddings - model.first_position,
        "model_input_names": ["input_ids", *types, "attention_mask"],
        **{f"{kind}_token": mark for kind, mark in words.marks.items()},
    }
    files.write_json(str(folder / "tokenizer_config.json"), described)
