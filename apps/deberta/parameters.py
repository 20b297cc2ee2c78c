"""The names, shapes and initial values of both networks' weights."""

import functools

import tf_keras

from apps.deberta.config import DISCRIMINATOR, GENERATOR, Model
from shared.tf.weights import Parameter, Parameters, constant, dense_parameters, norm_parameters

_NORMAL = functools.partial(tf_keras.initializers.TruncatedNormal, 0.0, 0.02)


def table_rows(model: Model) -> dict[str, int]:
    rows = {
        "words": model.vocab_size,
        "positions": model.max_position_embeddings * model.position_biased_input,
        "segments": model.type_vocab_size,
    }
    return {name: count for name, count in rows.items() if count}


def _activated(name: str, inputs: int, outputs: int, activation: str) -> Parameters:
    """glu halves what it reads, so the layer before it is twice as wide."""
    return dense_parameters(name, inputs, outputs * (2 if activation == "glu" else 1), _NORMAL)


def _encoder(model: Model) -> Parameters:
    width, inner = model.hidden_size, model.intermediate_size
    found = norm_parameters("embeddings/norm", width)
    if model.embedding_size != width:
        found["embeddings/projection"] = Parameter((model.embedding_size, width), _NORMAL)
    if model.relative_attention:
        found["relative/table"] = Parameter((2 * model.span, width), _NORMAL)
        found |= norm_parameters("relative/norm", width)
    if model.conv_kernel_size:
        found |= _activated("conv/dense", model.conv_kernel_size * width, width, model.conv_act)
        found |= norm_parameters("conv/norm", width)
    for block in range(model.num_hidden_layers):
        # Apart, because LAMB rescales each weight's update on its own.
        for part in ("query", "key", "value", "output"):
            found |= dense_parameters(f"{block}/attention/{part}", width, width, _NORMAL)
        found |= norm_parameters(f"{block}/attention/norm", width)
        found |= _activated(f"{block}/feed_forward/inner", width, inner, model.hidden_act)
        found |= dense_parameters(f"{block}/feed_forward/output", inner, width, _NORMAL)
        found |= norm_parameters(f"{block}/feed_forward/norm", width)
    return found


def _head(model: Model, role: str) -> Parameters:
    width = model.hidden_size
    if role == GENERATOR:
        return {
            **_activated("head/dense", width, model.embedding_size, model.masked_lm_act),
            **norm_parameters("head/norm", model.embedding_size),
            "head/bias": Parameter((model.vocab_size,), constant(0)),
        }
    return {
        **(norm_parameters("head/norm", width) if model.add_ctx_in_head else {}),
        **_activated("head/dense", width, width, model.hidden_act),
        **dense_parameters("head/classifier", width, 1, _NORMAL),
    }


def parameters(model: Model) -> Parameters:
    found: Parameters = {}
    for role in model.roles:
        own = _encoder(model.sized_for(role)) | _head(model.sized_for(role), role)
        borrows = role == DISCRIMINATOR and model.shared_embeddings
        # Where it borrows the generator's tables, these are its deltas, if it has any.
        if not borrows or model.disentangled_gradients:
            start = constant(0) if borrows else _NORMAL
            for name, rows in table_rows(model).items():
                own[f"embeddings/{name}"] = Parameter((rows, model.embedding_size), start)
        found |= {f"{role}/{name}": parameter for name, parameter in own.items()}
    return found
