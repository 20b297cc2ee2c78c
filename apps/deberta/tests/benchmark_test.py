"""Both sides of the benchmark get the same examples, and reach the same loss from equal weights."""

from tests.benchmarks import assert_same_work

SIZES = "num_hidden_layers=1 hidden_size=64 embedding_size=64 intermediate_size=40 vocab_size=400"
TRAINING = "hidden_dropout_prob=0 attention_probs_dropout_prob=0 train_batch_size=4 step_size=8"


def test_the_same_work(params):
    flags = [f"--{flag}" for flag in f"{SIZES} {TRAINING} num_attention_heads=2".split()]
    assert_same_work("deberta", params, flags)
