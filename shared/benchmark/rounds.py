"""Times contenders, each a process of its own, in alternating rounds so that noise hits all."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from shared.benchmark.contender import WORK_FILE, WORKLOADS
from shared.errors import UserError
from shared.log import log
from shared.settings import setting
from shared.storage import cache, files
from shared.storage.file import File

_NO_REQUESTS = {
    "NO_GCE_CHECK": "true",
    # `datasets` reports each load to a server, even of local files, and waits for the answer.
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}


@dataclasses.dataclass(frozen=True)
class RoundOptions:
    workload: str = setting("train", "What to time.", choices=WORKLOADS)
    rounds: int = setting(3, "Turns that each contender gets.", minimum=1)
    steps: int = setting(1, "Steps in a turn.", minimum=1)
    warmup_steps: int = setting(1, "Steps before the first turn, not timed.", minimum=1)
    step_size: int = setting(64, "Examples in a step of evaluate or predict.", minimum=1)
    contenders: str = setting("", "Only these beside ours, such as tuned,matmul. Default: all.")
    compile_peer: bool = setting(False, "Add a tuned peer under torch.compile. Needs g++.")

    @property
    def trains(self) -> bool:
        return self.workload == "train"

    @property
    def all_steps(self) -> int:
        return self.warmup_steps + self.rounds * self.steps

    def with_update(self, examples: int) -> "RoundOptions":
        """In training, a step is an update."""
        return dataclasses.replace(self, step_size=examples) if self.trains else self


@dataclasses.dataclass(frozen=True)
class Result:
    rounds: Sequence[Mapping[str, float]]
    # Its seconds count from the start of the process.
    warmup: Mapping[str, float]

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
    environment = {**os.environ, **_NO_REQUESTS, "BENCHMARK_ANSWERS": str(writing)}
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
        turns, warmups = {}, {}
        for name, command in commands.items():
            log.info("Warming up: %s", name)
            started = time.perf_counter()
            turns[name] = stack.enter_context(_contender(name, command))
            warmups[name] = turns[name](options.warmup_steps)
            warmups[name]["seconds"] = time.perf_counter() - started
        reports: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
        for number in range(options.rounds):
            log.info("Round %d of %d", number + 1, options.rounds)
            for name, turn in turns.items():
                reports[name].append(turn(options.steps))
    return {name: Result(rounds, warmups[name]) for name, rounds in reports.items()}


def usual_programs(options: RoundOptions) -> dict[str, str]:
    """By contender, the program in an app's benchmark folder."""
    programs = {"ours": "ours", "peer": "peer", "tuned": "peer"}
    if options.compile_peer and options.workload != "preprocess":
        programs["compiled"] = "peer"
    return programs | ({"matmul": "ours"} if options.trains else {})


def compare(
    app: str,
    options: RoundOptions,
    folder: Path,
    work: Mapping[str, Any],
    programs: Mapping[str, str] | None = None,
) -> dict[str, Result]:
    """Every contender finds `work` and `options` in `folder`, so all get the same examples."""
    (folder / WORK_FILE).write_text(json.dumps({**work, **dataclasses.asdict(options)}))
    commands = {
        name: [files.embedded(f"apps/{app}/benchmark/{program}"), name, str(folder)]
        for name, program in (programs or usual_programs(options)).items()
        if not options.contenders or name in ("ours", *options.contenders.split(","))
    }
    return race(commands, options)


def inputs(sources: Sequence[File]) -> dict[str, Any]:
    """The part of the work that names the raw files."""
    paths = [str(cache.local_file(file)) for file in sources]
    return {"input": paths, "input_bytes": sum(file.size for file in sources)}


def print_summary(
    results: Mapping[str, Result], options: RoundOptions, unit: str, **more: object
) -> None:
    """A table, then a line of JSON. Preprocessing counts megabytes of input instead of `unit`."""
    unit = "MB" if options.workload == "preprocess" else unit
    racers = {name: result for name, result in results.items() if name != "matmul"}
    columns = (f"{unit}/s", "slowest", "fastest", "peak GB", "warm-up s")
    print(" " * 10 + "".join(f"{column:>12}" for column in columns))
    for name, result in racers.items():
        cells = (result.rate(), *result.spread(), result.peak_bytes / 1e9, result.warmup["seconds"])
        print(f"{name:10}" + "".join(f"{cell:12.2f}" for cell in cells))
    ours, summary = racers["ours"], dict[str, Any]()
    if "peer" in racers:
        summary["ratio"] = ours.rate() / racers["peer"].rate()
    # An expert would not keep a tuning that is slower than none.
    if rates := [peer.rate() for peer in racers.values() if peer is not ours]:
        summary["ratio_tuned"] = ours.rate() / max(rates)
    if "matmul" in results:
        matmul = statistics.median(r["flops"] / r["seconds"] for r in results["matmul"].rounds)
        summary |= {"peak_share": ours.rate("flops") / matmul, "matmul_gflops": matmul / 1e9}
    summary |= {
        "workload": options.workload,
        "unit": unit,
        "per_second": {name: result.rate() for name, result in racers.items()},
        "spread": {name: result.spread() for name, result in racers.items()},
        "peak_bytes": {name: result.peak_bytes for name, result in racers.items()},
        "start_seconds": {name: result.warmup["seconds"] for name, result in racers.items()},
        **{
            figure: {
                name: [turn.get(figure) for turn in (result.warmup, *result.rounds)]
                for name, result in racers.items()
            }
            for figure in ("work", "outcome")
        },
    }
    print(json.dumps({**summary, **more}))
