"""Writes a run's numbers: metrics.jsonl, metrics.json, evaluations/ and TensorBoard events."""

import dataclasses
import json
import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from shared.data import tfrecord
from shared.errors import UserError
from shared.run.folder import EVALUATIONS, HISTORY, RunFolder
from shared.storage import disk, files

Row = Mapping[str, float]
# More TensorBoard scalars for a row, given whether its step is saved: the original's names.
ExtraTags = Callable[[Row, bool], Row]


@dataclasses.dataclass(frozen=True)
class Sample:
    """One output for people to look at."""

    inputs: Sequence[str]
    output: str
    reference: str = ""
    # How much each input counted, where the model says.
    weights: Sequence[float] = ()


@dataclasses.dataclass(frozen=True)
class Evaluation:
    loss: float
    examples: int
    # Names what was scored, since only losses on the same examples can be compared.
    data: str
    scores: Mapping[str, float] = dataclasses.field(default_factory=dict)
    samples: Sequence[Sample] = ()
    # The flag that ended it before the last example, if one did.
    cut_short_by: str = ""

    def flat_scores(self) -> dict[str, float]:
        named = {"loss": self.loss, "examples": self.examples, **self.scores}
        return {f"eval_{name}": value for name, value in named.items()}


def _event(**fields: Any) -> bytes:
    return tfrecord.frame(Event(wall_time=time.time(), **fields).SerializeToString())


def _scalars(step: int, values: Row) -> bytes:
    scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
    return _event(step=step, summary=Summary(value=scalars))


def _start_events(folder: RunFolder, kind: str, events: bytes) -> str:
    name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"
    path = folder.file("summaries", kind, name)
    files.write_bytes(path, _event(file_version="brain.Event:2") + events)
    return path


class History:
    """The training rows of a local folder, from the step where this process takes over."""

    def __init__(self, folder: RunFolder, step: int, extra_tags: ExtraTags | None) -> None:
        self._path = Path(folder.file(HISTORY))
        self._extra_tags = extra_tags
        # Later steps will be trained again, so their rows go.
        rows = [json.dumps(row) + "\n" for row in folder.history() if row["step"] <= step]
        files.write_bytes(str(self._path), "".join(rows).encode())
        restart = _event(step=step + 1, session_log=SessionLog(status=SessionLog.START))
        self._events = Path(_start_events(folder, "train", restart))

    def append(self, step: int, row: Row, saved: bool) -> None:
        with self._path.open("a") as history:
            history.write(json.dumps({"step": step, **row}) + "\n")
        extra = self._extra_tags(row, saved) if self._extra_tags else {}
        with self._events.open("ab") as events:
            events.write(_scalars(step, {**row, **extra}))
        if saved:
            disk.sync(self._path)


def forget_evaluations_after(folder: RunFolder, step: int) -> None:
    for later in folder.evaluations():
        if later > step:
            files.remove(folder.file(EVALUATIONS, f"{later}.json"))


def write_evaluation(folder: RunFolder, step: int, evaluation: Evaluation) -> None:
    if not math.isfinite(evaluation.loss):
        raise UserError(f"The evaluation loss at step {step} is {evaluation.loss}.")
    content = {
        "data": evaluation.data,
        "scores": evaluation.flat_scores(),
        "cut_short_by": evaluation.cut_short_by,
        "samples": [dataclasses.asdict(sample) for sample in evaluation.samples],
    }
    files.write_json(folder.file(EVALUATIONS, f"{step}.json"), content)
    _start_events(folder, "eval", _scalars(step, {"loss": evaluation.loss, **evaluation.scores}))


def write_metrics(folder: RunFolder, step: int) -> dict[str, Any]:
    """metrics.json, for one step: its training loss, and its scores if it was evaluated."""
    metrics: dict[str, Any] = {"step": step}
    if rows := [row for row in folder.history() if row["step"] <= step]:
        metrics["train_loss"] = rows[-1]["loss"]
    metrics |= folder.evaluations().get(step, {}).get("scores", {})
    files.write_json(folder.file("metrics.json"), metrics)
    return metrics


def summarize(step: int, evaluation: Evaluation) -> str:
    scores = {"loss": evaluation.loss, **evaluation.scores}
    cut = f" (cut short by {evaluation.cut_short_by})" if evaluation.cut_short_by else ""
    listed = ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
    return f"Step {step}, evaluated on {evaluation.examples} examples{cut}: {listed}"
