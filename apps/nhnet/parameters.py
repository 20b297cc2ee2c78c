"""The names, shapes and initial values of NHNet's weights."""

import functools
import math

import tf_keras

from apps.nhnet.config import Model
from shared.tf.weights import Parameter, Parameters, dense_parameters, norm_parameters


def parameters(model: Model, initializer_range: float = 0.02) -> Parameters:
    width = model.hidden_size
    normal = functools.partial(tf_keras.initializers.TruncatedNormal, 0.0, initializer_range)

    def table(rows: int) -> Parameter:
        return Parameter((rows, width), normal)

    def sublayer(name: str, inputs: int, **projections: int) -> Parameters:
        found = dense_parameters(f"{name}/output", inputs, width, normal)
        for projection, outputs in projections.items():
            found |= dense_parameters(f"{name}/{projection}", width, outputs, normal)
        return found | norm_parameters(f"{name}/norm", width)

    found = {"words": table(model.vocab_size), "encoder/segments": table(model.type_vocab_size)}
    stacks = {
        "encoder": (model.num_hidden_layers, model.intermediate_size),
        "decoder": (model.num_decoder_layers, model.decoder_intermediate_size),
    }
    for stack, (depth, inner) in stacks.items():
        found[f"{stack}/positions"] = table(model.max_position_embeddings)
        found |= norm_parameters(f"{stack}/norm", width)
        for block in (f"{stack}/{index}" for index in range(depth)):
            found |= sublayer(f"{block}/attention", width, qkv=3 * width)
            if stack == "decoder":
                found |= sublayer(f"{block}/cross_attention", width, query=width, kv=2 * width)
            found |= sublayer(f"{block}/feed_forward", inner, inner=inner)
    if model.model_type == "nhnet":
        heads = model.num_decoder_attn_heads
        limit = math.sqrt(6 / (width * (heads + width // heads)))
        uniform = functools.partial(tf_keras.initializers.RandomUniform, -limit, limit)
        for projection in ("query", "key"):
            found |= dense_parameters(f"voting/{projection}", width, width, uniform)
    return found
