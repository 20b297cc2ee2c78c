"""Where a process computes, and in which precision."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping

import torch

from apps.summarizer import batching, kernels
from apps.summarizer import model as models
from shared import devices
from shared.errors import UserError
from shared.log import log


@dataclasses.dataclass(frozen=True)
class Device:
    place: torch.device
    dtype: torch.dtype
    # DeepSpeed holds the weights in `dtype` itself, and needs the same passes on every rank.
    sharded: bool = False

    @classmethod
    def choose(cls, precision: str, sharded: bool = False) -> "Device":
        if torch.cuda.is_available():
            index = int(os.environ.get("LOCAL_RANK", 0))
            if index >= (count := torch.cuda.device_count()):
                raise UserError(f"More processes were started than this machine's {count} GPUs.")
            place = torch.device("cuda", index)
            has_bfloat16 = torch.cuda.get_device_capability(place)[0] >= 8
        else:
            devices.refuse_unused_gpu(f"torch needs a driver for CUDA {torch.version.cuda}.")
            place, has_bfloat16 = torch.device("cpu"), devices.cpu_has_bfloat16()
        if precision == "auto" and not has_bfloat16:
            log.info("This hardware has no bfloat16, so the precision is float32.")
        if precision == "bfloat16" and place.type == "cuda" and not has_bfloat16:
            raise UserError("This GPU has no bfloat16. Pass --precision=float16 or float32.")
        if precision == "float16" and place.type == "cpu":
            raise UserError("float16 needs a GPU. Pass --precision=bfloat16 or float32.")
        return cls(
            place, getattr(torch, devices.choose_precision(precision, has_bfloat16)), sharded
        )

    @property
    def is_cpu(self) -> bool:
        return self.place.type == "cpu"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def part_tokens(self) -> int | None:
        """A GPU loses more to extra launches than it gains from less padding."""
        return batching.CPU_PART_TOKENS if self.is_cpu and not self.sharded else None

    def __str__(self) -> str:
        name = "the CPU" if self.is_cpu else torch.cuda.get_device_name(self.place)
        return f"{name} in {self.precision}"

    def put(self, tensors: Mapping[str, torch.Tensor]) -> batching.Tensors:
        if self.is_cpu:
            return dict(tensors)
        return {n: x.pin_memory().to(self.place, non_blocking=True) for n, x in tensors.items()}

    @contextlib.contextmanager
    def inference(self, model: torch.nn.Module) -> Iterator[None]:
        model.eval()
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            if not self.sharded:
                is_narrow = self.dtype != torch.float32
                stack.enter_context(torch.autocast(self.place.type, self.dtype, is_narrow))
                # Another family may read a layer's weight itself, and cannot read an arranged one.
                is_fast = self.is_cpu and (
                    not is_narrow or (models.is_plain(model) and devices.cpu_has_bfloat16())
                )
                products = kernels.onednn_products if is_fast else kernels.cast_once
                stack.enter_context(products(model, self.dtype))
            yield
