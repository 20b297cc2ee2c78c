"""The summarizer's settings. The defaults are the original trainer's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shared import settings
from shared.settings import Values, setting
from shared.storage import files

APP = "summarizer"
DEFAULT_MODEL = "t5-small"


@dataclasses.dataclass(frozen=True)
class Text:
    document_column: str = setting("article", "The column of raw data that holds the document.")
    summary_column: str = setting("highlights", "The column that holds its summary.")
    max_input_length: int = setting(256, "Tokens kept of a document.", minimum=4)
    max_target_length: int = setting(30, "Tokens kept of a summary.", minimum=4)
    prefix: str | None = setting(None, "Put before each document. Default: the model's own.")


@dataclasses.dataclass(frozen=True)
class Training:
    batch_size: int = setting(64, "Examples per process, in training and evaluation.", minimum=1)
    epochs: int = setting(2, "Passes over the data, unless --train_steps is given.", minimum=1)
    learning_rate: float = setting(5.6e-5, "At its peak. It falls linearly to 0.", minimum=0)
    warmup_steps: int = setting(0, "Updates over which the learning rate rises.", minimum=0)
    weight_decay: float = setting(0.01, "Of AdamW. Biases and norms have none.", minimum=0)
    max_grad_norm: float = setting(1.0, "Gradients are clipped to it. 0: never.", minimum=0)
    deepspeed: str = setting("", "zero2, zero3, or a DeepSpeed JSON file.")
    compile: str = setting(
        "auto",
        "Whether to use torch.compile. auto: on a GPU, if the run is long enough to gain.",
        choices=("auto", "always", "never"),
    )

    def learning_rate_after(self, done: int, total: int) -> float:
        if done < self.warmup_steps:
            return self.learning_rate * done / self.warmup_steps
        return self.learning_rate * (total - done) / max(total - self.warmup_steps, 1)


@dataclasses.dataclass(frozen=True)
class Generation:
    generation_max_length: int | None = setting(
        None, "Most tokens in a summary. Default: the run's, or --max_target_length.", minimum=1
    )
    num_beams: int | None = setting(None, "Of the search. Default: the model's own.", minimum=1)

    def applied_to(self, saved: Mapping[str, Any]) -> Values:
        """The content of a generation_config.json, with these settings in it."""
        values = dict(saved)
        # With this mark, transformers may rebuild the settings from config.json.
        values.pop("_from_model_config", None)
        if limit := self.generation_max_length:
            values.pop("max_length", None)
            values["max_new_tokens"] = limit
            for name in ("min_length", "min_new_tokens"):
                if (values.get(name) or 0) >= limit:
                    del values[name]
        if self.num_beams:
            values["num_beams"] = self.num_beams
        if self.num_beams == 1:
            # transformers refuses to save these without beams.
            for name in ("early_stopping", "length_penalty"):
                values.pop(name, None)
        return values


@dataclasses.dataclass(frozen=True)
class Scratch:
    """The T5 that the demo preset builds. A pretrained model brings its own sizes."""

    hidden_size: int = setting(64, "Width of the demo preset's model.", minimum=8)
    num_layers: int = setting(2, "Of the demo preset's encoder, and of its decoder.", minimum=1)


@dataclasses.dataclass(frozen=True)
class Original:
    """The original's flags that stand for common ones. `original.translate` reads them."""

    tokenized_dataset_path: str = setting(
        "", "Output of :preprocess: --train_data and --eval_data."
    )
    model_checkpoint: str = setting(DEFAULT_MODEL, "A hub name, a folder or gs://.")
    gcs_output: str = setting("", "Gets the final model, and the run under NAME_checkpoints.")
    bf16: bool = setting(True, "--precision=bfloat16. By default, only where the hardware has it.")
    fp16: bool = setting(False, "--precision=float16.")
    fp16_opt_level: str = setting("O3", "Has no effect.")
    fp16_backend: str = setting("cuda_amp", "Has no effect.")
    local_rank: int = setting(-1, "Has no effect: ranks come from the environment.")


@dataclasses.dataclass(frozen=True)
class Config:
    text: Text
    training: Training
    generation: Generation
    scratch: Scratch

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Config":
        text = settings.build(Text, values)
        length = values.get("generation_max_length")
        values = {
            **values,
            "generation_max_length": text.max_target_length if length is None else length,
        }
        return cls(
            text,
            settings.build(Training, values),
            settings.build(Generation, values),
            settings.build(Scratch, values),
        )

    def values(self) -> Values:
        return settings.flatten(self.text, self.training, self.generation, self.scratch)


# What cannot change once a run has a checkpoint.
FIXED = ("init_checkpoint", "sharding", *settings.names(Scratch), *settings.names(Text))

RUN_DEFAULTS: Values = {"seed": 42, "checkpoint_interval": 500}
PRESETS: dict[str, Values] = {
    "demo": {"batch_size": 32, "learning_rate": 5e-3, "warmup_steps": 20, "log_interval": 10}
}
DEMO_DATA: Values = {
    "train_data": f"{files.EMBEDDED}apps/summarizer/demo/train.jsonl",
    "eval_data": f"{files.EMBEDDED}apps/summarizer/demo/validation.jsonl",
    "epochs": 2,
}
