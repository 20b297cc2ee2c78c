"""The names and shapes of T5's weights, and the constants that every T5 shares."""

from collections.abc import Iterator

from apps.t5.config import Model

EMBEDDING = "shared/embedding"
LOGITS = "decoder/logits/kernel"
POSITION_BIAS = "SelfAttention/relative_attention_bias"
NORM = "rms_norm/scale"
EPSILON = 1e-6
BUCKETS, MAX_DISTANCE = 32, 128


def scope(side: str, block: int, layer: int) -> str:
    return f"{side}/block_{block:03d}/layer_{layer:03d}/"


def weights(model: Model, table_size: int) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each weight's name and shape in Mesh TensorFlow, and its name in transformers."""
    width, heads = model.d_model, model.num_heads * model.d_kv
    yield EMBEDDING, (table_size, width), "shared.weight"
    if model.version == "1.1":
        yield LOGITS, (width, table_size), "lm_head.weight"
    hidden = ["wi"] if model.version == "1.0" else ["wi_0", "wi_1"]
    feed_forward = {
        **{f"DenseReluDense/{name}/kernel": (width, model.d_ff) for name in hidden},
        "DenseReluDense/wo/kernel": (model.d_ff, width),
    }
    for side, kinds in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        yield f"{side}/{NORM}", (width,), f"{side}.final_layer_norm.weight"
        attentions = [
            {f"{kind}Attention/{n}": (heads, width) if n == "o" else (width, heads) for n in "qkvo"}
            for kind in kinds
        ]
        for block in range(model.num_layers):
            for layer, shapes in enumerate([*attentions, feed_forward]):
                ours, theirs = (
                    scope(side, block, layer),
                    f"{side}.block.{block}.layer.{layer}.",
                )
                yield ours + NORM, (width,), f"{theirs}layer_norm.weight"
                if block == layer == 0:
                    shapes = {**shapes, POSITION_BIAS: (model.num_heads, BUCKETS)}
                for name, shape in shapes.items():
                    dotted = name.removesuffix("/kernel").replace("/", ".")
                    yield ours + name, shape, f"{theirs}{dotted}.weight"
