"""The commands as a user of the original types them."""

import json
import math
import shutil

import numpy as np
import pytest
import tensorflow as tf

from apps.gpt2 import plan, vocabulary
from apps.gpt2.config import Config
from apps.gpt2.parameters import parameters
from apps.gpt2.tests import samples
from apps.gpt2.tests.samples import command
from apps.gpt2.trained import Trained
from shared.errors import UserError
from shared.run.options import CheckpointOptions
from shared.storage import files

pytest_plugins = ["tests.gcs.fixtures"]

SIZES = "--num-layers 1 --embedding-size 32 --num-heads 2 --dff 64 --max-seq-len 35"
TRAINING = "--batch-size 16 --learning-rate 0.01 --graph-mode True --distributed True"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    samples.write_text(home / "data/scraped/a.txt")
    (home / "data/scraped/notes.md").write_text("Not read. " * 30)
    command("preprocess", "--vocab-size", 300, cwd=home).succeeds()
    output = command("preprocess", "--min-seq-len", 4, "--max-seq-len", 32, cwd=home).succeeds()
    assert "at most 4 tokens long" in output
    command(
        "trainer", *SIZES.split(), *TRAINING.split(), "--num_cpu_devices=2", cwd=home
    ).succeeds()
    return home


def test_records_are_the_originals_and_replace_earlier_ones(home):
    words = vocabulary.load(str(home / "data/bpe_model.model"))
    assert len((home / "data/bpe_model.vocab").read_text().splitlines()) == len(words.pieces) > 300
    targets = []
    for record in tf.data.TFRecordDataset(list(map(str, home.glob("data/tf_records/*.tfrecord*")))):
        features = tf.train.Example.FromString(record.numpy()).features.feature
        inputs, own = (list(features[name].int64_list.value) for name in ("inputs", "targets"))
        assert inputs[1:] == own[:-1] and len(inputs) <= 32
        targets += own
    kept = [line for line in samples.lines() if len(words.encode(line)) > 4]
    assert words.decode(targets) == "".join(f"{line}[EOS]" for line in kept)


def test_ten_epochs_end_with_a_test_and_a_save(home):
    run = home / "runs/gpt2"
    size = len(vocabulary.load(str(run)).pieces)
    assert json.loads((run / "model_par.json").read_text()) == {
        "num_layers": 1,
        "d_model": 32,
        "num_heads": 2,
        "dff": 64,
        "max_seq_len": 35,
        "vocab_size": size,
    }
    metrics = json.loads((run / "metrics.json").read_text())
    assert (run / f"checkpoint-{metrics['step']}").exists()
    assert metrics["eval_perplexity"] == pytest.approx(math.exp(metrics["eval_loss"]))
    # The text draws each word from 15.
    assert math.log(15) - 0.3 < metrics["eval_loss"] < math.log(15) + 0.6


def test_a_separate_evaluation_gives_bits_per_byte(home, tmp_path):
    run = shutil.copytree(home / "runs/gpt2", tmp_path / "run")
    text = "The heron found a café."
    (tmp_path / "one.txt").write_text(text + "\n")
    flags = ("--mode=eval", f"--model_dir={run}", f"--eval_data={tmp_path}/one.txt")
    command("trainer", *flags, "--graph-mode", "False").succeeds()
    metrics = json.loads((run / "metrics.json").read_text())
    bits = metrics["eval_loss"] * (len(vocabulary.load(str(run)).encode(text)) + 1) / math.log(2)
    assert metrics["eval_bits_per_byte"] == pytest.approx(bits / len(f"{text}\n".encode()))


