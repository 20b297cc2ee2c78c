"""GPT-2's settings, under the original trainer's names and defaults."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from shared import settings
from shared.errors import UserError
from shared.settings import Values, setting
from shared.storage import files

APP = "gpt2"
# The original's description of a model, and its names for our settings.
MODEL_PARAMETERS_FILE = "model_par.json"
MODEL_PARAMETERS = {
    "num_layers": "num_layers",
    "d_model": "embedding_size",
    "num_heads": "num_heads",
    "dff": "dff",
    "max_seq_len": "max_seq_len",
    "vocab_size": "vocab_size",
}


@dataclasses.dataclass(frozen=True)
class Model:
    num_layers: int = setting(8, "Decoder blocks.", minimum=1)
    embedding_size: int = setting(768, "Width of the model.", minimum=1)
    num_heads: int = setting(8, "Attention heads.", minimum=1)
    dff: int = setting(3072, "Feed-forward width.", minimum=1)
    max_seq_len: int = setting(515, "Positions, with those that position_offset skips.", minimum=3)
    vocab_size: int = setting(
        24512, "Most pieces to learn. The model takes the vocabulary's real size.", minimum=1
    )
    activation: str = setting("relu", "gelu is the tanh form.", choices=("relu", "gelu"))
    norm_epsilon: float = setting(1e-6, "Of layer normalization.", minimum=1e-30)
    position_offset: int = setting(1, "The first token's position. GPT-2's is 0.", choices=(0, 1))

    @property
    def context(self) -> int:
        """The most tokens that the model reads."""
        return self.max_seq_len - self.position_offset

    def original_description(self) -> bytes:
        values = {theirs: getattr(self, ours) for theirs, ours in MODEL_PARAMETERS.items()}
        return json.dumps(values).encode()


@dataclasses.dataclass(frozen=True)
class Text:
    """How text becomes examples."""

    examples: str = setting(
        "lines",
        "lines: a paragraph each. blocks: documents joined, then cut to one length.",
        choices=("lines", "blocks"),
    )
    example_length: int = setting(
        512, "Most tokens in an example. Default: the context, in multiples of 16.", minimum=2
    )
    min_seq_len: int = setting(
        15, "With lines, training leaves out those of at most this many tokens.", minimum=0
    )
    clean_text: bool = setting(True, "Mend each line with ftfy, and normalize it to NFKC.")


@dataclasses.dataclass(frozen=True)
class Training:
    vocab: str = setting(
        "", "A SentencePiece model, a tokenizer.json or a hub model. Default: learned."
    )
    held_out_percent: int = setting(
        15, "Of the examples, for evaluation. Default: 0 with --eval_data.", minimum=0, below=100
    )
    epochs: int = setting(10, "The run's length, unless --train_steps gives it.", minimum=1)
    batch_size: int = setting(8, "Examples in a batch, over all devices.", minimum=1)
    eval_steps: int = setting(0, "Batches to evaluate. 0: all.", minimum=0)
    dropout: float = setting(0.1, "On attention and sublayer outputs.", minimum=0, below=1)
    initialization: str = setting(
        "original", "gpt2 scales sublayer outputs by the depth.", choices=("original", "gpt2")
    )
    optimizer: str = setting(
        "adam",
        "muon trains the blocks' matrices, and leaves the rest to adamw.",
        choices=("adam", "adamw", "muon", "adadelta", "rms", "sgd"),
    )
    learning_rate: float = setting(0.001, "The peak rate.", minimum=0)
    warmup_steps: int = setting(0, "Updates over which the rate rises to its peak.", minimum=0)
    decay: str = setting("none", "Of the rate.", choices=("none", "cosine", "linear"))
    decay_steps: int = setting(0, "The update where decay ends. 0: the last one.", minimum=0)
    final_rate_share: float = setting(0.1, "Of the peak rate, after decay.", minimum=0, below=1)
    weight_decay: float = setting(0.1, "On matrices, with adamw and muon.", minimum=0)
    clip_norm: float = setting(0.0, "The largest gradient norm. 0: no clipping.", minimum=0)
    adam_beta1: float = setting(0.9, "Decay of the mean gradient.", minimum=0, below=1)
    adam_beta2: float = setting(0.98, "Decay of the mean square.", minimum=0, below=1)
    adam_epsilon: float = setting(1e-9, "Added to the root mean square.", minimum=1e-30)
    muon_momentum: float = setting(0.95, "Decay of Muon's mean gradient.", minimum=0, below=1)

    def rate(self, updates_done: int, train_steps: int) -> float:
        if updates_done < self.warmup_steps:
            return self.learning_rate * (updates_done + 1) / self.warmup_steps
        span = max((self.decay_steps or train_steps) - self.warmup_steps, 1)
        gone = min((updates_done - self.warmup_steps) / span, 1)
        left = {"none": 1, "linear": 1 - gone, "cosine": (1 + math.cos(math.pi * gone)) / 2}
        return self.learning_rate * (1 - (1 - self.final_rate_share) * (1 - left[self.decay]))


@dataclasses.dataclass(frozen=True)
class Execution:
    """These describe one command, so a run does not keep them."""

    graph_mode: bool = setting(True, "False runs each operation eagerly, for debugging.")
    distributed: bool = setting(
        False, "Mirror over all GPUs. Naming a --distribution_strategy implies it."
    )


@dataclasses.dataclass(frozen=True)
class Sampling:
    seq_len: int = setting(512, "Most new tokens.", minimum=1)
    temperature: float = setting(1.0, "0 always takes the likeliest token.", minimum=0)
    top_k: int = setting(8, "Draw from this many likeliest tokens. 0: all.", minimum=0)
    top_p: float = setting(0.9, "Draw from the likeliest tokens that reach this sum.", minimum=0)
    nucleus_sampling: bool = setting(False, "Apply --top_p.")
    seed: int | None = setting(None, "Fixes the draws. Default: new ones each time.", minimum=0)

    def __post_init__(self) -> None:
        if not 0 < self.top_p <= 1:
            raise UserError(f"top_p is {self.top_p}, but must be above 0 and at most 1.")


@dataclasses.dataclass(frozen=True)
class Config:
    model: Model = Model()
    text: Text = Text()
    training: Training = Training()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Config:
        model = settings.build(Model, values)
        # Attention rows come in multiples of 16 slots.
        values = {"example_length": model.context // 16 * 16 or model.context, **values}
        values["optimizer"] = values.get("optimizer", Training.optimizer).lower()
        text = settings.build(Text, values)
        if model.embedding_size % model.num_heads:
            raise UserError(
                f"embedding_size {model.embedding_size} must divide by num_heads {model.num_heads}."
            )
        if text.example_length > model.context:
            raise UserError(
                f"example_length is {text.example_length}, but a model with max_seq_len "
                f"{model.max_seq_len} reads at most {model.context} tokens."
            )
        return cls(model, text, settings.build(Training, values))

    def values(self) -> Values:
        return settings.flatten(self.model, self.text, self.training)


# What a checkpoint's weights, optimizer state and data position mean, so a run cannot change them.
FIXED = (*settings.names(Model), *settings.names(Text), "held_out_percent", "optimizer")

# Where the original differs from the flags that all trainers share.
RUN_DEFAULTS: Values = {
    "mode": "train_and_eval",
    "checkpoint_interval": 500,
    "eval_interval": 500,
    "keep_checkpoints": 5,
    "log_interval": 100,
}
ORIGINAL_RECORDS = "data/tf_records"

_MODERN: Values = {
    "activation": "gelu",
    "norm_epsilon": 1e-5,
    "position_offset": 0,
    "initialization": "gpt2",
    "examples": "blocks",
    "clean_text": False,
    "dropout": 0.0,
    "optimizer": "adamw",
    "adam_beta2": 0.95,
    "clip_norm": 1.0,
    "decay": "cosine",
}


def _published(layers: int, width: int, rate: float) -> Values:
    """Half a million tokens in an update, and ten billion in all."""
    return _MODERN | {
        "num_layers": layers,
        "embedding_size": width,
        "num_heads": width // 64,
        "dff": 4 * width,
        "max_seq_len": 1024,
        "vocab_size": 50257,
        "held_out_percent": 1,
        "learning_rate": rate,
        "warmup_steps": 700,
        "gradient_accumulation_steps": 64,
        "train_steps": 20_000,
    }


PRESETS: dict[str, Values] = {
    "demo": _MODERN
    | {
        "num_layers": 2,
        "embedding_size": 96,
        "num_heads": 4,
        "dff": 384,
        "max_seq_len": 64,
        "vocab_size": 1024,
        "batch_size": 16,
        "learning_rate": 0.004,
        "warmup_steps": 30,
        "train_steps": 400,
        "checkpoint_interval": 100,
        "eval_interval": 100,
        "log_interval": 10,
    },
    "gpt2": _published(12, 768, 6e-4),
    "gpt2-medium": _published(24, 1024, 3e-4),
    "gpt2-large": _published(36, 1280, 2.5e-4),
    "gpt2-xl": _published(48, 1600, 2e-4),
}
DEMO_DATA: Values = {
    "train_data": f"{files.EMBEDDED}apps/gpt2/demo/train.txt",
    "eval_data": f"{files.EMBEDDED}apps/gpt2/demo/validation.txt",
}
