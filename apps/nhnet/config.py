"""NHNet's settings, under the original trainer's names and defaults."""

import contextlib
import dataclasses
import math
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from shared import settings
from shared.errors import UserError
from shared.settings import Values, setting
from shared.storage import files

APP = "nhnet"
# A record's features end in a letter: `a` is the headline, and the rest are articles.
ARTICLE_SLOTS = string.ascii_lowercase[1:]


@dataclasses.dataclass(frozen=True)
class Model:
    model_type: str = setting(
        "nhnet", "bert2bert reads one article and has no voting.", choices=("nhnet", "bert2bert")
    )
    vocab_size: int = setting(30522, "Default: the vocabulary's size.", minimum=4)
    hidden_size: int = setting(768, "Width of the encoder and decoder.", minimum=1)
    num_hidden_layers: int = setting(12, "Encoder blocks.", minimum=1)
    num_decoder_layers: int = setting(12, "Decoder blocks.", minimum=1)
    num_attention_heads: int = setting(12, "Encoder heads.", minimum=1)
    num_decoder_attn_heads: int = setting(12, "Decoder heads.", minimum=1)
    intermediate_size: int = setting(3072, "Encoder feed-forward width.", minimum=1)
    decoder_intermediate_size: int = setting(3072, "Decoder feed-forward width.", minimum=1)
    hidden_act: str = setting(
        "gelu", "gelu is the tanh form.", choices=("gelu", "relu", "swish", "silu", "tanh")
    )
    max_position_embeddings: int = setting(512, "Rows of the position tables.", minimum=3)
    type_vocab_size: int = setting(2, "Rows of the segment table.", minimum=1)
    pad_token_id: int = setting(0, "Default: the vocabulary's [PAD].", minimum=0)
    start_token_id: int = setting(101, "Default: the vocabulary's [CLS].", minimum=0)
    end_token_id: int = setting(102, "Default: the vocabulary's [SEP].", minimum=0)


@dataclasses.dataclass(frozen=True)
class Text:
    """How a story becomes ids."""

    len_title: int = setting(15, "Tokens in a headline, with [CLS] and [SEP].", minimum=3)
    len_passage: int = setting(200, "Tokens in an article, with [CLS] and [SEP].", minimum=3)
    passage_list: str = setting("bcdef", "The article slots to read, a letter each.")
    do_lower_case: bool = setting(True, "Default: whether the vocabulary is lower-case.")
    tokenization: str = setting(
        "standard",
        "standard is BERT's. original does not split on punctuation. Default: the data's.",
        choices=("standard", "original"),
    )
    input_data_not_padded: bool = setting(False, "bert2bert records hold `inputs` and `targets`.")


@dataclasses.dataclass(frozen=True)
class Training:
    vocab: str = setting(
        "", "A vocab.txt or a hub model. Default: the initial BERT's, else bert-base-uncased's."
    )
    train_batch_size: int = setting(32, "Stories in a batch, over all devices.", minimum=1)
    eval_batch_size: int = setting(4, "Stories in an evaluation batch.", minimum=1)
    eval_steps: int = setting(0, "Batches to evaluate. 0: all.", minimum=0)
    hidden_dropout_prob: float = setting(0.1, "On sublayer outputs.", minimum=0, below=1)
    attention_probs_dropout_prob: float = setting(0.1, "On attention.", minimum=0, below=1)
    initializer_range: float = setting(0.02, "Deviation of new weights.", minimum=0)
    label_smoothing: float = setting(0.1, "Probability given to other ids.", minimum=0, below=1)
    learning_rate: float = setting(
        0.05, "The peak rate is this / sqrt(hidden_size x warm-up steps).", minimum=0
    )
    learning_rate_warmup_steps: int = setting(20000, "0: no warm-up.", minimum=0)
    adam_beta1: float = setting(0.9, "Decay of the mean gradient.", minimum=0, below=1)
    adam_beta2: float = setting(0.997, "Decay of the mean square.", minimum=0, below=1)
    adam_epsilon: float = setting(1e-9, "Added to the root mean square.", minimum=1e-30)


@dataclasses.dataclass(frozen=True)
class Beams:
    beam_size: int = setting(5, "Headlines kept during the search.", minimum=1)
    alpha: float = setting(0.6, "Length penalty: higher favours longer headlines.", minimum=0)


@dataclasses.dataclass(frozen=True)
class Inert:
    """Parameters of the original that are checked, and change no result here."""

    optimizer: str = setting("Adam", choices=("Adam", "adam"))
    initializer_gain: float = setting(1.0, choices=(1.0,))
    multi_channel_cross_attention: bool = setting(True, choices=(True,))
    init_from_bert2bert: bool = setting(True)
    input_sharding: bool = setting(False)
    use_cache: bool = setting(True)


