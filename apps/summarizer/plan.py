"""From what the user typed to a checked plan: settings, tokenizer, data and initial weights."""

import dataclasses
from typing import TYPE_CHECKING, Any

from apps.summarizer import config, environment, original, pretrained, zero
from apps.summarizer.config import Config
from apps.summarizer.sources import Source, splits
from shared import settings
from shared.errors import UserError
from shared.log import log
from shared.run import description, options
from shared.run.description import Description
from shared.run.folder import RunFolder
from shared.run.options import RunOptions
from shared.settings import Values
from shared.storage import files

if TYPE_CHECKING:
    from apps.summarizer.data import Examples
    from apps.summarizer.tokenizer import Tokenizer

_MODEL_FLAGS = (*settings.names(config.Scratch), "deepspeed", "gcs_output")
# Where a run folder keeps it, so that resuming needs neither the hub nor the first model.
TOKENIZER = "tokenizer"


@dataclasses.dataclass(frozen=True)
class Request:
    """What is known before any framework is imported, so that most mistakes show at once."""

    sources: options.Sources
    options: RunOptions
    train: Source | None
    validation: Source | None
    deepspeed: dict[str, Any] | None
    # Whether the run folder has a model to go on with. If not, --init_checkpoint gives one.
    continues: bool

    def values(self, derived: Values) -> Values:
        return config.RUN_DEFAULTS | self.sources.merged(derived)

    @property
    def sharding(self) -> str:
        return zero.describe(self.deepspeed, environment.process_count())


@dataclasses.dataclass(frozen=True)
class Plan:
    request: Request
    options: RunOptions
    config: Config
    # What `from_pretrained` takes. Empty for a model from scratch or from the run folder.
    initial_model: str
    tokenizer: "Tokenizer"
    tokenizer_files: dict[str, bytes]
    train: "Examples | None"
    validation: "Examples | None"
    # What the model card and the original's metrics.json need, beside the settings.
    facts: Values

    @property
    def final_dirs(self) -> list[str]:
        own = self.request.sources.typed.get("final_dir")
        root = self.facts["gcs_output"]
        return [own or files.join(self.options.model_dir, "final"), *([root] if root else [])]

    def description(self, devices: str) -> Description:
        assert self.train
        values = settings.flatten(self.options) | self.config.values() | self.facts
        assets = {f"{TOKENIZER}/{name}": file for name, file in self.tokenizer_files.items()}
        return Description(
            config.APP, values, config.FIXED, self.train.fingerprint, assets, devices
        )


def _scores_a_named_model(typed: Values) -> bool:
    """--mode=eval follows a run, unless the command names a model and no run."""
    if typed.get("mode") != "eval" or not typed.get("init_checkpoint") or typed.get("gcs_output"):
        return False
    if "final_dir" in typed:
        return not pretrained.is_run(files.resolve(typed["model_dir"]))
    return not typed.get("model_dir")


def read_request(typed: Values) -> Request:
    typed = original.translate(typed)
    if typed.get("deepspeed") not in (None, "", *zero.SHIPPED):
        typed["deepspeed"] = files.resolve(typed["deepspeed"])
    if alone := _scores_a_named_model(typed):
        sources = options.Sources(typed, {}, {})
    else:
        sources = options.gather(config.APP, typed, config.PRESETS, config.DEMO_DATA, _MODEL_FLAGS)
    values = config.RUN_DEFAULTS | sources.merged()
    values.setdefault("mode", "train_and_eval" if values.get("eval_data") else "train")
    if values.get("preset") != "demo" and not values.get("init_checkpoint"):
        values["init_checkpoint"] = config.DEFAULT_MODEL
    run, chosen = settings.build(RunOptions, values), Config.of(values)
    if run.init_checkpoint and (sizes := typed.keys() & set(settings.names(config.Scratch))):
        raise UserError(f"--{min(sizes)} is for --preset=demo. {run.init_checkpoint} has its own.")

    folder = RunFolder(run.model_dir)
    continues = not alone and bool(sources.saved)
    continues = continues and (not run.trains or folder.checkpoints.has_committed())
    if run.trains and not run.eval_data and run.evaluates and splits(run.train_data):
        run = dataclasses.replace(run, eval_data=run.train_data)
    uses_deepspeed = run.trains and chosen.training.deepspeed
    request = Request(
        sources,
        run,
        Source.of(run.train_data, "train_data", "train") if run.trains else None,
        Source.of(run.eval_data, "eval_data", "validation") if run.evaluates else None,
        zero.read(chosen.training.deepspeed) if uses_deepspeed else None,
        continues,
    )
    if continues:
        now = {name: sources.typed[name] for name in config.FIXED if name in sources.typed}
        if request.train:
            now |= {"sharding": request.sharding, "train_data": request.train.fingerprint}
        description.refuse_changes(folder, folder.described(config.APP)["identity"], now)
    if not run.trains and environment.process_count() > 1:
        raise UserError("--mode=eval runs in one process.")
    return request


