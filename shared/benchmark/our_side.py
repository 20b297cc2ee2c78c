"""What the TensorFlow apps do alike on our side of a benchmark."""

import statistics
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shared.benchmark import contender
from shared.benchmark.contender import Report, Round, Work
from shared.tf import quiet
from shared.tf.options import DeviceOptions

Config = TypeVar("Config")


def _start_runtime(work: Work, config: object) -> Any:
    from shared.tf import runtime

    return runtime.start(DeviceOptions(), work["precision"])


def serve(
    config_of: Callable[[dict[str, Any]], Config],
    *,
    train: Callable[[Work, Config, Any], Round],
    evaluate: Callable[[Work, Config, Any], Round],
    predict: Callable[[Work, Config, Any], Round],
    preprocess: Callable[[Work, Config], Round],
    start_device: Callable[[Work, Config], Any] = _start_runtime,
) -> None:
    """Serves the chosen workload, or bare matrix products. Preprocessing loads no TensorFlow."""
    work = Work.read()
    config = config_of(work["settings"])
    if work["workload"] == "preprocess":
        contender.serve(preprocess(work, config))
        return
    quiet.import_tensorflow()
    from shared.tf.matmul_rate import matmul_round

    device = start_device(work, config)
    start = {"train": train, "evaluate": evaluate, "predict": predict}[work["workload"]]
    is_matmul = work.contender == "matmul"
    contender.serve(matmul_round(device.dtype) if is_matmul else start(work, config, device))


def training(work: Work, job: Any, flops: Iterable[int], *, counts_tokens: bool = True) -> Round:
    """Starts a `loop.Job`. `flops` has each example's, in order. Work is tokens, or examples."""
    take_flops, done = work.turns(list(flops)), 0
    job.start(None)

    def run_round(steps: int) -> Report:
        nonlocal done
        results = job.train(done, steps)
        done += steps
        tokens = sum(step.tokens for step in results)
        return {
            "work": tokens if counts_tokens else steps * work["step_size"],
            "flops": sum(take_flops(steps)),
            "outcome": statistics.fmean(step.loss for step in results),
        }

    return run_round
