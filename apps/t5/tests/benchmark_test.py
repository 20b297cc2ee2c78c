"""Both sides of the benchmark get the same examples, and reach the same loss from equal weights."""

from apps.t5 import hugging_face
from apps.t5.tests import samples
from tests.benchmarks import assert_same_work

FLAGS = ["--in_len=96", "--out_len=24", "--batch_size=2", "--step_size=4", "--z_loss=0"]


def test_the_same_work(tmp_path, params):
    chosen, data = samples.config(num_layers=1), tmp_path / "data.tsv"
    hugging_face.save(chosen, samples.words(), samples.arrays(chosen.model), tmp_path)
    lines = samples.sentences(most=6)
    data.write_text("".join(f"{a}\t{b}\n" for a, b in zip(lines, lines[::-1], strict=True)))
    flags = [*FLAGS, f"--init_checkpoint={tmp_path}", f"--train_data={data}"]
    assert_same_work("t5", params, flags, other_optimizer="torch")
