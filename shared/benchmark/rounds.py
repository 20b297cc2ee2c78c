"""Times contenders, each a process of its own, in alternating rounds so that noise hits all."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from shared.errors import UserError
from shared.log import log
from shared.settings import setting


@dataclasses.dataclass(frozen=True)
class RoundOptions:
    rounds: int = setting(4, "Turns that each contender gets.", minimum=1)
    steps: int = setting(3, "Steps in a turn.", minimum=1)
    warmup_steps: int = setting(2, "Steps before the first turn, not timed.", minimum=1)


@dataclasses.dataclass(frozen=True)
class Result:
    rounds: Sequence[Mapping[str, float]]

    def rate(self, of: str = "work") -> float:
        return sum(each[of] for each in self.rounds) / sum(each["seconds"] for each in self.rounds)

    def spread(self) -> tuple[float, float]:
        """The slowest and the fastest round's rate."""
        rates = [each["work"] / each["seconds"] for each in self.rounds]
        return min(rates), max(rates)

    @property
    def peak_bytes(self) -> float:
        return self.rounds[-1]["peak_bytes"]


class _Turn(Protocol):
    def __call__(self, steps: int) -> dict[str, float]: ...


@contextlib.contextmanager
def _contender(name: str, command: Sequence[str]) -> Iterator[_Turn]:
    reading, writing = os.pipe()
    environment = {**os.environ, "BENCHMARK_ANSWERS": str(writing), "NO_GCE_CHECK": "true"}
    with (
        tempfile.TemporaryFile("w+") as output,
        os.fdopen(reading) as answers,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            pass_fds=[writing],
            bufsize=0,
        ) as process,
    ):
        os.close(writing)

        def turn(steps: int) -> dict[str, float]:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"%d\n" % steps)
            if answer := answers.readline():
                return json.loads(answer)
            output.seek(0)
            raise UserError(f"The contender {name!r} failed:\n{output.read()[-4000:]}")

        yield turn


def race(commands: Mapping[str, Sequence[str]], options: RoundOptions) -> dict[str, Result]:
    """Each command calls `contender.serve`. Only one of them works at a time."""
    with contextlib.ExitStack() as stack:
        turns = {}
        for name, command in commands.items():
            log.info("Warming up: %s", name)
            turns[name] = stack.enter_context(_contender(name, command))
            turns[name](options.warmup_steps)
        reports: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
        for number in range(options.rounds):
            log.info("Round %d of %d", number + 1, options.rounds)
            for name, turn in turns.items():
                reports[name].append(turn(options.steps))
    return {name: Result(rounds) for name, rounds in reports.items()}


def print_summary(results: Mapping[str, Result], unit: str, **more: object) -> None:
    """A table, then a line of JSON. It needs the contenders ours, peer, tuned and matmul."""
    trainers = {name: result for name, result in results.items() if name != "matmul"}
    print(f"{'':10}{unit + '/s':>14}{'slowest':>12}{'fastest':>12}{'peak GB':>10}")
    for name, result in trainers.items():
        spread = "".join(f"{rate:12.2f}" for rate in result.spread())
        print(f"{name:10}{result.rate():14.2f}{spread}{result.peak_bytes / 1e9:10.2f}")
    ours = results["ours"]
    matmul = statistics.median(r["flops"] / r["seconds"] for r in results["matmul"].rounds)
    summary = {
        "ratio": ours.rate() / results["peer"].rate(),
        # An expert would not keep a tuning that is slower than none.
        "ratio_tuned": ours.rate()
        / max(peer.rate() for peer in trainers.values() if peer is not ours),
        "peak_share": ours.rate("flops") / matmul,
        "matmul_gflops": matmul / 1e9,
        "unit": unit,
        "per_second": {name: result.rate() for name, result in trainers.items()},
        "spread": {name: result.spread() for name, result in trainers.items()},
        "peak_bytes": {name: result.peak_bytes for name, result in trainers.items()},
    }
    print(json.dumps({**summary, **more}))
