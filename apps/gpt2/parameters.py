"""The names, shapes and initial values of GPT-2's weights."""

import functools

import tf_keras

from apps.gpt2.config import Model
from shared.tf.weights import Initializer, Parameter, Parameters, dense_parameters, norm_parameters


def _normal(deviation: float) -> Initializer:
    return functools.partial(tf_keras.initializers.RandomNormal, 0.0, deviation)


def parameters(model: Model, initialization: str = "original") -> Parameters:
    width, inner = model.embedding_size, _normal(0.02)
    if initialization == "original":
        words, positions, output = _normal(0.01), inner, inner
    else:
        words, positions, output = (
            inner,
            _normal(0.01),
            _normal(0.02 / (2 * model.num_layers) ** 0.5),
        )
    found = {
        "words": Parameter((model.vocab_size, width), words),
        "positions": Parameter((model.context, width), positions),
    }
    for block in range(model.num_layers):
        found |= norm_parameters(f"{block}/attention/norm", width)
        found |= dense_parameters(f"{block}/attention/qkv", width, 3 * width, inner)
        found |= dense_parameters(f"{block}/attention/output", width, width, output)
        found |= norm_parameters(f"{block}/feed_forward/norm", width)
        found |= dense_parameters(f"{block}/feed_forward/inner", width, model.dff, inner)
        found |= dense_parameters(f"{block}/feed_forward/output", model.dff, width, output)
    return found | norm_parameters("norm", width)
