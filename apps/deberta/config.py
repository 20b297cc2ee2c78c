"""The settings of DeBERTaV3 and RoBERTa pre-training, under the original's names and defaults."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shared import settings
from shared.data.packing import round_up
from shared.errors import UserError
from shared.settings import Values, setting
from shared.storage import files

APP = "deberta"
DEBERTA, ROBERTA = "deberta-v2", "roberta"
GENERATOR, DISCRIMINATOR = "generator", "discriminator"
ACTIVATIONS = (
    *("gelu", "gelu_new", "gelu_fast", "gelu_10", "quick_gelu"),
    *("relu", "silu", "swish", "mish", "tanh", "glu"),
)
# Layers, width and feed-forward width.
_SIZES = {
    "xsmall": (12, 384, 2536),
    "small": (6, 768, 3072),
    "base": (12, 768, 3072),
    "large": (24, 1024, 4096),
    "xxlarge": (48, 1536, 6144),
}
_HEAD_WIDTH = 64


@dataclasses.dataclass(frozen=True)
class Model:
    model_type: str = setting(DEBERTA, "The architecture.", choices=(DEBERTA, ROBERTA))
    model_size: str = setting("base", "Gives the next five their defaults.", choices=tuple(_SIZES))
    num_hidden_layers: int = setting(12, "Encoder blocks.", minimum=1)
    hidden_size: int = setting(768, "Width of the model.", minimum=1)
    intermediate_size: int = setting(3072, "Feed-forward width.", minimum=1)
    embedding_size: int = setting(768, "Width of the token table.", minimum=1)
    num_attention_heads: int = setting(12, "Attention heads.", minimum=1)
    vocab_size: int = setting(
        32001, "Rounded up to a multiple of 8. Default: the tokenizer's.", minimum=5
    )
    hidden_act: str = setting("gelu", "The activation.", choices=ACTIVATIONS)
    norm_epsilon: float = setting(1e-7, "Of layer normalization.", minimum=1e-30)
    max_position_embeddings: int = setting(512, "Positions, and the longest distance.", minimum=2)
    type_vocab_size: int = setting(0, "Segment types. RoBERTa's default is 1.", minimum=0)
    position_biased_input: bool = setting(False, "Absolute positions. On for RoBERTa.")
    relative_attention: bool = setting(True, "DeBERTa's disentangled attention.")
    position_buckets: int = setting(256, "Log buckets of distances. 0 or less: none.")
    conv_kernel_size: int = setting(3, "Of DeBERTa's convolution. 0: none.", minimum=0)
    conv_act: str = setting("gelu", "The convolution's activation.", choices=ACTIVATIONS)
    add_ctx_in_head: bool = setting(False, "The discriminator's head also reads the first token.")
    electra_objective: bool = setting(True, "Detect replaced tokens. False: one masked LM.")
    generator_hidden_size: float = setting(0.25, "A fraction of hidden_size.", minimum=1e-6)
    generator_layers: float = setting(1.0, "A fraction of num_hidden_layers.", minimum=1e-6)
    shared_embeddings: bool = setting(True, "Both networks use the generator's tables.")
    disentangled_gradients: bool = setting(False, "The discriminator only learns a delta on them.")
    pad_token_id: int = setting(0, "Default: the tokenizer's.", minimum=0)

    @property
    def roles(self) -> tuple[str, ...]:
        """A plain masked LM is a generator of full size."""
        return (GENERATOR, DISCRIMINATOR) if self.electra_objective else (GENERATOR,)

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1 if self.model_type == ROBERTA else 0

    @property
    def masked_lm_act(self) -> str:
        return "gelu" if self.model_type == ROBERTA else self.hidden_act

    @property
    def span(self) -> int:
        """Half the rows of the table of relative positions."""
        return self.position_buckets if self.position_buckets > 0 else self.max_position_embeddings

    def sized_for(self, role: str) -> "Model":
        if role == DISCRIMINATOR or not self.electra_objective:
            return self
        width = round_up(max(round(self.hidden_size * self.generator_hidden_size), 1), _HEAD_WIDTH)
        return dataclasses.replace(
            self,
            num_hidden_layers=max(round(self.num_hidden_layers * self.generator_layers), 1),
            hidden_size=width,
            intermediate_size=4 * width,
            num_attention_heads=width // _HEAD_WIDTH,
        )


@dataclasses.dataclass(frozen=True)
class Objective:
    mask_prob: float = setting(0.15, "The share of tokens to predict.", minimum=0, below=1)
    max_predictions_per_seq: int | None = setting(
        None, "Default: (mask_prob + 0.005) x max_seq_length.", minimum=1
    )
    mask_token_id: int = setting(4, "Default: the tokenizer's.", minimum=0)
    ignored_ids: str = setting("0,1,2,3,4", "Never masked. Default: the tokenizer's marks.")
    temperature: float = setting(1.0, "Divides the logits that are sampled.", minimum=1e-6)
    disallow_correct: bool = setting(False, "Never sample the true token.")
    uniform_generator: bool = setting(False, "Sample all tokens alike.")
    gen_weight: float = setting(1.0, "Of the masked-LM loss.", minimum=0)
    disc_weight: float = setting(50.0, "Of the discriminator's loss.", minimum=0)
    hidden_dropout_prob: float = setting(0.1, "On embeddings and sublayers.", minimum=0, below=1)
    attention_probs_dropout_prob: float = setting(0.1, "On attention.", minimum=0, below=1)

    @property
    def ignored(self) -> list[int]:
        return [int(token) for token in self.ignored_ids.split(",") if token.strip()]


@dataclasses.dataclass(frozen=True)
class Text:
    """How text becomes rows."""

    max_seq_length: int = setting(128, "Tokens in a row.", minimum=8)
    vocab_file: str = setting(
        "", "A tokenizer: a folder, a hub name, tokenizer.json or vocab.txt. Default: learned."
    )
    bos_token_id: int = setting(1, "For the export. Default: the tokenizer's.", minimum=0)
    eos_token_id: int = setting(2, "For the export. Default: the tokenizer's.", minimum=0)
    held_out_percent: int = setting(
        0, "Of the rows. Default: 2 to evaluate without --eval_data.", minimum=0, below=100
    )


@dataclasses.dataclass(frozen=True)
class Training:
    train_batch_size: int = setting(128, "Per Horovod rank, or over all replicas.", minimum=1)
    eval_batch_size: int = setting(128, "Rows evaluated at once.", minimum=1)
    num_eval_steps: int = setting(0, "Batches to evaluate. 0: all.", minimum=0)
    passes: int = setting(0, "Stop after this many over the data. 0: no limit.", minimum=0)
    optimizer: str = setting("adam", "adam is AdamW.", choices=("adam", "lamb"))
    opt_beta_1: float = setting(0.878, "Decay of the mean gradient.", minimum=0, below=1)
    opt_beta_2: float = setting(0.974, "Decay of the mean square.", minimum=0, below=1)
    weight_decay_rate: float = setting(0.01, "Biases and norms have none.", minimum=0)
    skip_adaptive: bool = setting(False, "LAMB does not rescale biases and norms.")
    learning_rate: float = setting(5e-4, "The peak rate.", minimum=0)
    end_lr: float = setting(0.0, "The rate after decay.", minimum=0)
    lr_schedule: str = setting("linear", "After the warm-up.", choices=("linear", "constant"))
    lr_decay_power: float = setting(0.5, "Of the linear decay: 0.5 is a square root.", minimum=0)
    num_warmup_steps: int = setting(10_000, "Updates over which the rate rises.", minimum=0)

    def rate(self, updates_done: int, total: int) -> float:
        warmup = self.num_warmup_steps
        if updates_done < warmup:
            return self.learning_rate * updates_done / warmup
        if self.lr_schedule == "constant":
            return self.learning_rate
        left = max(1 - (updates_done - warmup) / max(total - warmup, 1), 0)
        return self.end_lr + (self.learning_rate - self.end_lr) * left**self.lr_decay_power


@dataclasses.dataclass(frozen=True)
class Start:
    """Where a run's first weights come from. Its own checkpoints win over all of these."""

    restore_checkpoint: str = setting("", "latest, a run folder, or one checkpoint-STEP in it.")
    phase2: bool = setting(False, "A new run in phase2/, from those weights and moments.")
    reset: bool = setting(False, "The same, in reset/.")
    load_weights: bool = setting(False, "Start from the exported models in --weights_dir.")
    weights_dir: str = setting("weights", "Below the model's folder, unless absolute.")


