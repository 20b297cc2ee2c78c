"""The commands, as users type them."""

import json
import shutil
import subprocess

import pytest
import tensorflow as tf
import tensorflow_text  # noqa: F401  The SavedModel uses its operations.

from apps.t5 import original
from apps.t5.tests.samples import command
from shared.storage import files
from tests.harness import steps

pytest_plugins = ["tests.gcs.fixtures"]

SMALL = [
    "-preset",
    "demo",
    "-num_layers",
    "1",
    "-in_len",
    "96",
    "-out_len",
    "24",
    "-precision",
    "float32",
]


def output(name, *flags, typed=""):
    arguments = [files.embedded(f"apps/t5/{name}"), *map(str, flags)]
    done = subprocess.run(arguments, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("a café")
    (root / "data").mkdir()
    for name in ("train.tsv", "validation.tsv"):
        shutil.copy(files.embedded(f"apps/t5/demo/{name}"), root / "data")
    flags = "-dir out -storemode local -train data -val data -steps 500"
    flags += " -save_after 100 -max_checkpoints 2"
    said = command("trainer", *flags.split(), "-model_paralellism", 1, *SMALL, cwd=root).succeeds()
    assert "tensorflow" not in said.lower()
    return root / "out/models/small"


def test_the_originals_command_learns_and_is_scored(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert steps(run) == [400, 500] and metrics["eval_examples"] == 200
    assert (
        metrics["eval_loss"] < 0.3 and metrics["eval_bleu"] > 60 and metrics["eval_accuracy"] > 30
    )


def test_a_checkpoint_resumes_on_another_mesh(run, tmp_path):
    def last_loss(name, *flags):
        folder = shutil.copytree(run, tmp_path / name)
        said = command(
            "trainer", f"--model_dir={folder}", "--mode=train", "-steps", 503, *flags
        ).succeeds()
        return said, json.loads((folder / "metrics.json").read_text())["train_loss"]

    said, loss = last_loss("mesh", "--num_cpu_devices=4", "-model_parallelism", 2)
    assert "model:2,batch:2" in said
    assert loss == pytest.approx(last_loss("one")[1], rel=1e-3)


def test_a_chat_keeps_its_history_in_the_trained_format(run, tmp_path):
    said = ["Do you have cocoa?", "A large one."]
    first, second, anew = output(
        "predict", f"--model_dir={run}", typed="\n".join([*said, "/reset", said[0]])
    )
    assert "cocoa" in first and anew == first
    chat = [{"role": "user", "content": text} for text in (said[0], first, said[1])]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": chat}))
    (tmp_path / "lines.txt").write_text(said[0])
    answers = output("predict", f"--model_dir={run}", f"--input={tmp_path}/*")
    assert list(map(json.loads, answers)) == [
        {"prompt": f"{said[0]}/b{first}/b{said[1]}", "reply": second},
        {"prompt": said[0], "reply": first},
    ]


def test_the_saved_model_serves_strings(run, tmp_path):
    command(
        "export", "-dir", run, "-out", tmp_path, "-name", "chat", "-beams", 2, "-batch_size", 2
    ).succeeds()
    [answer] = output(
        "predict", f"--model_dir={run}", "--input=-", "-beams", 2, typed="One tea, please."
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], f"{tmp_path}/chat")
        serving = graph.signature_def["serving_default"]
        served = session.run(
            serving.outputs["outputs"].name, {serving.inputs["inputs"].name: ["One tea, please."]}
        )
    assert served.tolist() == [json.loads(answer)["reply"].encode()]


def test_weights_and_prepared_data_come_from_a_bucket(run, tmp_path, bucket):
    data = run.parents[2] / "data"
    command(
        "export", f"--model_dir={run}", f"--output_dir={bucket}/start", "--format=mesh"
    ).succeeds()
    sources = (f"--train_data={data}/train.tsv", f"--eval_data={data}/validation.tsv")
    command(
        "preprocess", *sources, f"--init_checkpoint={bucket}/start", f"--output_dir={bucket}/data"
    ).succeeds()
    name = bucket.removeprefix("gs://")
    assert (
        original.translate({"dir": name, "train": "data/tr"})["train_data"] == f"{bucket}/data/tr*"
    )
    flags = f"-dir {name} -train data -val data -steps 1 -batch_size 1"
    flags += " -learning_rate 0 -precision float32"
    command("trainer", *flags.split(), f"--init_checkpoint={bucket}/start").succeeds()
    theirs, ours = (
        files.read_json(f"{folder}/metrics.json") for folder in (run, f"{bucket}/models/small")
    )
    assert ours["eval_loss"] == pytest.approx(theirs["eval_loss"], rel=1e-5)
