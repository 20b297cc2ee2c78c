"""From what the user typed to a checked plan: settings, vocabulary, data and initial weights."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from apps.nhnet import config, data, vocabulary
from apps.nhnet.config import Config, Model
from apps.nhnet.vocabulary import Vocabulary
from shared import settings
from shared.data.sources import Source
from shared.errors import UserError
from shared.run import description, options
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.settings import Values
from shared.tf import quiet
from shared.tf.options import DeviceOptions

_MODEL_FLAGS = (*settings.names(Model), "vocab", "params_override")


@dataclasses.dataclass(frozen=True)
class Plan:
    options: RunOptions
    devices: DeviceOptions
    config: Config
    vocabulary: Vocabulary
    train: Source | None
    validation: Source | None
    initial_weights: Callable[[], Mapping[str, np.ndarray]]
    is_demo: bool

    def settings(self) -> Values:
        return settings.flatten(self.options, self.devices) | self.config.values()


def make(typed: Values) -> Plan:
    sources = options.gather(config.APP, typed, config.PRESETS, config.DEMO_DATA, _MODEL_FLAGS)
    run = settings.build(RunOptions, sources.merged())
    folder = RunFolder(run.model_dir)
    train = Source.of(run.train_data, "train_data", "train") if run.trains else None
    validation = Source.of(run.eval_data, "eval_data", "valid") if run.evaluates else None

    derived: Values = {}
    if train and not train.is_raw:
        derived |= train.prepared["text"] if train.prepared else {"tokenization": "original"}
    initial = None
    if run.trains and run.init_checkpoint and not folder.checkpoints.has_committed():
        quiet.import_tensorflow()
        from apps.nhnet import pretrained

        initial = pretrained.open_source(run.init_checkpoint)
        derived = initial.defaults | initial.sizes | derived

    if sources.saved and "vocab" not in sources.typed:
        words = Vocabulary.load(folder.file(vocabulary.FILE))
    else:
        words = choose_vocabulary(
            sources.merged(derived), train, initial.vocabulary if initial else None
        )
    derived = implied_by(words) | derived
    chosen = Config.of(sources.merged(derived))
    if sources.saved and (not run.trains or folder.checkpoints.has_committed()):
        fixed = {name: chosen.values()[name] for name in config.FIXED}
        description.refuse_changes(folder, sources.saved, fixed)
        description.refuse_changed_asset(folder, vocabulary.FILE, words.content)
    _check_vocabulary(chosen, words)
    if initial:
        initial.check_fits(chosen.model)

    return Plan(
        run,
        settings.build(DeviceOptions, sources.merged()),
        chosen,
        words,
        train,
        validation,
        (lambda: initial.weights_for(chosen.model)) if initial else dict,
        sources.is_demo,
    )


def choose_vocabulary(
    values: Values, train: Source | None, initial: Vocabulary | None
) -> Vocabulary:
    if values.get("vocab"):
        return Vocabulary.load(values["vocab"])
    if found := initial or (data.prepared_vocabulary(train) if train else None):
        return found
    if train and values.get("preset") == "demo":
        lower_case, skip = values.get("do_lower_case", True), values.get("skip_bad_rows", False)
        return data.learn_vocabulary(train, lower_case, skip)
    return Vocabulary.load(vocabulary.DEFAULT_SOURCE)


def implied_by(words: Vocabulary) -> Values:
    sizes = {"vocab_size": len(words.pieces), "do_lower_case": words.is_lower_case}
    return sizes | words.special_ids()


def _check_vocabulary(chosen: Config, words: Vocabulary) -> None:
    if chosen.model.vocab_size < len(words.pieces):
        raise UserError(
            f"vocab_size is {chosen.model.vocab_size}, but the vocabulary has "
            f"{len(words.pieces)} pieces. Give the model's own with --vocab."
        )
    # Unpadded records come from other tools, which may mark a headline's ends with other ids.
    if not chosen.text.input_data_not_padded:
        for name, token in words.special_ids().items():
            if getattr(chosen.model, name) != token:
                raise UserError(
                    f"{name} is {getattr(chosen.model, name)}, but the vocabulary has "
                    f"{words.pieces[token]} at {token}."
                )
