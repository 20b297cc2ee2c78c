"""The commands as users type them, from the demo to a model served without our code."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from apps.nhnet.graph_tokenizer import GraphTokenizer
from apps.nhnet.tests import samples
from apps.nhnet.vocabulary import Tokenizer, Vocabulary
from shared.storage import files
from tests.harness import Process, rank_environments

pytest_plugins = ["tests.gcs.fixtures"]

STORIES = [
    ["On Monday morning, nurses marched against the tower in Oslo."],
    ["", "Despite the heavy rain, BAKERS raised money for the ferry in Lima.", "Prices rose."] * 3,
    samples.AWKWARD,
]
SERVE = """
import json, sys, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
answer = serve(articles=tf.ragged.constant(json.loads(sys.argv[2])).to_tensor())
answer = {name: value.numpy().tolist() for name, value in answer.items()}
print(json.dumps(answer, default=bytes.decode))
"""


def command(name, *flags, **options):
    return Process([files.embedded(f"apps/nhnet/{name}"), *map(str, flags)], **options)


def read_json(path):
    return files.read_json(str(path))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    typed_in = tmp_path_factory.mktemp("a user's földer")
    environment = {"BUILD_WORKING_DIRECTORY": str(typed_in)}
    output = command("trainer", "--mode=train_and_eval", environment=environment).succeeds()
    return typed_in / "runs/nhnet-demo", output


def test_the_demo_learns(demo):
    run, output = demo
    metrics = read_json(run / "metrics.json")
    assert metrics["eval_examples"] == 200
    assert metrics["eval_rouge_l_fscore"] > max(
        0.5, metrics["eval_first_words_rouge_l_fscore"] + 0.4
    )
    assert (
        0
        < metrics["eval_accuracy_per_sequence"]
        <= metrics["eval_accuracy"]
        <= metrics["eval_accuracy_top5"]
    )
    for text in ("this is the demo", "tokens/s", "left", "reference:", "--train_data=train.jsonl"):
        assert text in output

    def tags(kind):
        paths = (run / "summaries" / kind).iterdir()
        events = (e for path in paths for e in tf.compat.v1.train.summary_iterator(str(path)))
        return {value.tag for event in events for value in event.summary.value}

    assert tags("train") >= {"batch_training_loss", "epoch_training_loss", "batch_learning_rate"}
    assert tags("eval") >= {"accuracy", "neg_log_perplexity", "bleu", "rouge_2_fscore"}


def test_eval_mode_needs_only_the_run_and_scores_the_same_in_any_batches(demo):
    before = read_json(demo[0] / "metrics.json")
    command("trainer", "--mode=eval", f"--model_dir={demo[0]}", "--eval_batch_size=64").succeeds()
    assert read_json(demo[0] / "metrics.json") == pytest.approx(before, abs=0.01)


def test_predict_and_the_export_agree_through_a_bucket(demo, bucket, tmp_path):
    for name, file in files.find(str(demo[0])).items():
        files.put(file.path, f"{bucket}/run/{name}")
    flags = [f"--model_dir={bucket}/run", "--checkpoint=best"]
    predicted = subprocess.run(
        [files.embedded("apps/nhnet/predict"), *flags, "--precision=float32"],
        input="".join(json.dumps({"articles": articles}) + "\n" for articles in STORIES),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    answers = [json.loads(line) for line in predicted.stdout.splitlines()]
    assert answers[0]["headline"] == "oslo nurses oppose tower" and answers[0]["votes"] == [1]
    assert [vote == 0 for vote in answers[1]["votes"]][::3] == [True] * 3
    assert answers[1]["votes"][8] == 0 and sum(answers[1]["votes"]) == pytest.approx(1)

    command("export", *flags, f"--output_dir={bucket}/model").succeeds()
    for name, file in files.find(f"{bucket}/model").items():
        files.write_bytes(str(tmp_path / name), files.read_bytes(file.path))
    isolated = [sys.executable, "-I", "-c", SERVE, tmp_path, json.dumps(STORIES)]
    served = json.loads(subprocess.run(isolated, stdout=subprocess.PIPE, check=True).stdout)
    for index, answer in enumerate(answers):
        assert served["headline"][index] == answer["headline"]
        assert served["score"][index] == pytest.approx(answer["score"], abs=1e-4)
        assert served["votes"][index][: len(answer["votes"])] == pytest.approx(
            answer["votes"], abs=1e-3
        )


@pytest.mark.parametrize(("lower_case", "tokenization"), [(True, "standard"), (False, "original")])
def test_the_exported_tokenizer_gives_our_ids(lower_case, tokenization):
    tokenizer = Tokenizer(
        Vocabulary("\n".join(samples.PIECES).encode(), ""), lower_case, tokenization
    )
    draw, alphabet = np.random.default_rng(0), [*"".join(samples.AWKWARD[:3]), *samples.WORDS]
    texts = ["", *samples.AWKWARD, *("".join(draw.choice(alphabet, 30)) for _ in range(200))]
    assert GraphTokenizer(tokenizer).encode(tf.constant(texts)).to_list() == [
        *map(tokenizer, texts)
    ]


def write_bert(folder):
    """A random BERT in Hugging Face's layout, with the old names for norms."""
    draw, shapes = np.random.default_rng(0), {}
    for name, rows in {"word": len(samples.PIECES), "position": 200, "token_type": 2}.items():
        shapes[f"embeddings.{name}_embeddings.weight"] = (rows, 16)
    dense = {f"attention.self.{part}": (16, 16) for part in ("query", "key", "value")}
    dense |= {
        "attention.output.dense": (16, 16),
        "intermediate.dense": (24, 16),
        "output.dense": (16, 24),
    }
    for name, shape in dense.items():
        shapes |= {
            f"encoder.layer.0.{name}.weight": shape,
            f"encoder.layer.0.{name}.bias": shape[:1],
        }
    for norm in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes |= {f"{norm}.LayerNorm.{leaf}": (16,) for leaf in ("gamma", "beta")}
    arrays = {
        f"bert.{name}": draw.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()
    }
    folder.mkdir()
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    sizes = {"num_hidden_layers": 1, "max_position_embeddings": 200, "type_vocab_size": 2}
    files.write_json(str(folder / "config.json"), samples.SIZES | sizes | {"model_type": "bert"})
    samples.write_vocabulary(folder)
    return arrays


