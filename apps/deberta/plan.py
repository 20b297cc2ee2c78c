"""From what the user typed to a checked plan: settings, tokenizer, data and initial weights."""

import dataclasses
import os

from apps.deberta import config, config_file, data, origin, tokenizer
from apps.deberta.config import Config, Execution, Model, Start
from apps.deberta.origin import Origin
from apps.deberta.tokenizer import Tokenizer
from shared import hub, settings
from shared.data.packing import round_up
from shared.data.sources import Source
from shared.errors import UserError
from shared.log import log
from shared.run import description, options
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files
from shared.tf.options import DeviceOptions

_MODEL_FLAGS = (*settings.names(Model), *settings.names(Start), "vocab_file")
_HELD_OUT_PERCENT = 2


@dataclasses.dataclass(frozen=True)
class Data:
    rows: data.Rows
    fingerprint: str
    count: int | None


@dataclasses.dataclass(frozen=True)
class Plan:
    options: RunOptions
    devices: DeviceOptions
    execution: Execution
    config: Config
    tokenizer: Tokenizer | None
    train: Data | None
    validation: Data | None
    origin: Origin
    is_demo: bool

    @property
    def schedule_steps(self) -> int:
        """The learning rate decays over these, even if the data ends sooner."""
        return self.options.train_steps

    def steps_for(self, rows_per_update: int) -> int:
        passes = self.config.training.passes
        if not (passes and self.train):
            return self.options.train_steps
        count = self.train.count or sum(1 for _ in self.train.rows)
        if not (steps := passes * count // rows_per_update):
            raise UserError(f"The data's {count} rows do not fill an update of {rows_per_update}.")
        return min(steps, self.options.train_steps)

    def settings(self) -> Values:
        values = settings.flatten(self.options) | self.config.values()
        return values | {"schedule_steps": self.schedule_steps}


def with_config_file(flags: Values, path: str) -> Values:
    """Flags override the file's keys."""
    keys = config_file.read(path) if path else {}
    if "eval_data" in flags:
        keys.pop("mode", None)
    typed = keys | flags
    for name in {"distribution_strategy", "optimizer"} & typed.keys():
        typed[name] = str(typed[name]).lower()
    if typed.get("distribution_strategy") == "parameter_server":
        raise UserError("parameter_server is not supported. Use multi_worker_mirrored or Horovod.")
    if typed.get("vocab_file"):
        typed["vocab_file"] = hub.resolve(str(typed["vocab_file"]))
    if typed.get("preset") == "demo" and typed.get("model_size"):
        raise UserError("--preset=demo has its own size, so it excludes model_size.")
    # The shipped demo config names the preset and no data.
    if path and "train_data" not in typed and typed.get("preset") == "demo":
        typed = config.DEMO_DATA | {"model_dir": f"runs/{config.APP}-demo"} | typed
    return typed


def folders(typed: Values) -> tuple[str, str]:
    """The run folder, and the one that it goes on from."""
    start = settings.build(Start, typed)
    origin.check(start, typed.get("init_checkpoint", ""))
    return origin.stage_folder(files.resolve(typed.get("model_dir") or f"runs/{config.APP}"), start)


def make(typed: Values) -> Plan:
    start, (staged, earlier) = settings.build(Start, typed), folders(typed)
    if staged != earlier:
        typed = typed | {"model_dir": staged}
    execution = settings.build(Execution, {"use_horovod": "HOROVOD_RANK" in os.environ} | typed)
    if "HOROVOD_RANK" in os.environ and not execution.use_horovod:
        raise UserError("horovodrun started this trainer, but use_horovod is false.")
    sources = options.gather(config.APP, typed, config.PRESETS, config.DEMO_DATA, _MODEL_FLAGS)
    folder = RunFolder(sources.typed["model_dir"])
    is_bound = bool(sources.saved) and (
        typed.get("mode") == "eval" or folder.checkpoints.has_committed()
    )
    initial = Origin()
    if not is_bound:
        initial = origin.choose(start, sources.merged(), folder.path, earlier)
    run = _run_options(sources, initial.settings)
    train = None
    if run.trains or not run.eval_data:
        train = Source.of(run.train_data, "train_data", config.RECORDS)

    derived = {"held_out_percent": _HELD_OUT_PERCENT * (run.evaluates and not run.eval_data)}
    derived |= initial.settings
    if train and train.prepared:
        derived["max_seq_length"] = train.prepared["max_seq_length"]
    values = sources.merged(derived)
    if is_bound:
        # First, or a new shape would be blamed for whatever follows from it.
        shape = settings.flatten(config.build_model(values))
        description.refuse_changes(folder, sources.saved, shape)
        words = _kept_tokenizer(folder, typed)
    else:
        # Finds mistakes before the wait for a tokenizer.
        Config.of(values)
        words = _choose_tokenizer(values, train, initial.tokenizer, run.skip_bad_rows)
    given = initial.settings | sources.saved if is_bound or initial.name else {}
    chosen = Config.of(values | _from_tokenizer(words, given | typed))
    if is_bound:
        fixed = {name: chosen.values()[name] for name in config.FIXED}
        description.refuse_changes(folder, sources.saved, fixed)
    return Plan(
        run,
        _devices(values, execution, run),
        execution,
        chosen,
        words,
        _data(train, chosen, words, run, "training") if train and run.trains else None,
        _validation(run, train, chosen, words) if run.evaluates else None,
        initial,
        sources.is_demo,
    )


def _run_options(sources: options.Sources, derived: Values) -> RunOptions:
    defaults = config.RUN_DEFAULTS | {"train_data": files.resolve_patterns(config_file.records({}))}
    values = defaults | sources.merged(derived)
    if "train_steps" not in sources.typed:
        values["train_steps"] = values.get("schedule_steps", values["train_steps"])
    scores = values.get("eval_data") or values.get("held_out_percent")
    return settings.build(RunOptions, {"mode": "train_and_eval" if scores else "train"} | values)


def _devices(values: Values, execution: Execution, run: RunOptions) -> DeviceOptions:
    strategy = execution.distribution_strategy
    if strategy == "tpu" and run.precision == "float16":
        raise UserError("A TPU has no float16, so it excludes amp. Use bf16.")
    # One device is a mirror over those that stay visible.
    strategy = "mirrored" if strategy in ("one_device", "off") else strategy
    return settings.build(DeviceOptions, values | {"distribution_strategy": strategy})


def _kept_tokenizer(folder: RunFolder, typed: Values) -> Tokenizer | None:
    kept, source = tokenizer.at(folder.path), typed.get("vocab_file")
    if kept:
        description.refuse_changed_asset(folder, tokenizer.FILE, kept.content)
    # The run has its own copy, so the first one may be gone by now.
    named = tokenizer.at(source) if source and not hub.is_hub_name(source) else None
    if kept and named:
        now = {"vocab_file's checksum": named.fingerprint}
        description.refuse_changes(folder, dict.fromkeys(now, kept.fingerprint), now)
    return kept or named


def _choose_tokenizer(
    values: Values, train: Source | None, own: Tokenizer | None, skip_bad_rows: bool
) -> Tokenizer | None:
    """`own` is that of the initial weights. Records can do without one."""
    is_raw, source = bool(train and train.is_raw), values.get("vocab_file")
    if source:
        try:
            named = tokenizer.load(source)
        except UserError as error:
            if is_raw:
                raise
            log.warning("%s The special ids go unchecked.", error)
        else:
            if own and own.fingerprint != named.fingerprint:
                raise UserError("vocab_file is not the initial weights' tokenizer. Leave it out.")
            return named
    if own:
        return own
    if train and not is_raw:
        beside = tokenizer.at(train.folder) if train.prepared else None
        return beside or tokenizer.at(files.resolve(config.ORIGINAL_VOCABULARY))
    if train and not (values.get("init_checkpoint") or values.get("load_weights")):
        size = values.get("vocab_size", Model.vocab_size)
        return data.learn_tokenizer(train, size, False, skip_bad_rows)
    return None


def _from_tokenizer(words: Tokenizer | None, given: Values) -> Values:
    """The ids and the size that follow from it. Those that are `given` must fit it."""
    if words is None:
        return {}
    ids = words.special_ids()
    for name in ("pad_token_id", "mask_token_id"):
        if given.get(name, ids[name]) != ids[name]:
            raise UserError(f"{name} is {given[name]}, but the tokenizer's is {ids[name]}.")
    size = given.get("vocab_size", words.size)
    if round_up(size, 8) < words.size:
        raise UserError(f"vocab_size is {size}, but the tokenizer has {words.size} pieces.")
    return {name: given.get(name, value) for name, value in ids.items()} | {"vocab_size": size}


def _data(
    source: Source, chosen: Config, words: Tokenizer | None, run: RunOptions, part: data.Part
) -> Data:
    rows, count = data.load(source, chosen, words, run.skip_bad_rows, part)
    prefix = "the held-out part of " if part == "held out" else ""
    return Data(rows, prefix + source.fingerprint, count)


def _validation(
    run: RunOptions, train: Source | None, chosen: Config, words: Tokenizer | None
) -> Data:
    if run.eval_data:
        return _data(
            Source.of(run.eval_data, "eval_data", config.RECORDS), chosen, words, run, "all"
        )
    if not train or not chosen.text.held_out_percent:
        raise UserError("Nothing to evaluate: give --eval_data, or pass --mode=train.")
    return _data(train, chosen, words, run, "held out")
