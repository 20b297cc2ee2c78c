"""CUDA graphs. A small model's kernels finish sooner than Python can launch the next one.

A graph repeats the kernels of one call on the same memory, with fresh random draws. So the
call must read its input from tensors that stay, and never wait for a value from the GPU.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable

import torch

from apps.summarizer.batching import Tensors

_Shape = tuple[int, ...]


class Recorder:
    """Its graphs share their scratch memory, so one's results last until another is replayed."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._last: torch.cuda.CUDAGraph | None = None

    def aside(self, call: Callable[[], object]) -> None:
        """Runs `call` on the stream that records, which must not be the default one."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            call()
        torch.cuda.current_stream().wait_stream(self._stream)

    def record(self, call: Callable[[], object]) -> Callable[[], None]:
        """Computes nothing yet. Returns what replays it."""
        graph = torch.cuda.CUDAGraph()

        def capture() -> None:
            # torch.cuda.graph would also empty the allocator's cache, each time.
            graph.capture_begin(self._last and self._last.pool(), "thread_local")
            try:
                call()
            finally:
                graph.capture_end()

        self.aside(capture)
        self._last = graph
        return graph.replay


@dataclasses.dataclass(frozen=True)
class _Recorded:
    inputs: Tensors
    replay: Callable[[], None]


class Passes:
    """A forward and backward pass, recorded once for each shape."""

    def __init__(
        self,
        run_pass: Callable[..., torch.Tensor],
        parameters: Iterable[torch.nn.Parameter],
        compiled: bool,
    ) -> None:
        """`run_pass` takes a part and a `divisor`, adds to the gradients, and returns its loss."""
        self._run_pass, self._compiled = run_pass, compiled
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._loss = torch.zeros((), device=self._parameters[0].device)
        self._tried: set[_Shape] = set()
        self.release()

    def release(self) -> None:
        """Between updates, gives the memory back for other work."""
        self._gradients: list[torch.Tensor] = []
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        self._recorded: dict[_Shape, _Recorded] = {}
        self._recorder = Recorder()
        torch.cuda.empty_cache()

    def start_update(self) -> None:
        """transformers drops the gradients after an update, and graphs need them in one place."""
        self._gradients = self._gradients or [torch.empty_like(p) for p in self._parameters]
        torch._foreach_zero_(self._gradients)
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient

    def __call__(self, **inputs: torch.Tensor) -> torch.Tensor:
        """The next call overwrites the loss."""
        shape = (*inputs["input_ids"].shape, *inputs["labels"].shape)
        if shape not in self._recorded:
            self._record(shape, {name: tensor.clone() for name, tensor in inputs.items()})
        recorded = self._recorded[shape]
        for name, tensor in inputs.items():
            recorded.inputs[name].copy_(tensor)
        recorded.replay()
        return self._loss

    def _record(self, shape: _Shape, inputs: Tensors) -> None:
        def run() -> None:
            self._loss.copy_(self._run_pass(**inputs))

        # Compiling and a library's first call cannot be recorded, so they need a trial.
        needs_trial = shape not in self._tried and (self._compiled or not self._tried)
        # Smaller passes fit into a larger one's memory, and not the other way round.
        if needs_trial or all(math.prod(shape) > math.prod(other) for other in self._recorded):
            self._forget_graphs()
        if needs_trial:
            # So that it leaves no trace in the gradients or in the update's random draws.
            inputs["divisor"].fill_(math.inf)
            with torch.random.fork_rng([self._loss.device]):
                self._recorder.aside(run)
            self._tried.add(shape)
        torch.cuda.empty_cache()
        self._recorded[shape] = _Recorded(inputs, self._recorder.record(run))
