"""Faster forms of what torch does slowly on a CPU. They serve any transformers model.

Shapes: B rows, H heads, Q queries, K keys, D features of a head.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

ATTENTION = "trainyard_cpu"
_LEVELS = 1 << 16


@functools.cache
def _bits_of(value: float, dtype: torch.dtype) -> np.ndarray:
    integers = {2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    return torch.tensor(value, dtype=dtype).view(integers).numpy()


def dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    """16 random bits per element, where torch draws a double on one thread. torch seeds it."""
    if not training or p == 0:
        return input
    if p == 1:
        return input * 0
    size = input.numel()
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    kept = generator.random_raw(-(-size // 4)).view(np.uint16)[:size] >= round(p * _LEVELS)
    # Multiplying integers writes the scale's bits, with no conversion to floats.
    mask = torch.from_numpy(kept * _bits_of(1 / (1 - p), input.dtype))
    return input * mask.view(input.dtype).view(input.shape)


class CheapDropout(torch.overrides.TorchFunctionMode):
    """Inside this context, every call of torch's dropout is one of `dropout`."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (dropout if function is functional.dropout else function)(*args, **(kwargs or {}))


def attention(
    module: torch.nn.Module,
    query: torch.Tensor,  # [B, H, Q, D]
    key: torch.Tensor,  # [B, H, K, D]
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,  # [B, 1, Q, K], to be added
    dropout: float = 0.0,
    scaling: float | None = None,
    position_bias: torch.Tensor | None = None,  # [1, H, Q, K]
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """torch's fused kernel has no dropout and no bias gradient, and is slow in bfloat16."""
    biases = [x.to(query.dtype) for x in (position_bias, attention_mask) if x is not None]
    if not module.training and query.dtype == torch.float32:
        mask = functools.reduce(torch.add, biases).contiguous() if biases else None
        return sdpa_attention_forward(
            module, query, key, value, mask, scaling=scaling, is_causal=False
        )
    scaling = query.shape[-1] ** -0.5 if scaling is None else scaling
    scores = (query if scaling == 1 else query * scaling) @ key.transpose(2, 3)
    for bias in biases:
        scores += bias.contiguous()
    weights = functional.dropout(scores.softmax(-1), dropout, module.training)
    return (weights @ value).transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(ATTENTION, attention)
transformers.AttentionMaskInterface.register(ATTENTION, eager_mask)


def _dense_layers(model: torch.nn.Module) -> list[torch.nn.Linear]:
    return [layer for layer in model.modules() if type(layer) is torch.nn.Linear]


@contextlib.contextmanager
def _converted(model: torch.nn.Module, convert: Callable[[torch.Tensor], Any]) -> Iterator[None]:
    layers = _dense_layers(model)
    weights = [layer.weight for layer in layers]
    try:
        for layer, weight in zip(layers, weights, strict=True):
            layer._parameters["weight"] = convert(weight)
        yield
    finally:
        for layer, weight in zip(layers, weights, strict=True):
            layer._parameters["weight"] = weight


def cast_once(
    model: torch.nn.Module, dtype: torch.dtype
) -> contextlib.AbstractContextManager[None]:
    """Dense layers see weights of `dtype` in the block, and gradients reach the float32 ones.

    Autocast would cast them again for each part or token, and T5 would widen its largest
    activations to match a float32 weight.
    """
    return _converted(model, lambda weight: weight.to(dtype))


@contextlib.contextmanager
def onednn_products(model: torch.nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Without gradients, for a search's few rows.

    torch leaves float32 to MKL, which is slow on those, and rearranges bfloat16 weights each time.
    """

    def arranged(weight: torch.Tensor) -> torch.Tensor:
        # In float32 it would be a second copy, for little gain.
        is_kept = dtype == torch.float32
        return weight if is_kept else torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype))

    def forward(layer: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
        bias = None if layer.bias is None else layer.bias.to(dtype)
        return torch.ops.mkldnn._linear_pointwise(x.to(dtype), layer.weight, bias, "none", [], "")

    layers = _dense_layers(model)
    for layer in layers:
        vars(layer)["forward"] = functools.partial(forward, layer)
    try:
        with _converted(model, arranged):
            yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