@dataclasses.dataclass(frozen=True)
class Execution:
    """These describe one command, so a run does not keep them."""

    use_horovod: bool = setting(False, "Implied when horovodrun starts the trainer.")
    fp16_compression: bool = setting(False, "Horovod sends gradients as float16.")
    distribution_strategy: str = setting(
        "one_device",
        "Of tf.distribute.",
        choices=("one_device", "off", "mirrored", "multi_worker_mirrored", "tpu"),
    )
    num_gpus: int | None = setting(None, "0: the CPU. Default: 1, or all to mirror.", minimum=0)
    debug: bool = setting(False, "Run each operation eagerly.")
    record_gradients: bool = setting(False, "Log the gradient norm of each block.")

    def __post_init__(self) -> None:
        if self.distribution_strategy == "one_device" and (self.num_gpus or 0) > 1:
            raise UserError(f"num_gpus is {self.num_gpus}, but one_device uses one GPU at most.")
        if self.use_horovod and self.distribution_strategy not in ("one_device", "off"):
            raise UserError(f"Horovod does not go with the strategy {self.distribution_strategy}.")


def model_defaults(values: Mapping[str, Any]) -> Values:
    """What model_type and model_size imply."""
    named = {name: values[name] for name in ("model_type", "model_size") if name in values}
    kind = settings.build(Model, named)
    if (kind.model_type, kind.model_size) == (ROBERTA, "xxlarge"):
        raise UserError(f"model_size xxlarge is for {DEBERTA} only.")
    layers, width, inner = _SIZES[kind.model_size]
    sizes = {"num_hidden_layers": layers, "intermediate_size": inner}
    sizes |= {"hidden_size": width, "embedding_size": width}
    sizes["num_attention_heads"] = width // _HEAD_WIDTH
    family = {"type_vocab_size": 1, "position_biased_input": True}
    return sizes | (family if kind.model_type == ROBERTA else {})


