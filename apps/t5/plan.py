"""From what the user typed to a checked plan: settings, vocabulary, data and initial weights."""

import dataclasses
from collections.abc import Callable

from apps.t5 import config, conversations, data, original, pretrained, vocabulary
from apps.t5.config import Config, Devices, Model
from apps.t5.data import Data
from apps.t5.pretrained import Pretrained
from apps.t5.state import State
from apps.t5.vocabulary import Vocabulary
from shared import settings
from shared.data.sources import Source
from shared.errors import UserError
from shared.run import description, options
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files

_MODEL_FLAGS = (*settings.names(Model), "model_size", "vocab")
# In a TPU's model folder, which is otherwise the library's: the data and weights that it reads.
HAND_OVER = "hand_over"


@dataclasses.dataclass(frozen=True)
class Plan:
    options: RunOptions
    devices: Devices
    config: Config
    vocabulary: Vocabulary
    train: Data | None
    validation: Data | None
    initial: Callable[[], State]
    is_demo: bool

    def settings(self) -> Values:
        return settings.flatten(self.options) | self.config.values()


def make(typed: Values) -> Plan:
    typed = original.translate(typed)
    # They describe a machine, so a run does not keep them.
    devices = settings.build(Devices, typed)
    if devices.tpu_address or devices.tpu_topology:
        _check_tpu(devices, typed)
        typed["model_dir"] = files.join(typed["model_dir"], HAND_OVER)
    sources = options.gather(config.APP, typed, config.PRESETS, config.DEMO_DATA, _MODEL_FLAGS)
    values = sources.merged()
    defaults = config.RUN_DEFAULTS | _size_defaults(values, bool(sources.saved))
    if values.get("eval_data"):
        defaults["mode"] = "train_and_eval"
    run = settings.build(RunOptions, defaults | values)
    config.check_precision(run.precision)
    # Finds mistakes before any download.
    Config.of(values)
    folder = RunFolder(run.model_dir)
    is_bound = bool(sources.saved) and (not run.trains or folder.checkpoints.has_committed())
    train = Source.of(run.train_data, "train_data", "train") if run.trains else None
    validation = Source.of(run.eval_data, "eval_data", "validation") if run.evaluates else None

    initial = None if is_bound else open_initial(values)
    values = defaults | sources.merged(derive(values, initial, train))
    chosen = Config.of(values)
    if is_bound:
        fixed = {name: chosen.values()[name] for name in (*config.FIXED, "model_size")}
        description.refuse_changes(folder, sources.saved, fixed)
        words = vocabulary.load(typed.get("vocab") or folder.path)
        description.refuse_changed_asset(folder, vocabulary.FILE, words.content)
    else:
        words = choose_vocabulary(chosen, initial, train, run.skip_bad_rows)
    if initial:
        initial.check_fits(chosen.model)
        run = dataclasses.replace(run, init_checkpoint=initial.source)
    skip = run.skip_bad_rows
    return Plan(
        run,
        devices,
        chosen,
        words,
        data.load(train, "train", chosen, words, skip) if train else None,
        data.load(validation, "validation", chosen, words, skip) if validation else None,
        (lambda: initial.state_for(chosen.model, words)) if initial else State,
        sources.is_demo,
    )


def _check_tpu(devices: Devices, typed: Values) -> None:
    if not (devices.tpu_address and devices.tpu_topology):
        raise UserError("A TPU needs both -tpu_address and -tpu_topology (v2-8 or v3-8).")
    if devices.gpus:
        raise UserError("Give -gpus or -tpu_address, not both.")
    if not files.is_remote(files.resolve(typed.get("model_dir", ""))):
        raise UserError(
            "A TPU reads and writes buckets only. Give -dir BUCKET or a gs:// --model_dir."
        )
    if typed.get("mode") == "eval" or typed.get("dry_run"):
        raise UserError("--mode=eval and --dry_run do not work with -tpu_address.")


def _size_defaults(values: Values, is_saved: bool) -> Values:
    name = values.get("model_size", "small")
    if size := config.SIZES.get(name):
        return {"batch_size": size.batch_size, "keep_checkpoints": size.keep_checkpoints}
    if not is_saved and {"model_parallelism", "batch_size", "keep_checkpoints"} - values.keys():
        raise UserError(
            f"-model_size {name} is not one of {', '.join(config.SIZES)}, so it needs "
            "-model_parallelism, -batch_size and -max_checkpoints."
        )
    return {}


def open_initial(values: Values) -> Pretrained | None:
    """None for a model from scratch, which a preset asks for."""
    if values.get("init_checkpoint"):
        return pretrained.open_source(values["init_checkpoint"])
    if values.get("preset"):
        return None
    return pretrained.open_source(pretrained.of_size(values.get("model_size", "small")))


def derive(values: Values, initial: Pretrained | None, train: Source | None) -> Values:
    """The settings that follow from the initial weights and from the data."""
    derived = initial.defaults | initial.sizes if initial else {}
    if train and train.prepared:
        derived |= train.prepared["text"]
    elif train and train.is_raw and data.has_original_prefix(train, Config.of(values)):
        derived["prompt_prefix"] = values.get("prompt_prefix", conversations.ORIGINAL_PREFIX)
    return derived


def choose_vocabulary(
    chosen: Config, initial: Pretrained | None, train: Source | None, skip_bad_rows: bool
) -> Vocabulary:
    if initial:
        return initial.words(chosen.training.vocab)
    if chosen.training.vocab:
        return vocabulary.load(chosen.training.vocab)
    if train and train.is_raw:
        return data.learn_vocabulary(train, chosen, skip_bad_rows)
    if train and (found := vocabulary.in_folder(train.folder)):
        return found
    raise UserError("--vocab is needed: the vocabulary that the records were made with.")
