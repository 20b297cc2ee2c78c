"""A job with no framework, whose one weight is a hash of the steps that it has been through."""

import dataclasses
import zlib

from shared.devices import Ranks
from shared.run import loop
from shared.run.description import Description
from shared.run.options import RunOptions
from shared.run.results import Evaluation, Sample


@dataclasses.dataclass
class FakeJob:
    on_step: object = lambda step: None
    eval_losses: dict = dataclasses.field(default_factory=dict)
    trained: list = dataclasses.field(default_factory=list)
    step: int = 0
    weight: int = 0

    def start(self, checkpoint):
        if checkpoint:
            self.step, self.weight = map(int, (checkpoint / "weights").read_text().split())

    def train(self, done, count):
        results = []
        for self.step in range(done + 1, done + count + 1):
            self.weight = zlib.crc32(b"%d" % self.step, self.weight)
            self.trained.append(self.step)
            results.append(loop.StepResult(self.on_step(self.step) or 1 / self.step, 0.1, 10))
        return results

    def save(self, checkpoint):
        (checkpoint / "weights").write_text(f"{self.step} {self.weight}")

    def evaluate(self):
        sample = Sample(["<script>alert(1)</script>"], "<b>output", "a & b", [1.0])
        return Evaluation(
            self.eval_losses.get(self.step, 1 / self.step), 3, "data", {"score": 0.5}, [sample]
        )


def train(model_dir, job=None, *, width=1, vocabulary=b"a b", **options):
    job = job or FakeJob()
    defaults = {"train_steps": 40, "checkpoint_interval": 10, "keep_checkpoints": 2}
    chosen = RunOptions(model_dir=str(model_dir), **defaults | options)
    settings = dataclasses.asdict(chosen) | {"width": width}
    description = Description("fake", settings, ("width",), "data", {"vocab": vocabulary}, "none")
    loop.train(job, job.evaluate, chosen, description, Ranks())
    return job
