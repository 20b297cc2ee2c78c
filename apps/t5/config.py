"""T5's settings, under the original trainer's names and defaults."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from shared import settings
from shared.errors import UserError
from shared.settings import Values, setting
from shared.storage import files

APP = "t5"


@dataclasses.dataclass(frozen=True)
class Model:
    d_model: int = setting(512, "Width of the model.", minimum=1)
    d_ff: int = setting(2048, "Feed-forward width.", minimum=1)
    # With one head, Mesh TensorFlow gives its variables other shapes.
    num_heads: int = setting(8, "Attention heads.", minimum=2)
    d_kv: int = setting(64, "Width of a head.", minimum=1)
    num_layers: int = setting(6, "Blocks in the encoder, and in the decoder.", minimum=1)
    version: str = setting(
        "1.0", "1.1, as in Flan, has a gated GELU and its own output layer.", choices=("1.0", "1.1")
    )


@dataclasses.dataclass(frozen=True)
class Text:
    """How a conversation becomes an example."""

    in_len: int = setting(2048, "Prompt tokens in a packed row, and in one prompt.", minimum=2)
    out_len: int = setting(512, "Reply tokens in a packed row, and in one reply.", minimum=2)
    turn_separator: str = setting("/b", "What stands between the turns of a prompt.")
    prompt_prefix: str = setting("", 'Starts each prompt. Default: "Input: " if the TSV has it.')
    newline_mark: str = setting("/n", "Stands for a line break inside a turn.")


@dataclasses.dataclass(frozen=True)
class Training:
    model_size: str = setting("small", "Names the pretrained model, and its defaults.")
    vocab: str = setting("", "A SentencePiece model. Default: that of the initial weights.")
    vocab_size: int = setting(8000, "Most pieces to learn, for a model from scratch.", minimum=16)
    compression: str = setting("", "Of the data files.", choices=("", "GZIP", "ZLIB"))
    batch_size: int = setting(512, "Packed rows in an update, over all devices.", minimum=1)
    learning_rate: float = setting(0.001, "Adafactor's, relative to a weight's size.", minimum=0)
    dropout: float = setting(0.1, "Default: that of the initial weights.", minimum=0, below=1)
    z_loss: float = setting(1e-4, "Keeps the logits' log-sum-exp near 0.", minimum=0)
    loss_denominator: float = setting(
        0.0, "Divides the summed loss. 0: rows in an update times out_len.", minimum=0
    )
    eval_replies: int = setting(0, "Validation rows to answer for BLEU. 0: all.", minimum=0)


@dataclasses.dataclass(frozen=True)
class Devices:
    gpus: str = setting("", "As in -gpus gpu:0 gpu:1. Default: all that there are, else the CPU.")
    num_cpu_devices: int = setting(1, "Virtual devices, to try a mesh on a CPU.", minimum=1)
    model_parallelism: int | None = setting(
        None, "Devices that share one copy of the model. Default: by size.", minimum=1
    )
    tokens_per_microbatch: int | None = setting(
        None, "Bounds memory, per device. Default: 8192 on a GPU, 3072 on a CPU.", minimum=1
    )
    tpu_address: str = setting("", "A TPU's host. t5.models.MtfModel then does the training.")
    tpu_topology: str = setting("", "Of that TPU.", choices=("", "v2-8", "v3-8"))
    taskname: str = setting("all-mix", "The task's name on a TPU.")


@dataclasses.dataclass(frozen=True)
class Decoding:
    beam_size: int = setting(1, "Above 1, beam search.", minimum=1)
    temperature: float = setting(0.0, "0 takes the likeliest token. Above 0, samples.", minimum=0)
    keep_top_k: int = setting(0, "Sample among this many tokens. 0: all.", minimum=0)
    seed: int = setting(0, "Fixes the samples.", minimum=0)

    def __post_init__(self) -> None:
        if self.beam_size > 1 and (self.temperature or self.keep_top_k):
            raise UserError(
                "Beam search does not sample. Leave out --temperature and --keep_top_k."
            )


class Size(NamedTuple):
    model_parallelism: int
    batch_size: int
    keep_checkpoints: int
    # Empty where the hub has no safetensors weights.
    hub_name: str = ""


SIZES = {
    "small": Size(1, 512, 4, "google-t5/t5-small"),
    "t5.1.1.small": Size(1, 512, 4),
    "base": Size(2, 256, 2, "google-t5/t5-base"),
    "large": Size(4, 128, 2, "google-t5/t5-large"),
    "3B": Size(8, 16, 1, "google-t5/t5-3b"),
    "11B": Size(8, 4, 1),
    "flan-small": Size(1, 512, 4, "google/flan-t5-small"),
    "flan-base": Size(2, 256, 2, "google/flan-t5-base"),
}
RUN_DEFAULTS: Values = {"train_steps": 50_000, "checkpoint_interval": 2500, "keep_checkpoints": 4}
PRESETS: dict[str, Values] = {
    "demo": {
        "d_model": 128,
        "d_ff": 256,
        "num_heads": 4,
        "d_kv": 32,
        "num_layers": 2,
        "in_len": 256,
        "out_len": 96,
        "batch_size": 4,
        "vocab_size": 2000,
        "train_steps": 600,
        "checkpoint_interval": 200,
        "learning_rate": 0.01,
        "dropout": 0.0,
    }
}
DEMO_DATA: Values = {
    "train_data": files.EMBEDDED + "apps/t5/demo/train.tsv",
    "eval_data": files.EMBEDDED + "apps/t5/demo/validation.tsv",
}
# What a run cannot change once it has a checkpoint.
FIXED = (*settings.names(Model), *settings.names(Text))


@dataclasses.dataclass(frozen=True)
class Config:
    model: Model
    text: Text
    training: Training

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Config":
        if values.get("turn_separator") == "":
            raise UserError("turn_separator is empty, so turns could not be told apart.")
        return cls(*(settings.build(group, values) for group in (Model, Text, Training)))  # type: ignore[arg-type]

    def values(self) -> Values:
        return settings.flatten(self.model, self.text, self.training)


def check_precision(precision: str) -> None:
    if precision == "float16":
        raise UserError("T5's activations overflow float16. Use --precision=bfloat16 or float32.")
