"""Both sides of the benchmark get the same examples, and reach the same loss from equal weights."""

from tests.benchmarks import assert_same_work

SIZES = "hidden_size=16 num_hidden_layers=1 num_decoder_layers=1 num_attention_heads=2"
SIZES += (
    " num_decoder_attn_heads=2 intermediate_size=24 decoder_intermediate_size=24 len_passage=32"
)
TRAINING = "hidden_dropout_prob=0 attention_probs_dropout_prob=0 learning_rate_warmup_steps=5"


def test_the_same_work(params):
    flags = [f"--{flag}" for flag in f"{SIZES} {TRAINING} preset=demo".split()]
    assert_same_work("nhnet", params, flags)