def build_model(values: Mapping[str, Any]) -> Model:
    values = model_defaults(values) | dict(values)
    for name in {"hidden_act", "conv_act"} & values.keys():
        values[name] = str(values[name]).removesuffix("_bf16")
    if values.get("model_type") == ROBERTA:
        values |= {"relative_attention": False, "conv_kernel_size": 0, "add_ctx_in_head": False}
    model = settings.build(Model, values)
    if model.hidden_size % model.num_attention_heads:
        raise UserError(
            f"hidden_size {model.hidden_size} must divide by num_attention_heads "
            f"{model.num_attention_heads}."
        )
    buckets, positions = model.position_buckets, model.max_position_embeddings
    if model.relative_attention and buckets > 0 and not 1 <= buckets // 2 < positions - 1:
        raise UserError(
            f"position_buckets is {buckets}, but must be at least 2, and below twice "
            f"max_position_embeddings {positions}."
        )
    return dataclasses.replace(model, vocab_size=round_up(model.vocab_size, 8))


@dataclasses.dataclass(frozen=True)
class Config:
    model: Model
    objective: Objective
    text: Text
    training: Training

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Config":
        model, text = build_model(values), settings.build(Text, values)
        objective, needed = settings.build(Objective, values), text.max_seq_length
        needed += model.first_position
        if model.position_biased_input and model.max_position_embeddings < needed:
            raise UserError(
                f"max_position_embeddings is {model.max_position_embeddings}, but rows of "
                f"max_seq_length {text.max_seq_length} need {needed}."
            )
        try:
            largest = max([objective.mask_token_id, model.pad_token_id, *objective.ignored])
        except ValueError:
            raise UserError(f"ignored_ids is {objective.ignored_ids!r}, not like 0,1,2.") from None
        if largest >= model.vocab_size:
            raise UserError(f"The special id {largest} is past vocab_size {model.vocab_size}.")
        if objective.uniform_generator and not model.electra_objective:
            raise UserError("uniform_generator needs electra_objective, or nothing is learned.")
        return cls(model, objective, text, settings.build(Training, values))

    @property
    def most_predictions(self) -> int:
        usual = int((self.objective.mask_prob + 0.005) * self.text.max_seq_length)
        return self.objective.max_predictions_per_seq or max(usual, 1)

    def values(self) -> Values:
        return settings.flatten(self.model, self.objective, self.text, self.training)


# What a checkpoint's weights, moments and data position mean, so a run cannot change them.
FIXED = (*settings.names(Model), "max_seq_length", "held_out_percent", "mask_token_id")

# Where the original differs from the flags that all trainers share.
RUN_DEFAULTS: Values = {
    "seed": 42,
    "train_steps": 1_000_000,
    "checkpoint_interval": 1000,
    "keep_checkpoints": 5,
    "eval_interval": 1000,
}
RECORDS = "pretrain_data"
ORIGINAL_RECORDS = f"data/pretrain_tfrecords/{RECORDS}.tfrecord*"
ORIGINAL_VOCABULARY = "vocab/vocab.txt"

PRESETS: dict[str, Values] = {
    "demo": {
        "num_hidden_layers": 2,
        "hidden_size": 64,
        "embedding_size": 64,
        "intermediate_size": 256,
        "num_attention_heads": 2,
        "vocab_size": 1024,
        "position_buckets": 32,
        "disentangled_gradients": True,
        "disc_weight": 10.0,
        "max_seq_length": 64,
        "train_batch_size": 16,
        "learning_rate": 0.004,
        "num_warmup_steps": 40,
        "train_steps": 500,
        "checkpoint_interval": 250,
        "eval_interval": 250,
    }
}
DEMO_DATA: Values = {
    "train_data": f"{files.EMBEDDED}apps/deberta/demo/train.txt",
    "eval_data": f"{files.EMBEDDED}apps/deberta/demo/validation.txt",
    # This text is so regular that the generator would leave the discriminator nothing to find.
    "temperature": 3.0,
}
