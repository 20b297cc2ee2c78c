"""--init_checkpoint: finds what kind of weights it names, and gives them under our names."""

import dataclasses
import posixpath
import re
from collections.abc import Callable

import tensorflow as tf

from apps.nhnet import config, conversion, vocabulary
from apps.nhnet.config import Model
from apps.nhnet.conversion import Arrays
from apps.nhnet.parameters import parameters
from apps.nhnet.vocabulary import Vocabulary
from shared import hub, settings
from shared.checkpoints import fit
from shared.errors import UserError
from shared.log import log
from shared.run.folder import RunFolder
from shared.settings import Values
from shared.storage import cache, files
from shared.tf import weights

_ENCODER_SIZES = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "max_position_embeddings",
    "type_vocab_size",
)
# A decoder that starts as a copy of BERT's blocks must have their sizes.
_COPIED_SIZES = {
    "num_decoder_layers": "num_hidden_layers",
    "num_decoder_attn_heads": "num_attention_heads",
    "decoder_intermediate_size": "intermediate_size",
}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    source: str
    kind: str
    sizes: Values  # The model must have these.
    defaults: Values  # Settings that it was trained with.
    vocabulary: Vocabulary | None
    read: Callable[[], Arrays]

    def check_fits(self, model: Model) -> None:
        fit.check_settings(model, self.sizes, f"{self.source} ({self.kind})")

    def weights_for(self, model: Model) -> Arrays:
        wanted, stored = parameters(model), self.read()
        if "decoder/positions" not in stored:
            blocks = [name for name in stored if re.match(r"encoder/\d+/", name)]
            stored |= {name.replace("encoder", "decoder", 1): stored[name] for name in blocks}
        given = fit.weights(stored, weights.shapes(wanted), self.source, may_lack=True)
        fresh = sorted({_part(name) for name in wanted if name not in given})
        log.info(
            "Loaded %d of %d weights from %s (%s).%s",
            *(len(given), len(wanted), self.source, self.kind),
            f" These start fresh: {', '.join(fresh)}." if fresh else "",
        )
        return given


def _part(name: str) -> str:
    return "voting" if "voting" in name else "/".join(re.sub(r"/\d+", "", name).split("/")[:2])


def open_source(source: str) -> Pretrained:
    if hub.is_hub_name(source):
        return _hugging_face(source)
    path = files.resolve(source)
    if run := RunFolder.behind(path):
        return _our_run(run[0].path, run[1])
    if files.stat(files.join(path, "model.safetensors")):
        return _hugging_face(path)
    if files.stat(f"{path.removesuffix('.index')}.index"):
        return _tensorflow(path.removesuffix(".index"))
    if prefixes := [n[:-6] for n in files.find(path) if re.fullmatch(r"[^/]+\.index", n)]:
        newest = max(prefixes, key=lambda prefix: [int(n) for n in re.findall(r"\d+", prefix)])
        return _tensorflow(files.join(path, newest))
    raise UserError(
        f"--init_checkpoint: {source} is no run of ours, no folder with a model.safetensors, and "
        "no TensorFlow checkpoint."
    )


def _our_run(path: str, checkpoint: str) -> Pretrained:
    folder = RunFolder(path)
    saved = folder.described(config.APP)["settings"]
    step = folder.choose_step(checkpoint)
    inherited = [
        *settings.names(Model),
        "len_title",
        "len_passage",
        "do_lower_case",
        "tokenization",
    ]

    def read() -> Arrays:
        name = weights.MODEL_FILE
        return folder.load(str(step), lambda local: weights.read(local / name), only=name)[1]

    return Pretrained(
        path,
        f"step {step} of a {saved['model_type']} run",
        {name: saved[name] for name in (*_ENCODER_SIZES, *_COPIED_SIZES)},
        {name: saved[name] for name in inherited if name != "model_type"},
        Vocabulary.load(folder.file(vocabulary.FILE)),
        read,
    )


def _with_copied_decoder(sizes: Values) -> Values:
    return {name: sizes[encoder] for name, encoder in _COPIED_SIZES.items()} | sizes


def _hugging_face(source: str) -> Pretrained:
    described = files.read_json(str(hub.fetch(source, "config.json")))
    kind = described.get("model_type", "bert")
    if kind != "bert" or not described.keys() >= set(_ENCODER_SIZES):
        raise UserError(f"--init_checkpoint: {source} is a {kind} model, and NHNet needs a BERT.")
    activation = described.get("hidden_act", "gelu")
    has_vocabulary = hub.is_hub_name(source) or files.stat(files.join(source, vocabulary.FILE))
    return Pretrained(
        source,
        "a Hugging Face BERT",
        _with_copied_decoder({name: described[name] for name in _ENCODER_SIZES}),
        {"hidden_act": "gelu" if activation.startswith("gelu") else activation},
        Vocabulary.load(source) if has_vocabulary else None,
        lambda: conversion.from_hugging_face(
            weights.read(hub.fetch(source, "model.safetensors")), described["num_hidden_layers"]
        ),
    )


def _tensorflow(prefix: str) -> Pretrained:
    local = cache.local_prefix(prefix)
    try:
        checkpoint = conversion.TensorFlowCheckpoint(tf.train.load_checkpoint(local), prefix)
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise UserError(f"--init_checkpoint: cannot read {prefix}: {error}") from error
    beside = files.join(posixpath.dirname(prefix), vocabulary.FILE)
    return Pretrained(
        prefix,
        "a checkpoint of the original trainer" if checkpoint.has_decoder else "a TF2 BERT",
        _with_copied_decoder(checkpoint.sizes()),
        {},
        Vocabulary.load(beside) if files.stat(beside) else None,
        checkpoint.arrays,
    )