def test_predict(home):
    flags = ("--context", "The  heron[SEP]", "--seq-len", 5, "--top-p", 0.5, "--temperature", 0)
    output = command("predict", "--model-path", "runs/gpt2", *flags, cwd=home).succeeds()
    assert "--top_p has no effect" in output and output.splitlines()[-1].startswith("The heron")
    assert "[SEP]" not in output

    (home / "prompts.txt").write_text("Fox 😀\n\n" + "the " * 40 + "\nthe" + " heron" * 31 + "\n")
    flags = ("--input=prompts.txt", "--nucleus_sampling", "True", "--seed=1", "--batch_size=2")
    output = command("predict", *flags, "--skip_bad_rows", cwd=home).succeeds()
    answers = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [answer["prompt"][:5] for answer in answers] == ["Fox 😀", "", "the h"]
    assert "line 3" in output and "reads at most 34" in output
    assert all(answer["stopped_by"] in ("end", "max_seq_len") for answer in answers)


def test_an_export_in_a_bucket_starts_a_new_run(home, bucket, tmp_path):
    command("export", "--model_dir=runs/gpt2", f"--output_dir={bucket}/model", cwd=home).succeeds()
    assert files.read_json(f"{bucket}/model/config.json")["n_positions"] == 34
    expected = Trained.load(CheckpointOptions(str(home / "runs/gpt2")), "", "").arrays
    typed = {"train_data": str(home / "data/scraped/a.txt"), "model_dir": str(tmp_path / "run")}
    for source in (f"{bucket}/model", str(home / "runs/gpt2")):
        chosen = plan.make(typed | {"init_checkpoint": source})
        np.testing.assert_equal(chosen.initial_weights(), expected)
    with pytest.raises(UserError, match="num_layers is 2, but starting from"):
        plan.make(typed | {"init_checkpoint": source, "num_layers": 2})


def test_no_text_and_no_checkpoint_are_errors(tmp_path):
    assert str(tmp_path) in command("preprocess", "--data-dir", tmp_path).fails()
    with pytest.raises(UserError, match="holds no checkpoint"):
        Trained.load(CheckpointOptions(str(tmp_path)), "", "")


def test_a_checkpoint_laid_out_like_the_originals(tmp_path, monkeypatch):
    words = samples.original_vocabulary()
    model = Config.of(samples.SIZES | {"vocab_size": len(words.pieces)}).model
    arrays = samples.arrays(parameters(model))

    def layer(name, **leaves):
        found = {theirs: tf.Variable(arrays[f"{name}/{ours}"]) for theirs, ours in leaves.items()}
        return tf.train.Checkpoint(**found)

    def dense(name):
        return layer(name, weight="kernel", bias="bias")

    def norm(name):
        return layer(name, gamma="gamma", beta="beta")

    def table(name, before, after):
        padded = np.pad(arrays[name], [(before, after), (0, 0)])
        return tf.train.Checkpoint(embedding_weights=tf.Variable(padded))

    blocks = [
        tf.train.Checkpoint(
            layer_norm1=norm(f"{n}/attention/norm"),
            layer_norm2=norm(f"{n}/feed_forward/norm"),
            mha={"c_attn": dense(f"{n}/attention/qkv"), "c_proj": dense(f"{n}/attention/output")},
            feed_forward={
                "dense_layer": dense(f"{n}/feed_forward/inner"),
                "output_dense_layer": dense(f"{n}/feed_forward/output"),
            },
        )
        for n in range(2)
    ]
    root = tf.train.Checkpoint(
        embedding=table("words", 0, 7),
        pos_embedding={"position_embedding": table("positions", 1, 0)},
        decoder_layers=blocks,
        layer_norm=norm("norm"),
    )
    tf.train.CheckpointManager(tf.train.Checkpoint(model=root), tmp_path / "model", 5).save()
    (tmp_path / "model/model_par.json").write_bytes(model.original_description())
    files.write_bytes(str(tmp_path / "data/bpe_model.model"), words.content)
    monkeypatch.chdir(tmp_path)
    trained = Trained.load(CheckpointOptions(str(tmp_path / "model")), "", "")
    assert trained.config.model == model
    np.testing.assert_equal(trained.arrays, arrays)
