"""The model as the t5 library defines it in gin, which also declares its variables."""

import importlib.util
import logging
import re
from pathlib import Path
from typing import Any

import gin
import mesh_tensorflow as mtf
import tensorflow as tf
from mesh_tensorflow.transformer import transformer

from apps.t5 import parameters
from apps.t5.config import Config
from shared.errors import UserError
from shared.settings import Values

FILE = "operative_config.gin"
LAYOUT = "ensemble:ensemble,batch:batch,d_ff:model,heads:model,vocab:model,experts:batch"
_MACROS = ("d_model", "d_ff", "num_heads", "d_kv", "num_layers")
_ACTIVATIONS = {"1.0": "relu", "1.1": ["gelu", "linear"]}


def _library_file(name: str) -> Path:
    # Found without importing t5, which takes seconds.
    t5: Any = importlib.util.find_spec("t5")
    mesh_file = Path(transformer.__file__).with_name("gin") / name
    return mesh_file if mesh_file.exists() else Path(t5.origin).parent / "models/gin" / name


def _parse(text: str) -> None:
    tf.get_logger().setLevel(logging.ERROR)
    gin.clear_config()
    gin.parse_config(_with_includes(text), skip_unknown=True)


def _with_includes(text: str) -> str:
    """gin's own search would log an error for each folder that lacks the file."""
    return re.sub(
        r"""^include ['"](.*)['"]""",
        lambda line: _with_includes(_library_file(line[1]).read_text()),
        text,
        flags=re.MULTILINE,
    )


def bind(config: Config) -> str:
    """Makes `config` gin's configuration, and returns that as the text of a gin file."""
    training = config.training
    bindings = {
        **{name: getattr(config.model, name) for name in _MACROS},
        "dropout_rate": training.dropout,
        "Unitransformer.z_loss": training.z_loss,
        "Unitransformer.loss_denominator": training.loss_denominator or None,
        "Bitransformer.decode.max_decode_length": config.text.out_len,
        # The library's default rounds the weights at every save.
        "get_variable_dtype.master_dtype": "float32",
    }
    includes = ["defaults.gin", f"models/t5.{config.model.version}.base.gin"]
    lines = [f"include {name!r}" for name in includes]
    _parse("\n".join(lines + [f"{name} = {value!r}" for name, value in bindings.items()]))
    return gin.config_str()


def _build(vocab_size: int) -> Any:
    return transformer.make_bitransformer(vocab_size, vocab_size, layout=None, mesh_shape=None)


def read(text: str, source: str) -> tuple[Values, Values]:
    """A gin file's model sizes, and the settings that it was trained with."""
    try:
        _parse(text)
        built = _build(128)
        encoder, decoder = built.encoder, built.decoder
        attention, feed_forward = encoder.layer_stack.layers[:2]
        version = "1.0" if decoder.shared_embedding_and_softmax_weights else "1.1"
        sizes = {
            "d_model": encoder.model_dim.size,
            "d_ff": feed_forward.hidden_size,
            "num_heads": attention.num_heads,
            "d_kv": attention.key_value_size,
            "num_layers": len(encoder.layer_stack.layers) // 2,
            "version": version,
        }
        found = (
            feed_forward.activation,
            attention.relative_attention_type,
            encoder.positional_embedding,
        )
        buckets = attention.relative_attention_num_buckets
    except (SyntaxError, ValueError, RuntimeError, AttributeError, TypeError, OSError) as error:
        raise UserError(f"{source} defines no T5 model: {str(error).splitlines()[0]}") from error
    if found != (_ACTIVATIONS[version], "bias_shared", False) or buckets != parameters.BUCKETS:
        raise UserError(f"{source} defines a variant that is neither T5 1.0 nor T5 1.1.")
    return sizes, {
        "dropout": attention.dropout_rate,
        "z_loss": decoder.z_loss,
        "loss_denominator": decoder._loss_denominator or 0,
    }


def declare(mesh: Any, config: Config, vocab_size: int) -> dict[str, Any]:
    """Adds the variables to an empty mesh, with the library's names, shapes and initial values."""
    bind(config)
    ids = mtf.zeros(mesh, mtf.convert_to_shape("batch:1,length:1"), tf.int32)
    _build(vocab_size).call_simple(ids, ids, compute_loss=False, mode="eval")
    # The library's own layers work on padded rows. Those of sublayers.py take their place.
    mesh.graph.operations[:] = mesh.graph.all_variables
    return {variable.name: variable.value for variable in mesh.graph.trainable_variables}
