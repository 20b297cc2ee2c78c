"""--init_checkpoint: finds what kind of weights it names, and gives them under our names."""

import dataclasses
import posixpath
import re
from collections.abc import Callable

import safetensors
import tensorflow as tf

from apps.gpt2 import config, conversion, vocabulary
from apps.gpt2.config import Model
from apps.gpt2.conversion import Arrays
from apps.gpt2.parameters import parameters
from apps.gpt2.vocabulary import Vocabulary
from shared import hub, settings
from shared.checkpoints import fit
from shared.errors import UserError
from shared.log import log
from shared.run import description
from shared.run.folder import RunFolder
from shared.settings import Values
from shared.storage import cache, files
from shared.tf import weights


@dataclasses.dataclass(frozen=True)
class Pretrained:
    source: str
    kind: str
    sizes: Values  # The model must have these. Its vocab_size is the vocabulary's.
    defaults: Values  # Settings that it was trained with.
    vocabulary: Vocabulary | None
    read: Callable[[], Arrays]

    def check_fits(self, model: Model, words: Vocabulary) -> None:
        fit.check_settings(model, self.sizes, f"{self.source} ({self.kind})")
        if self.vocabulary and self.vocabulary.pieces != words.pieces:
            raise UserError(f"--vocab is not the vocabulary of {self.source}. Leave it out.")

    def weights_for(self, model: Model) -> Arrays:
        stored = self.read()
        if "words" in stored:
            # Rows past the vocabulary's end stand for no text.
            stored["words"] = stored["words"][: model.vocab_size]
        found = fit.weights(stored, weights.shapes(parameters(model)), self.source)
        log.info("Loaded %s (%s).", self.source, self.kind)
        return found


def open_source(source: str, checkpoint: str = "latest", model_parameters: str = "") -> Pretrained:
    """`checkpoint` chooses within a run of ours. `model_parameters` describes an original's."""
    if hub.is_hub_name(source):
        return _hugging_face(source)
    path = files.resolve(source)
    if run := RunFolder.behind(path, checkpoint):
        return _our_run(run[0].path, run[1])
    if checkpoint != "latest":
        raise UserError(f"--checkpoint={checkpoint} needs a run folder, and {path} is none.")
    if files.stat(files.join(path, "config.json")):
        return _hugging_face(path)
    if files.stat(f"{path.removesuffix('.index')}.index"):
        return _original(path.removesuffix(".index"), model_parameters)
    saves = [re.fullmatch(r"ckpt-(\d+)\.index", name) for name in files.find(path, "ckpt-")]
    if numbers := [int(save[1]) for save in saves if save]:
        return _original(files.join(path, f"ckpt-{max(numbers)}"), model_parameters)
    raise UserError(
        f"{source} holds no checkpoint: it is no run of ours, no Hugging Face model, and no "
        "folder of the original trainer."
    )


def _our_run(path: str, checkpoint: str) -> Pretrained:
    folder = RunFolder(path)
    saved = folder.described(config.APP)["settings"]
    words = vocabulary.load(path)
    description.refuse_changed_asset(folder, words.file, words.content)
    name = weights.MODEL_FILE
    step, arrays = folder.load(checkpoint, lambda local: weights.read(local / name), only=name)
    # Handed over, so that they are not kept for as long as a new run lasts.
    unread = [arrays]
    return Pretrained(
        path,
        f"checkpoint-{step}",
        {name: saved[name] for name in settings.names(Model) if name != "vocab_size"},
        {name: saved[name] for name in ("examples", "clean_text", "dropout")},
        words,
        unread.pop,
    )


def _hugging_face(source: str) -> Pretrained:
    described = files.read_json(str(hub.fetch(source, "config.json")))
    sizes = conversion.model_from_hugging_face(described, source)

    def read() -> Arrays:
        try:
            stored = weights.read(hub.fetch(source, "model.safetensors"))
        except safetensors.SafetensorError as error:
            raise UserError(f"Cannot read the model.safetensors of {source}: {error}.") from error
        return conversion.from_hugging_face(stored, sizes["num_layers"])

    return Pretrained(
        source,
        "a Hugging Face GPT-2",
        sizes,
        # The original's rate of 0.001 would undo much of the pre-training.
        {"examples": "blocks", "clean_text": False, "learning_rate": 5e-5},
        vocabulary.load(source) if hub.is_hub_name(source) else vocabulary.in_folder(source),
        read,
    )


def _original(prefix: str, model_parameters: str) -> Pretrained:
    folder = posixpath.dirname(prefix)
    path = files.resolve(model_parameters or files.join(folder, config.MODEL_PARAMETERS_FILE))
    described = files.read_json(path) if files.stat(path) else None
    if not isinstance(described, dict) or not described.keys() >= config.MODEL_PARAMETERS.keys():
        raise UserError(f"{path} must give {', '.join(config.MODEL_PARAMETERS)}.")
    named = {ours: described[theirs] for theirs, ours in config.MODEL_PARAMETERS.items()}
    sizes = settings.flatten(settings.build(Model, named))
    del sizes["vocab_size"]

    def read() -> Arrays:
        local = cache.local_prefix(prefix)
        try:
            return conversion.from_original(tf.train.load_checkpoint(local), sizes["num_layers"])
        except (tf.errors.OpError, ValueError, IndexError) as error:
            raise UserError(f"Cannot read {prefix}: {error}") from error

    kind = "a checkpoint of the original trainer"
    return Pretrained(prefix, kind, sizes, {}, vocabulary.in_folder(folder), read)