def make(request: Request) -> Plan:
    from apps.summarizer import data

    run, derived = request.options, _from_tokenized_data(request)
    initial_model = ""
    if run.init_checkpoint and not request.continues:
        from apps.summarizer import model

        initial_model = pretrained.locate(run.init_checkpoint)
        derived.setdefault("prefix", model.prefix_of(model.read_config(initial_model)))
    chosen = Config.of(request.values({"prefix": ""} | derived))
    tokenizer, tokenizer_files = _tokenizer(request, chosen.text, initial_model)
    if chosen.text.prefix:
        log.info("Each document starts with the prefix %r.", chosen.text.prefix)
    train, validation = (
        data.load(source, chosen.text, tokenizer, run.skip_bad_rows) if source else None
        for source in (request.train, request.validation)
    )
    whole_references = not (request.validation and request.validation.is_tokenized)
    if not whole_references:
        log.info("The validation data is tokenized, so ROUGE compares with its cut labels.")

    facts: Values = {
        "gcs_output": request.values({}).get("gcs_output", ""),
        "sharding": request.sharding,
        "processes": environment.process_count(),
        "whole_references": whole_references,
    }
    if train:
        run, steps_per_epoch = _schedule(request, chosen.training, len(train))
        facts |= {"steps_per_epoch": steps_per_epoch, "train_rows": len(train)}
        facts |= {f"cut_{name}": count for name, count in train.cuts.items()}
        for folder in filter(None, (request.sources.typed.get("final_dir"), facts["gcs_output"])):
            files.check_writable(folder)
    return Plan(
        request, run, chosen, initial_model, tokenizer, tokenizer_files, train, validation, facts
    )


def _from_tokenized_data(request: Request) -> Values:
    """Ids that are already made fix the prefix, and give the default limits."""
    source = request.train or request.validation
    if not (source and source.is_tokenized):
        return {}
    made = dict(source.prepared["text"]) if source.prepared else {"prefix": ""}
    if source.prepared and request.sources.typed.get("prefix", made["prefix"]) != made["prefix"]:
        raise UserError(f"--prefix: {source.dataset} was tokenized with {made['prefix']!r}.")
    return made


def _tokenizer(
    request: Request, text: config.Text, initial_model: str
) -> tuple["Tokenizer", dict[str, bytes]]:
    from apps.summarizer import data
    from apps.summarizer.tokenizer import Tokenizer

    if request.continues:
        folder = RunFolder(request.options.model_dir)
        contents = {}
        for path in folder.described(config.APP)["identity"]:
            if path.startswith(f"{TOKENIZER}/"):
                content = files.read_bytes(folder.file(path))
                description.refuse_changed_asset(folder, path, content)
                contents[path.removeprefix(f"{TOKENIZER}/")] = content
        return Tokenizer.from_files(contents), contents
    if initial_model:
        tokenizer = Tokenizer.load(initial_model)
    elif request.train and not request.train.is_tokenized:
        tokenizer = Tokenizer.learn(data.texts(request.train, text, request.options.skip_bad_rows))
    else:
        raise UserError("--preset=demo learns a vocabulary, so --train_data must be raw text.")
    return tokenizer, tokenizer.as_files(text.max_input_length)


def examples_per_update(run: RunOptions, training: config.Training) -> int:
    return training.batch_size * run.gradient_accumulation_steps * environment.process_count()


def _schedule(request: Request, training: config.Training, rows: int) -> tuple[RunOptions, int]:
    """Fills in the step counts that the original derives from the data and the batch."""
    per_update = examples_per_update(request.options, training)
    per_epoch, left_over = divmod(rows, min(per_update, rows))
    if left_over:
        log.info(
            "An epoch is %d updates of %d rows. The %d rows left over differ in each epoch.",
            *(per_epoch, per_update, left_over),
        )
    derived = {
        "train_steps": training.epochs * per_epoch,
        "eval_interval": per_epoch,
        "log_interval": 5 * training.batch_size,
    }
    values, typed = request.values({}), request.sources.typed
    steps = {name: values.get(name, default) for name, default in derived.items()}
    if "epochs" in typed and "train_steps" not in typed:
        steps["train_steps"] = derived["train_steps"]
    return dataclasses.replace(request.options, **steps), per_epoch