def test_bert_then_bert2bert_then_nhnet_on_prepared_records(tmp_path, bucket):
    bert = write_bert(tmp_path / "bert")
    for path in (tmp_path / "bert").iterdir():
        files.put(path, f"{bucket}/bert/{path.name}")
    files.write_bytes(f"{bucket}/params.yaml", b"learning_rate: 0\n")
    samples.write_lines(
        tmp_path / "raw.jsonl", [*samples.raw_stories(9), {"title": "a", "articles": [" "]}]
    )
    flags = ["--train_data=raw.jsonl", f"--vocab={bucket}/bert", f"--output_dir={bucket}/records"]
    output = command("preprocess", *flags, "--len_title=8", cwd=tmp_path).succeeds()
    assert (
        "Left out 1 row: no article has any text" in output and "titles cut to 8 tokens" in output
    )

    common = [
        f"--train_data={bucket}/records",
        "--train_steps=1",
        f"--params_override={bucket}/params.yaml",
    ]
    stages = {
        "first": ["--model_type=bert2bert", f"--init_checkpoint={bucket}/bert"],
        "second": ["--init_checkpoint=first"],
    }
    for name, flags in stages.items():
        command("trainer", *common, *flags, f"--model_dir={name}", cwd=tmp_path).succeeds()
    first, second = (
        safetensors.numpy.load_file(tmp_path / n / "checkpoint-1/model.safetensors") for n in stages
    )
    assert all((second[name] == first[name]).all() for name in first)
    assert {name.split("/")[0] for name in second.keys() - first.keys()} == {"voting"}
    key = bert["bert.encoder.layer.0.attention.self.key.weight"]
    assert (second["decoder/0/attention/qkv/kernel"][:, 16:32] == key.T).all()
    saved = read_json(tmp_path / "second/run.json")["settings"]
    assert (saved["tokenization"], saved["len_title"], saved["hidden_size"]) == ("standard", 8, 16)

    (tmp_path / "other.txt").write_text("\n".join([*samples.PIECES[:-1], "another"]))
    output = command("trainer", "--model_dir=second", "--vocab=other.txt", cwd=tmp_path).fails()
    assert "vocab.txt was" in output and "--init_checkpoint" in output


def test_two_workers_give_the_losses_of_one(tmp_path):
    data = samples.write_lines(tmp_path / "raw.jsonl", samples.raw_stories(20))
    flags = [
        *(f"--train_data={data}", "--preset=demo", "--train_steps=6", "--train_batch_size=5"),
        *("--hidden_dropout_prob=0", "--attention_probs_dropout_prob=0", "--precision=float32"),
        *("--log_interval=1", "--learning_rate_warmup_steps=9", "--num_encoder_layers=1"),
    ]
    command("trainer", *flags, f"--model_dir={tmp_path}/one").succeeds()
    flags += [f"--model_dir={tmp_path}/two", "--distribution_strategy=multi_worker_mirrored"]
    for worker in [command("trainer", *flags, environment=each) for each in rank_environments(2)]:
        worker.succeeds()
    one, two = (
        [
            json.loads(row)["loss"]
            for row in (tmp_path / name / "metrics.jsonl").read_text().splitlines()
        ]
        for name in ("one", "two")
    )
    assert len(two) == 6 and two == pytest.approx(one, rel=1e-4)