@dataclasses.dataclass(frozen=True)
class Config:
    model: Model = Model()
    text: Text = Text()
    training: Training = Training()
    beams: Beams = Beams()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Config:
        settings.build(Inert, values)
        model, text = settings.build(Model, values), settings.build(Text, values)
        if model.model_type == "bert2bert":
            text = dataclasses.replace(text, passage_list="b")
        config = cls(model, text, settings.build(Training, values), settings.build(Beams, values))
        config._check()
        return config

    def _check(self) -> None:
        model, text = self.model, self.text
        for name in ("num_attention_heads", "num_decoder_attn_heads"):
            if model.hidden_size % (heads := getattr(model, name)):
                raise UserError(f"hidden_size {model.hidden_size} must divide by {name} {heads}.")
        for name in ("len_title", "len_passage"):
            if (length := getattr(text, name)) > model.max_position_embeddings:
                raise UserError(
                    f"{name} {length} is above max_position_embeddings "
                    f"{model.max_position_embeddings}."
                )
        for name in ("pad_token_id", "start_token_id", "end_token_id"):
            if (token := getattr(model, name)) >= model.vocab_size:
                raise UserError(f"{name} {token} is outside vocab_size {model.vocab_size}.")
        slots = text.passage_list
        if not slots or len(set(slots) & set(ARTICLE_SLOTS)) != len(slots):
            raise UserError(f"passage_list is {slots!r}, but must be distinct letters from b to z.")
        if text.input_data_not_padded and model.model_type != "bert2bert":
            raise UserError("input_data_not_padded needs --model_type=bert2bert.")
        if 2 * self.beams.beam_size > model.vocab_size:
            raise UserError(f"beam_size must be at most half of vocab_size {model.vocab_size}.")

    def values(self) -> Values:
        return settings.flatten(self.model, self.text, self.training, self.beams)

    def without_markers(self, ids: Iterable[int]) -> list[int]:
        markers = (self.model.pad_token_id, self.model.start_token_id, self.model.end_token_id)
        return [token for token in ids if token not in markers]

    def learning_rate(self, updates_done: int) -> float:
        warmup = self.training.learning_rate_warmup_steps
        ramp = min(1, updates_done / warmup) if warmup else 1
        decay = math.sqrt(self.model.hidden_size * max(updates_done, warmup, 1))
        return self.training.learning_rate * ramp / decay


# What a checkpoint's weights and data position mean, so a run cannot change them.
FIXED = (*settings.names(Model), *settings.names(Text))

PRESETS: dict[str, Values] = {
    "demo": {
        "hidden_size": 96,
        "num_hidden_layers": 2,
        "num_decoder_layers": 2,
        "num_attention_heads": 4,
        "num_decoder_attn_heads": 4,
        "intermediate_size": 192,
        "decoder_intermediate_size": 192,
        "initializer_range": 0.06,
        "learning_rate": 0.2,
        "learning_rate_warmup_steps": 100,
        "train_batch_size": 16,
        "eval_batch_size": 50,
        "train_steps": 400,
        "checkpoint_interval": 100,
        "eval_interval": 100,
    }
}
DEMO_DATA: Values = {
    "train_data": f"{files.EMBEDDED}apps/nhnet/demo/train.jsonl",
    "eval_data": f"{files.EMBEDDED}apps/nhnet/demo/validation.jsonl",
}


def first_slots(count: int, flag: str) -> str:
    if not 1 <= count <= len(ARTICLE_SLOTS):
        raise UserError(f"--{flag} is {count}, but must be from 1 to {len(ARTICLE_SLOTS)}.")
    return ARTICLE_SLOTS[:count]


def parse_override(text: str) -> Values:
    """--params_override: `a=1,b=false`, inline JSON or YAML, or the path of a YAML file."""
    if re.match(r"\s*\w+\s*=", text):
        pairs = re.split(r",(?=\s*\w+\s*=)", text.strip(", "))
        source: str | bytes = "\n".join(pair.strip().replace("=", ": ", 1) for pair in pairs)
    elif re.search(r"^\s*\{|:\s", text):
        source = text
    elif files.stat(files.resolve(text)):
        source = files.read_bytes(files.resolve(text))
    else:
        raise UserError(f"--params_override: {text!r} is no file, and not like a=1,b=false.")
    try:
        values = yaml.safe_load(source)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"--params_override is not valid JSON or YAML: {error}") from error
    if not isinstance(values, dict):
        raise UserError("--params_override must give names and values, like a=1,b=false.")

    fields = {
        f.name: f for c in (Model, Text, Training, Beams, Inert) for f in dataclasses.fields(c)
    }
    for name, value in values.items():
        if name not in fields:
            raise UserError(f"--params_override: unknown key {name!r}. Known: {', '.join(fields)}.")
        # YAML 1.1 takes 1e-4 for text.
        if fields[name].type is float and isinstance(value, str):
            with contextlib.suppress(ValueError):
                values[name] = float(value)
    if isinstance(values.get("passage_list"), list):
        values["passage_list"] = "".join(map(str, values["passage_list"]))
    return values
