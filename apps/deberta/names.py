"""Our weights and settings under transformers' names."""

from collections.abc import Mapping
from typing import Any

from apps.deberta.config import DEBERTA, GENERATOR, Config, Model
from shared.settings import Values

# Settings that both sides call the same.
COMMON = (
    *("model_type", "num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size"),
    *("num_attention_heads", "hidden_act", "max_position_embeddings", "type_vocab_size"),
    "pad_token_id",
)
OF_DEBERTA = (
    *("embedding_size", "position_biased_input", "relative_attention", "position_buckets"),
    *("conv_kernel_size", "conv_act"),
)
# The one form of transformers' DeBERTa that ours computes.
DEBERTA_FORM = {
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "max_relative_positions": -1,
}
TABLES = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "segments": "token_type_embeddings",
}
_LEAVES = {"kernel": "weight", "gamma": "weight", "bias": "bias", "beta": "bias"}


def backbone(model: Model) -> str:
    return "deberta" if model.model_type == DEBERTA else "roberta"


def _layers(model: Model, role: str) -> dict[str, str]:
    encoder, is_deberta = f"{backbone(model)}.encoder", model.model_type == DEBERTA
    layers = {
        "embeddings/norm": f"{backbone(model)}.embeddings.LayerNorm",
        "relative/norm": f"{encoder}.LayerNorm",
        "conv/dense": f"{encoder}.conv.conv",
        "conv/norm": f"{encoder}.conv.LayerNorm",
    }
    for index in range(model.num_hidden_layers):
        block = {
            **{
                f"attention/{part}": f"attention.self.{part}{'_proj' * is_deberta}"
                for part in ("query", "key", "value")
            },
            "attention/output": "attention.output.dense",
            "attention/norm": "attention.output.LayerNorm",
            "feed_forward/inner": "intermediate.dense",
            "feed_forward/output": "output.dense",
            "feed_forward/norm": "output.LayerNorm",
        }
        layers |= {f"{index}/{a}": f"{encoder}.layer.{index}.{b}" for a, b in block.items()}
    if role != GENERATOR:
        # Microsoft's names. transformers has no class with this head.
        head = {"dense": "dense", "norm": "LayerNorm", "classifier": "classifier"}
        return layers | {f"head/{a}": f"mask_predictions.{b}" for a, b in head.items()}
    if is_deberta:
        transform = "cls.predictions.transform"
        return layers | {"head/dense": f"{transform}.dense", "head/norm": f"{transform}.LayerNorm"}
    return layers | {"head/dense": "lm_head.dense", "head/norm": "lm_head.layer_norm"}


def weight_names(model: Model, role: str) -> dict[str, str]:
    """Theirs by ours, for every weight that a network of this size may have."""
    embeddings, is_deberta = f"{backbone(model)}.embeddings", model.model_type == DEBERTA
    return {
        **{f"embeddings/{a}": f"{embeddings}.{b}.weight" for a, b in TABLES.items()},
        "embeddings/projection": f"{embeddings}.embed_proj.weight",
        "relative/table": f"{backbone(model)}.encoder.rel_embeddings.weight",
        "head/bias": "cls.predictions.bias" if is_deberta else "lm_head.bias",
        **{
            f"{ours}/{leaf}": f"{theirs}.{their_leaf}"
            for ours, theirs in _layers(model, role).items()
            for leaf, their_leaf in _LEAVES.items()
        },
    }


def is_transposed(name: str) -> bool:
    """torch stores a dense layer as [out, in]."""
    return name.endswith(("/kernel", "/projection"))


def hugging_face_config(config: Config, role: str) -> Values:
    model, is_deberta = config.model.sized_for(role), config.model.model_type == DEBERTA
    values: Mapping[str, Any] = config.values()
    described = {name: getattr(model, name) for name in COMMON + OF_DEBERTA * is_deberta}
    for name in ("hidden_dropout_prob", "attention_probs_dropout_prob"):
        described[name] = values[name]
    described |= {name: values[name] for name in ("bos_token_id", "eos_token_id")}
    described["layer_norm_eps"] = model.norm_epsilon
    if is_deberta:
        buckets = model.position_buckets if model.position_buckets > 0 else -1
        pooler = {"pooler_hidden_size": model.hidden_size}
        # Or transformers would expect a norm for a table that is not there.
        unused = {} if model.relative_attention else {"norm_rel_ebd": "none"}
        return described | DEBERTA_FORM | pooler | unused | {"position_buckets": buckets}
    return described | {"type_vocab_size": max(model.type_vocab_size, 1)}
