"""The order of T5's layers, for a mesh of devices and for one device alike."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from apps.t5 import sublayers
from apps.t5.config import Model
from apps.t5.parameters import EMBEDDING, LOGITS, NORM, POSITION_BIAS, scope
from apps.t5.sublayers import Place

# Applies a function of sublayers.py, given its scope, its weights by name, and its other inputs.
Apply = Callable[[Callable[..., Any], str, Mapping[str, Any], Sequence[Any]], Any]


def on_one_device(place: Place) -> Apply:
    return lambda function, at, weights, inputs: function(
        dataclasses.replace(place, scope=at), weights, *inputs
    )


class Network:
    def __init__(self, model: Model, weights: Mapping[str, Any], apply: Apply) -> None:
        self._model, self._weights, self._apply = model, weights, apply
        self.output_kernel = weights[EMBEDDING if model.version == "1.0" else LOGITS]

    def layer(self, function: Callable[..., Any], at: str, *inputs: Any) -> Any:
        """With the weights whose names start with `at`."""
        own = {
            name.removeprefix(at): weight
            for name, weight in self._weights.items()
            if name.startswith(at) and not name.endswith(POSITION_BIAS)
        }
        return self._apply(function, at, own, inputs)

    def position_table(self, side: str) -> Any:
        return self._weights[scope(side, 0, 0) + POSITION_BIAS]

    def stack(self, side: str, attentions: Sequence[Sequence[Any]]) -> Any:
        """`attentions` has a block's layers before its last: each a function and its inputs."""
        x = self._apply(sublayers.embed, side, {}, [self._weights[EMBEDDING]])
        for block in range(self._model.num_layers):
            for layer, (function, *inputs) in enumerate([*attentions, [sublayers.feed_forward]]):
                x += self.layer(function, scope(side, block, layer), x, *inputs)
        norm = {NORM: self._weights[f"{side}/{NORM}"]}
        return self._apply(sublayers.final_norm, side, norm, [x])

    def encode(self) -> Any:
        return self.stack("encoder", [[sublayers.self_attention, self.position_table("encoder")]])

    def decode(self, memory: Any) -> Any:
        own = [sublayers.self_attention, self.position_table("decoder")]
        return self.stack("decoder", [own, [sublayers.cross_attention, memory]])

    def summed_losses(self, memory: Any) -> Any:
        inputs = [self.decode(memory), self.output_kernel]
        scores = self._apply(sublayers.label_scores, "decoder", {}, inputs)
        return self._apply(sublayers.summed_losses, "decoder", {}, [scores])
