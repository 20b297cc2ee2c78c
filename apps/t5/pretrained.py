"""Opens a model: a run of ours, a Mesh TensorFlow folder, or transformers' from a folder or hub."""

import dataclasses
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from apps.t5 import config, hugging_face, parameters, state, vocabulary
from apps.t5.config import Config, Model, Text
from apps.t5.state import State
from apps.t5.vocabulary import Vocabulary
from shared import hub, settings
from shared.checkpoints import fit
from shared.data import fingerprint, prepared
from shared.errors import UserError
from shared.log import log
from shared.run.folder import RunFolder
from shared.settings import Values
from shared.storage import files
from shared.tf import quiet

# Keeps the format of prompts with a model that leaves its run folder.
TEXT_FILE = "conversation_format.json"


@dataclasses.dataclass(frozen=True)
class Pretrained:
    source: str
    sizes: Values  # The model must have these.
    defaults: Values  # Settings that it was trained with.
    own_vocabulary: Vocabulary | None
    read: Callable[[], State]

    def words(self, vocab: str) -> Vocabulary:
        own = self.own_vocabulary
        chosen = vocabulary.load(vocab) if vocab else own or vocabulary.load(vocabulary.STANDARD)
        if own and own.content != chosen.content:
            raise UserError(f"--vocab is not the vocabulary of {self.source}. Leave it out.")
        return chosen

    def check_fits(self, model: Model) -> None:
        fit.check_settings(model, self.sizes, self.source)

    def state_for(self, model: Model, words: Vocabulary) -> State:
        found = self.read()
        shapes = {name: shape for name, shape, _ in parameters.weights(model, words.table_size)}
        fit.weights(found.weights, shapes, self.source)
        if unused := found.weights.keys() - shapes.keys():
            raise UserError(f"{self.source} holds {min(unused)}, which T5 {model.version} lacks.")
        return found


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    vocabulary: Vocabulary
    state: State

    @classmethod
    def load(cls, source: str, checkpoint: str = "latest", vocab: str = "") -> "Trained":
        found = open_source(source, checkpoint)
        chosen, words = Config.of(found.defaults | found.sizes), found.words(vocab)
        return cls(chosen, words, found.state_for(chosen.model, words))


def of_size(size: str) -> str:
    """Where -model_size finds its weights: the original's local folder, the hub, or Google's."""
    if Path("pretrained_models", size).is_dir():
        return files.resolve(f"pretrained_models/{size}")
    known = config.SIZES.get(size)
    return (known and known.hub_name) or f"gs://t5-data/pretrained_models/{size}"


def open_source(source: str, checkpoint: str = "latest") -> Pretrained:
    if hub.is_hub_name(source):
        return _hugging_face(source, {})
    path = files.resolve(source)
    if run := RunFolder.behind(path, checkpoint):
        return _our_run(*run)
    if step := re.fullmatch(r"model\.ckpt-(\d+)(\.index)?", posixpath.basename(path)):
        path, checkpoint = posixpath.dirname(path), step[1]
    text_file = files.stat(files.join(path, TEXT_FILE))
    text = files.read_json(text_file.path) if text_file else {}
    if files.stat(files.join(path, "operative_config.gin")):
        return _mesh(path, checkpoint, text)
    if not files.stat(files.join(path, hugging_face.CONFIG_FILE)):
        raise UserError(
            f"{path} is no model: it holds no run.json, operative_config.gin or config.json."
        )
    if checkpoint != "latest":
        raise UserError(f"--checkpoint={checkpoint} needs a run folder, and {path} is none.")
    return _hugging_face(path, text)


def _our_run(folder: RunFolder, checkpoint: str) -> Pretrained:
    saved = folder.described(config.APP)["settings"]

    def read() -> State:
        step, weights = folder.load(checkpoint, state.read_weights, only=state.MODEL_FILE)
        log.info("Loaded checkpoint-%d of %s.", step, folder.path)
        return State(weights)

    sizes = {name: saved[name] for name in settings.names(Model)}
    defaults = {name: saved[name] for name in (*settings.names(Text), "dropout")}
    return Pretrained(folder.path, sizes, defaults, vocabulary.load(folder.path), read)


def _converted(source: str, contents: Any, convert: Callable[[], State]) -> State:
    def build(folder: Path) -> Values:
        log.info("Converting the weights of %s (once).", source)
        convert().write(folder)
        return {}

    return State.read(prepared.cached(["t5 weights", contents], build)[0])


def _hugging_face(source: str, text: Values) -> Pretrained:
    sizes, defaults = hugging_face.read_config(source)

    def read() -> State:
        paths, model = hugging_face.weight_files(source), settings.build(Model, sizes)
        contents = fingerprint.fingerprint([file for p in paths if (file := files.stat(str(p)))])
        return _converted(
            source, [contents, sizes], lambda: State(hugging_face.read_weights(paths, model))
        )

    words = vocabulary.load(source) if hub.is_hub_name(source) else vocabulary.in_folder(source)
    return Pretrained(source, sizes, defaults | text, words, read)


def _mesh(folder: str, checkpoint: str, text: Values) -> Pretrained:
    quiet.import_tensorflow()
    from apps.t5 import definition, mesh_folder

    path = files.join(folder, definition.FILE)
    sizes, defaults = definition.read(files.read_bytes(path).decode(), path)
    step, parts = mesh_folder.checkpoint_files(folder, checkpoint)

    def read() -> State:
        contents = [fingerprint.fingerprint(list(parts.values())), step]
        return _converted(folder, contents, lambda: mesh_folder.read_state(folder, step, parts))

    return Pretrained(folder, sizes, defaults | text, vocabulary.in_folder(folder), read)
