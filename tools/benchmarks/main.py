"""Runs each app's :benchmark, one after the other, and prints one table."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from shared.benchmark.contender import WORKLOADS
from tools.benchmarks import commands, table

_APPS = ("nhnet", "gpt2", "deberta", "t5", "summarizer")
# What differs from a benchmark's defaults, by app and workload.
_FLAGS = {
    ("gpt2", "predict"): "--step_size=8",
    ("t5", "evaluate"): "--out_len=64",
    ("t5", "predict"): "--out_len=64",
}
_QUICK_FLAGS = {
    ("nhnet", "train"): "--train_batch_size=4 --contenders=peer,matmul",
    ("t5", "train"): "--rounds=1 --batch_size=1 --contenders=peer,torch,matmul",
    ("summarizer", "train"): "--job_steps=0",
}


def _run(app: str, flags: list[str]) -> dict[str, Any]:
    print(f"== {app}", file=sys.stderr)
    bazel = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "tools/bazel")
    command = [str(bazel), "run", f"//apps/{app}:benchmark", "--", *flags]
    done = subprocess.run(command, cwd=bazel.parents[1], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"The benchmark of {app} failed.")
    print(done.stdout, file=sys.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    os.chdir(os.environ["TYPED_IN"])
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("apps", nargs="*", choices=_APPS, help="default: all")
    parser.add_argument("--workload", choices=WORKLOADS, default="train")
    parser.add_argument("--quick", action="store_true", help="fewer rounds, no whole job")
    parser.add_argument(
        "--data", action="append", default=[], metavar="APP=FILE", help="default: its demo's"
    )
    parser.add_argument("--flag", action="append", default=[], metavar="APP=NAME=VALUE")
    parser.add_argument("--commands", action="store_true", help="time each command instead")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this file")
    options = parser.parse_args()
    more: dict[str, list[str]] = {app: [] for app in _APPS}
    for given, is_data in [*((d, True) for d in options.data), *((f, False) for f in options.flag)]:
        app, _, value = given.partition("=")
        if app not in more or not value:
            parser.error(f"{given} must start with an app's name and =")
        more[app].append(f"--train_data={Path(value).absolute()}" if is_data else f"--{value}")
    if options.commands:
        print(commands.markdown({app: more[app] for app in options.apps or _APPS}))
        return
    results = {}
    for app in options.apps or _APPS:
        work = (app, options.workload)
        quick = f"--rounds=2 {_QUICK_FLAGS.get(work, '')}" if options.quick else ""
        flags = f"--workload={options.workload} {_FLAGS.get(work, '')} {quick}".split()
        results[app] = _run(app, [*flags, *more[app]])
    print(table.markdown(results))
    if options.chart:
        table.draw(results, options.chart)


if __name__ == "__main__":
    main()
