"""Times each command as users call it, with the demo preset, on a file and on ten times that."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from shared.benchmark import timing
from shared.errors import UserError
from tools.benchmarks import table

# Rows to evaluate and to predict, before the factor of ten.
_PREDICTED_ROWS = 50
# Without a preset, these would prepare for a pretrained model.
_PREPARE = {"t5": ["--preset=demo"]}
_COMMANDS = ("preprocess", "first step", "resume", "evaluate", "predict", "export")


def _timed(command: Sequence[str], folder: Path) -> str:
    variables = {**os.environ, "TRAINYARD_CACHE": str(folder / "cache")}
    # The commands would change to the folder where this program was typed.
    variables.pop("BUILD_WORKING_DIRECTORY", None)
    try:
        seconds, peak_bytes = timing.timed(command, variables, folder)
    except UserError as error:
        sys.exit(str(error))
    return f"{seconds:.0f}, {peak_bytes / 1e9:.1f}"


def _row(app: str, flags: Sequence[str], times: int) -> list[str]:
    root = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
    named = [flag for flag in flags if flag.startswith("--train_data=")]
    if not named:
        sys.exit(f"--commands needs --data {app}=FILE.")
    source, others = Path(named[0].partition("=")[2]), [f for f in flags if f not in named]
    names = ("trainer", "preprocess", "predict", "export")
    subprocess.run(
        [root / "tools/bazel", "build", *(f"//apps/{app}:{n}" for n in names)], cwd=root, check=True
    )
    trainer, preprocess, predict, export = (str(root / f"bazel-bin/apps/{app}/{n}") for n in names)
    with tempfile.TemporaryDirectory() as scratch:
        folder, lines = Path(scratch), source.read_text().splitlines(keepends=True)
        train, few = (folder / f"{name}{source.suffix}" for name in ("train", "few"))
        train.write_text("".join(lines) * times)
        few.write_text(
            "".join([line for line in lines if 20 < len(line) < 1500][: _PREDICTED_ROWS * times])
        )
        run = ["--model_dir=run", *others]
        start = [trainer, *run, "--preset=demo", f"--train_data={train}", "--mode=train"]
        commands = (
            [
                preprocess,
                f"--train_data={train}",
                "--output_dir=prepared",
                *_PREPARE.get(app, []),
                *others,
            ],
            [*start, "--train_steps=1"],
            [*start, "--train_steps=2"],
            [trainer, *run, "--mode=eval", f"--eval_data={few}"],
            [predict, "--model_dir=run", f"--input={few}", "--skip_bad_rows"],
            [export, "--model_dir=run", "--output_dir=exported"],
        )
        size = f"{app}, {train.stat().st_size / 1e6:.0f} MB"
        return [size, *(_timed(command, folder) for command in commands)]


def markdown(flags: Mapping[str, Sequence[str]]) -> str:
    """Each cell has the seconds and the peak memory in GB."""
    rows = []
    for app in flags:
        for times in (1, 10):
            rows.append(_row(app, flags[app], times))
            print(*rows[-1], sep=" | ", file=sys.stderr)
    return table.as_markdown(["Data", *_COMMANDS], rows)
