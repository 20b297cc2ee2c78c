"""Reads Hugging Face folders: a published model, our export, or the original's tf_model.h5."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from apps.deberta import names, parameters, tokenizer
from apps.deberta.config import DEBERTA, DISCRIMINATOR, GENERATOR, ROBERTA, Model
from apps.deberta.exporting import CONFIG_FILE, OURS, WEIGHTS_FILE, Arrays
from apps.deberta.tokenizer import Tokenizer
from shared import hub
from shared.errors import UserError
from shared.settings import Values
from shared.storage import files
from shared.tf import weights

_H5_FILE = "tf_model.h5"
# What transformers assumes where a config.json says nothing.
_DEBERTA_DEFAULTS = {
    "position_biased_input": True,
    "relative_attention": False,
    "position_buckets": -1,
    "conv_kernel_size": 0,
    "conv_act": "tanh",
}


def _has(source: str, name: str) -> bool:
    return not hub.is_hub_name(source) and files.stat(files.join(source, name)) is not None


def find(source: str) -> list[str]:
    """One model, or a generator and its discriminator."""
    if hub.is_hub_name(source):
        return [source]
    for folders in ([source], [files.join(source, role) for role in (GENERATOR, DISCRIMINATOR)]):
        if all(_has(folder, WEIGHTS_FILE) or _has(folder, _H5_FILE) for folder in folders):
            return folders
    raise UserError(
        f"{source} holds no weights: it is no run of ours, and neither it nor its generator and "
        f"discriminator folders have a {WEIGHTS_FILE} or {_H5_FILE}."
    )


def settings_of(sources: list[str]) -> Values:
    *generator, described = (files.read_json(str(hub.fetch(s, CONFIG_FILE))) for s in sources)
    source, is_pair = sources[-1], bool(generator)
    if OURS in described and (is_pair or not described[OURS]["model"]["electra_objective"]):
        return described[OURS]["model"]
    if described.get("model_type") not in (DEBERTA, ROBERTA):
        raise UserError(f"{source} is a {described.get('model_type')}, not {DEBERTA} or {ROBERTA}.")
    values = {name: described[name] for name in names.COMMON if name in described}
    values |= {"embedding_size": described.get("hidden_size"), "electra_objective": is_pair}
    values["norm_epsilon"] = described.get("layer_norm_eps", Model.norm_epsilon)
    if described["model_type"] == DEBERTA:
        _check_form(described, source)
        values |= _DEBERTA_DEFAULTS | {n: described[n] for n in names.OF_DEBERTA if n in described}
    for sizes in generator:
        values["generator_hidden_size"] = sizes["hidden_size"] / values["hidden_size"]
        values["generator_layers"] = sizes["num_hidden_layers"] / values["num_hidden_layers"]
        # A delta holds whatever the two tables differ by.
        values["disentangled_gradients"] = True
    return values


def _check_form(described: dict[str, Any], source: str) -> None:
    kinds = described.get("pos_att_type") or []
    kinds = kinds.split("|") if isinstance(kinds, str) else kinds
    found = described | {"pos_att_type": sorted(kinds, reverse=True)}
    for name, value in names.DEBERTA_FORM.items():
        if name != "pos_att_type" and not described.get("relative_attention"):
            continue
        if found.get(name, value if name == "max_relative_positions" else None) != value:
            raise UserError(f"{source} has {name} {found.get(name)!r}, but must have {value!r}.")


def tokenizer_of(sources: list[str]) -> Tokenizer | None:
    return (
        tokenizer.load(sources[-1]) if hub.is_hub_name(sources[-1]) else tokenizer.at(sources[-1])
    )


def _read_h5(path: Path) -> Arrays:
    """Under torch's names and in its layout."""
    import h5py

    found = {}

    def visit(name: str, entry: Any) -> None:
        if isinstance(entry, h5py.Dataset):
            name = re.sub(r"/|_\._", ".", name.removesuffix(":0"))
            array = entry[()].T if name.endswith(".kernel") else entry[()]
            name = re.sub(r"\.(kernel|gamma|embeddings)$", ".weight", name)
            # Keras puts the layer's and the model's names in front.
            found[re.sub(r"^.*?\.tf_\w+\.", "", re.sub(r"\.beta$", ".bias", name))] = array

    with h5py.File(path) as stored:
        stored.visititems(visit)
    return found


def _read_network(source: str, model: Model, role: str) -> Arrays:
    try:
        if _has(source, _H5_FILE) and not _has(source, WEIGHTS_FILE):
            stored = _read_h5(hub.fetch(source, _H5_FILE))
        else:
            stored = weights.read(hub.fetch(source, WEIGHTS_FILE))
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(f"Cannot read the weights of {source}: {error}.") from error
    own = {}
    for ours, theirs in names.weight_names(model, role).items():
        # A bare backbone is saved without its prefix.
        array = stored.get(theirs, stored.get(theirs.removeprefix(f"{names.backbone(model)}.")))
        if array is not None:
            own[ours] = array.T if names.is_transposed(ours) else array
    own |= {n.removeprefix(f"{OURS}."): a for n, a in stored.items() if n.startswith(f"{OURS}.")}
    if "conv/dense/kernel" in own:
        own["conv/dense/kernel"] = np.concatenate(own["conv/dense/kernel"])
    alone = dataclasses.replace(model, electra_objective=False)
    for name in (name.removeprefix(f"{GENERATOR}/") for name in parameters.parameters(alone)):
        if name not in own and not name.startswith("head/"):
            raise UserError(f"{source} lacks the weight {name}.")
    # Ids that only round the vocabulary up must never be predicted.
    surplus = model.vocab_size - len(own["embeddings/words"])
    if 0 < surplus < 8:
        own["embeddings/words"] = np.pad(own["embeddings/words"], [(0, surplus), (0, 0)])
        if "head/bias" in own:
            own["head/bias"] = np.pad(own["head/bias"], (0, surplus), constant_values=-1e4)
    return own


def read(sources: list[str], model: Model) -> Arrays:
    """One model alone becomes the discriminator, if there is to be one."""
    roles = model.roles[-len(sources) :]
    if len(sources) > len(roles):
        raise UserError(f"Without electra_objective, name one model, such as {sources[-1]}.")
    found = {
        f"{role}/{name}": array
        for source, role in zip(sources, roles, strict=True)
        for name, array in _read_network(source, model.sized_for(role), role).items()
    }
    if model.electra_objective and model.shared_embeddings:
        for table in parameters.table_rows(model):
            shared, own = (f"{role}/embeddings/{table}" for role in model.roles)
            found[own] = found[own] - found.setdefault(shared, found[own])
    return found
