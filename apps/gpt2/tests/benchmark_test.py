"""Both sides of the benchmark get the same examples, and reach the same loss from equal weights."""

from apps.gpt2.tests import samples
from tests.benchmarks import assert_same_work

FLAGS = [*(f"--{name}={size}" for name, size in samples.SIZES.items()), "--vocab_size=400"]


def test_the_same_work(params):
    assert_same_work("gpt2", params, [*FLAGS, "--dropout=0", "--step_size=8", "--new_tokens=9"])
