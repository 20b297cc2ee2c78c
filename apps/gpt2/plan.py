"""From what the user typed to a checked plan: settings, vocabulary, data and initial weights."""

import dataclasses
import posixpath
from collections.abc import Callable, Mapping

import numpy as np

from apps.gpt2 import config, data, vocabulary
from apps.gpt2.config import Config, Execution, Model, Text
from apps.gpt2.examples import Example
from apps.gpt2.vocabulary import Vocabulary
from shared import settings
from shared.data.dataset import RecordDataset
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import description, options
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files
from shared.tf import quiet
from shared.tf.options import DeviceOptions

_MODEL_FLAGS = (*settings.names(Model), "vocab")


@dataclasses.dataclass(frozen=True)
class Data:
    examples: RecordDataset[Example]
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Plan:
    options: RunOptions
    devices: DeviceOptions
    execution: Execution
    config: Config
    vocabulary: Vocabulary
    train: Data | None
    validation: Data | None
    initial_weights: Callable[[], Mapping[str, np.ndarray]]
    is_demo: bool

    def settings(self) -> Values:
        return settings.flatten(self.options, self.devices) | self.config.values()


def make(typed: Values) -> Plan:
    sources = options.gather(config.APP, typed, config.PRESETS, config.DEMO_DATA, _MODEL_FLAGS)
    defaults = config.RUN_DEFAULTS | {"train_data": files.resolve(config.ORIGINAL_RECORDS)}
    run = settings.build(RunOptions, defaults | sources.merged())
    folder = RunFolder(run.model_dir)
    is_bound = bool(sources.saved) and (not run.trains or folder.checkpoints.has_committed())
    needs_train_data = run.trains or not run.eval_data
    train = Source.of(run.train_data, "train_data", data.SPLIT) if needs_train_data else None

    derived: Values = {"held_out_percent": 0} if run.eval_data else {}
    initial = None
    if run.init_checkpoint and not is_bound:
        quiet.import_tensorflow()
        from apps.gpt2 import pretrained

        initial = pretrained.open_source(run.init_checkpoint)
        derived |= initial.defaults | initial.sizes
    if train and train.prepared:
        derived |= train.prepared["text"]
    elif train and not train.is_raw:
        # Records of another tool may be as long as the model allows.
        derived["example_length"] = settings.build(Model, sources.merged(derived)).context
    values = sources.merged(derived)
    if is_bound:
        # First, or a new shape would be blamed for whatever follows from it.
        shape = {name: values[name] for name in settings.names(Model) if name != "vocab_size"}
        description.refuse_changes(folder, sources.saved, shape)
    # Finds mistakes before the wait for a vocabulary.
    Config.of(values)

    if is_bound and "vocab" not in typed:
        words = vocabulary.load(folder.path)
    else:
        words = choose_vocabulary(values, train, initial.vocabulary if initial else None)
    chosen = Config.of(values | {"vocab_size": _vocab_size(typed.get("vocab_size"), words)})
    if is_bound:
        fixed = {name: chosen.values()[name] for name in config.FIXED}
        description.refuse_changes(folder, sources.saved, fixed)
        description.refuse_changed_asset(folder, words.file, words.content)
    if initial:
        initial.check_fits(chosen.model, words)

    training = None
    if train and run.trains:
        dataset, count = data.load(train, chosen, words, run.skip_bad_rows, "training")
        training = Data(dataset, train.fingerprint)
        if "train_steps" not in typed and ("epochs" in typed or "train_steps" not in values):
            run = dataclasses.replace(run, train_steps=_steps_for_epochs(count, chosen, run))
    # Mirroring is off unless asked for, as in the original.
    mirrors = "distribution_strategy" in typed or "num_cpu_devices" in typed
    return Plan(
        run,
        settings.build(DeviceOptions, values),
        settings.build(Execution, {"distributed": mirrors} | typed),
        chosen,
        words,
        training,
        _validation(run, train, chosen, words) if run.evaluates else None,
        (lambda: initial.weights_for(chosen.model)) if initial else dict,
        sources.is_demo,
    )


def choose_vocabulary(values: Values, train: Source | None, own: Vocabulary | None) -> Vocabulary:
    """`own` is that of the initial weights."""
    if values.get("vocab"):
        return vocabulary.load(values["vocab"])
    if found := own or (data.prepared_vocabulary(train) if train else None):
        return found
    if train and train.is_raw and not values.get("init_checkpoint"):
        size, rules = settings.build(Model, values).vocab_size, settings.build(Text, values)
        skip = values.get("skip_bad_rows", False)
        return data.learn_vocabulary(train, size, rules.clean_text, skip)
    # The original keeps it beside the folder of records.
    if train and (found := vocabulary.in_folder(posixpath.dirname(train.folder))):
        return found
    raise UserError("--vocab is needed: the vocabulary that the records or weights were made with.")


def _vocab_size(asked: int | None, words: Vocabulary) -> int:
    size = len(words.pieces)
    if asked and asked < size:
        raise UserError(f"vocab_size is {asked}, but the vocabulary has {size} pieces.")
    if asked and asked > size:
        log.info("The vocabulary has %d pieces, so that is the model's vocab_size.", size)
    return size


def _steps_for_epochs(count: int | None, chosen: Config, run: RunOptions) -> int:
    if count is None:
        raise UserError("--train_steps is needed: records in a bucket are not counted in advance.")
    per_update = chosen.training.batch_size * run.gradient_accumulation_steps
    return -(-chosen.training.epochs * count // per_update)


def _validation(run: RunOptions, train: Source | None, chosen: Config, words: Vocabulary) -> Data:
    if run.eval_data:
        source = Source.of(run.eval_data, "eval_data", data.SPLIT)
        dataset, _ = data.load(source, chosen, words, run.skip_bad_rows, "all")
        return Data(dataset, source.fingerprint)
    if not train or not chosen.training.held_out_percent:
        raise UserError("Nothing to evaluate: give --eval_data, or pass --mode=train.")
    dataset, _ = data.load(train, chosen, words, run.skip_bad_rows, "held out")
    return Data(dataset, f"the held-out part of {train.fingerprint}")
