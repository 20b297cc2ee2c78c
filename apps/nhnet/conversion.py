"""Other programs' weights under our names. Our kernels are [inputs, outputs], with the query, key
and value projections side by side."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shared.errors import UserError
from shared.settings import Values

Arrays = dict[str, np.ndarray]
# From one of our layers to the foreign layers that it joins.
Layout = Mapping[str, Sequence[str]]

_QKV = ("query", "key", "value")
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def from_hugging_face(stored: Arrays, depth: int) -> Arrays:
    def plain(name: str) -> str:
        return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")

    stored = {plain(name): array for name, array in stored.items()}

    def take(name: str) -> np.ndarray:
        if name not in stored:
            raise UserError(f"--init_checkpoint: this BERT lacks the weight {name}.")
        return stored[name]

    layout = {"encoder/norm": ["embeddings.LayerNorm"]}
    for index in range(depth):
        ours, theirs = f"encoder/{index}", f"encoder.layer.{index}"
        layout |= {
            f"{ours}/attention/qkv": [f"{theirs}.attention.self.{part}" for part in _QKV],
            f"{ours}/attention/output": [f"{theirs}.attention.output.dense"],
            f"{ours}/attention/norm": [f"{theirs}.attention.output.LayerNorm"],
            f"{ours}/feed_forward/inner": [f"{theirs}.intermediate.dense"],
            f"{ours}/feed_forward/output": [f"{theirs}.output.dense"],
            f"{ours}/feed_forward/norm": [f"{theirs}.output.LayerNorm"],
        }
    arrays = {
        "words": take("embeddings.word_embeddings.weight"),
        "encoder/positions": take("embeddings.position_embeddings.weight"),
        "encoder/segments": take("embeddings.token_type_embeddings.weight"),
    }
    for ours, layers in layout.items():
        for leaf, their_leaf in zip(_leaves(ours), ("weight", "bias"), strict=True):
            parts = [take(f"{layer}.{their_leaf}").T for layer in layers]
            arrays[f"{ours}/{leaf}"] = np.concatenate(parts, -1)
    return arrays


def _leaves(layer: str) -> tuple[str, str]:
    return ("gamma", "beta") if layer.endswith("norm") else ("kernel", "bias")


class TensorFlowCheckpoint:
    """A TF2 BERT, or the original trainer's bert2bert or NHNet."""

    _DECODER = "model/decoder_layer"

    def __init__(self, reader: Any, source: str) -> None:
        self._reader, self._source = reader, source
        shapes = reader.get_variable_to_shape_map()
        self._shapes = {key.removesuffix(_VALUE): shape for key, shape in shapes.items()}
        for root in ("model/bert_layer", "model", "encoder"):
            self._bert = f"{root}/layer_with_weights-"
            if f"{self._bert}0/embeddings" in self._shapes:
                break
        else:
            raise UserError(
                f"--init_checkpoint: {source} is neither a TF2 BERT nor a checkpoint of the "
                "original trainer. For a TF1 BERT, use its Hugging Face version."
            )
        self._encoder_blocks = self._blocks(self._bert, 4, "_intermediate_dense")
        self._decoder_blocks = self._blocks(f"{self._DECODER}/decoder/layers/", 0, "output_dense")
        self.has_decoder = bool(self._decoder_blocks)

    def _blocks(self, prefix: str, first: int, layer: str) -> list[str]:
        names = (f"{prefix}{number}" for number in itertools.count(first))
        return list(itertools.takewhile(lambda b: f"{b}/{layer}/kernel" in self._shapes, names))

    def _shape(self, key: str) -> list[int]:
        if key not in self._shapes:
            raise UserError(f"--init_checkpoint: {self._source} lacks the weight {key}.")
        return self._shapes[key]

    def _take(self, key: str) -> np.ndarray:
        self._shape(key)
        try:
            return self._reader.get_tensor(key + _VALUE)
        except (tf.errors.OpError, IndexError) as error:
            raise UserError(f"--init_checkpoint: {self._source} is damaged: {error}") from error

    def sizes(self) -> Values:
        block = f"{self._bert}4"
        vocab_size, hidden_size = self._shape(f"{self._bert}0/embeddings")
        sizes = {
            "vocab_size": vocab_size,
            "hidden_size": hidden_size,
            "max_position_embeddings": self._shape(f"{self._bert}1/embeddings")[0],
            "type_vocab_size": self._shape(f"{self._bert}2/embeddings")[0],
            "num_hidden_layers": len(self._encoder_blocks),
            "num_attention_heads": self._shape(f"{block}/_attention_layer/_key_dense/kernel")[1],
            "intermediate_size": self._shape(f"{block}/_intermediate_dense/kernel")[1],
        }
        for block in self._decoder_blocks[:1]:
            sizes |= {
                "num_decoder_layers": len(self._decoder_blocks),
                "num_decoder_attn_heads": self._shape(f"{block}/self_attention/_key_dense/kernel")[
                    1
                ],
                "decoder_intermediate_size": self._shape(f"{block}/intermediate_dense/kernel")[1],
            }
        return sizes

    def _layout(self) -> Layout:
        layout = {"encoder/norm": [f"{self._bert}3"]}
        for index, block in enumerate(self._encoder_blocks):
            ours, output = f"encoder/{index}", f"{block}/_attention_layer/_output_dense"
            if f"{output}/kernel" not in self._shapes:
                output = f"{block}/_attention_output_dense"
            layout |= {
                f"{ours}/attention/qkv": [f"{block}/_attention_layer/_{p}_dense" for p in _QKV],
                f"{ours}/attention/output": [output],
                f"{ours}/attention/norm": [f"{block}/_attention_layer_norm"],
                f"{ours}/feed_forward/inner": [f"{block}/_intermediate_dense"],
                f"{ours}/feed_forward/output": [f"{block}/_output_dense"],
                f"{ours}/feed_forward/norm": [f"{block}/_output_layer_norm"],
            }
        for index, block in enumerate(self._decoder_blocks):
            ours, own, cross = (
                f"decoder/{index}",
                f"{block}/self_attention",
                f"{block}/encdec_attention",
            )
            layout |= {
                "decoder/norm": [f"{self._DECODER}/embedding_postprocessor/output_layer_norm"],
                f"{ours}/attention/qkv": [f"{own}/_{part}_dense" for part in _QKV],
                f"{ours}/attention/output": [f"{own}/_output_dense"],
                f"{ours}/attention/norm": [f"{own}_layer_norm"],
                f"{ours}/cross_attention/query": [f"{cross}/_query_dense"],
                f"{ours}/cross_attention/kv": [f"{cross}/_key_dense", f"{cross}/_value_dense"],
                f"{ours}/cross_attention/output": [f"{cross}/_output_dense"],
                f"{ours}/cross_attention/norm": [f"{cross}_layer_norm"],
                f"{ours}/feed_forward/inner": [f"{block}/intermediate_dense"],
                f"{ours}/feed_forward/output": [f"{block}/output_dense"],
                f"{ours}/feed_forward/norm": [f"{block}/output_layer_norm"],
            }
        if "model/doc_attention/_key_dense/kernel" in self._shapes:
            layout |= {f"voting/{p}": [f"model/doc_attention/_{p}_dense"] for p in _QKV[:2]}
        return layout

    def arrays(self) -> Arrays:
        tables = ("words", "encoder/positions", "encoder/segments")
        arrays = {name: self._take(f"{self._bert}{n}/embeddings") for n, name in enumerate(tables)}
        if self.has_decoder:
            positions = f"{self._DECODER}/embedding_postprocessor/position_embeddings"
            arrays["decoder/positions"] = self._take(positions)
        for ours, layers in self._layout().items():
            main, offset = _leaves(ours)
            offsets = [self._take(f"{layer}/{offset}").ravel() for layer in layers]
            # Attention kernels keep the heads on an axis of their own.
            shape = (-1,) if main == "gamma" else (-1, offsets[0].size)
            parts = [self._take(f"{layer}/{main}").reshape(shape) for layer in layers]
            arrays[f"{ours}/{main}"] = np.concatenate(parts, -1)
            arrays[f"{ours}/{offset}"] = np.concatenate(offsets)
        return arrays
