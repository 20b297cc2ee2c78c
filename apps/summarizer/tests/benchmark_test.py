"""Both sides of the benchmark get the same examples, and reach the same loss from equal weights."""

from apps.summarizer.tests import samples
from tests.benchmarks import assert_same_work

FLAGS = ["--batch_size=8", "--step_size=8", "--job_steps=0"]


def test_the_same_work(tmp_path, params):
    model = samples.save_model(tmp_path / "model")
    assert_same_work("summarizer", params, [*FLAGS, f"--model_checkpoint={model}"])
