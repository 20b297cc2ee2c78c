"""Whole runs on tiny pretrained models, beside plain transformers and rouge-score."""

import json
import logging
import statistics

import datasets
import pytest
import torch
import transformers
from rouge_score import rouge_scorer

from apps.summarizer import batching, plan, saving
from apps.summarizer.device import Device
from apps.summarizer.tests import samples
from apps.summarizer.tests.samples import PREFIX, command
from shared.errors import UserError
from shared.storage import files

pytest_plugins = ["tests.gcs.fixtures"]

STEPS, BATCH, RATE, TARGET_LENGTH = 6, 8, 0.01, 8


@pytest.fixture
def data(tmp_path):
    return {
        "train_data": samples.write_rows(tmp_path / "train.jsonl", 27),
        "eval_data": samples.write_rows(tmp_path / "eval.jsonl", 11, start=27),
        "model_dir": str(tmp_path / "run"),
    }


def stock_training(folder, prefix, scratch):
    """The original's Seq2SeqTrainer, fed our order of examples."""

    class InOrder(transformers.Seq2SeqTrainer):
        def _get_train_sampler(self, train_dataset=None):
            return torch.utils.data.SequentialSampler(self.train_dataset)

    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(folder), samples.rows(27)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    order = batching.Order(len(rows), BATCH, seed=42)
    examples = [
        {
            **tokenizer(prefix + rows[index]["article"]),
            "labels": tokenizer(
                text_target=rows[index]["highlights"], truncation=True, max_length=TARGET_LENGTH
            )["input_ids"],
        }
        for step in range(STEPS)
        for index in order.indices(step)
    ]
    arguments = transformers.Seq2SeqTrainingArguments(
        scratch,
        use_cpu=True,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        learning_rate=RATE,
        weight_decay=0.01,
        save_strategy="no",
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    InOrder(model, arguments, data_collator=collator, train_dataset=examples).train()
    return model


def plain_summaries(folder, documents):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    written = [model.generate(**tokenizer(text, return_tensors="pt"))[0] for text in documents]
    return [tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in written]


@pytest.mark.parametrize("family", samples.FAMILIES)
def test_a_run_gives_the_stock_trainers_weights_and_rouge_scores_mean(
    family, data, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(batching, "CPU_PART_TOKENS", 100)
    start, prefix = samples.save_model(tmp_path / "start", family), PREFIX * (family == "t5")
    samples.train(
        **data,
        init_checkpoint=start,
        batch_size=BATCH // 2,
        gradient_accumulation_steps=2,
        learning_rate=RATE,
        max_target_length=TARGET_LENGTH,
        precision="float32",
    )
    assert f"27 summaries to {TARGET_LENGTH}" in caplog.text
    final = tmp_path / "run/final"
    expected, before = stock_training(start, prefix, tmp_path).state_dict(), samples.weights(start)
    for name, weight in samples.weights(final).items():
        # Its true gradient is 0, and Adam scales the rounding errors up.
        if not name.endswith("k_proj.bias"):
            moved = (expected[name] - before[name]).norm()
            assert (weight - expected[name]).norm() <= 0.002 * moved, name

    rows, metrics = samples.rows(11, start=27), samples.metrics(final)
    outputs = plain_summaries(final, [prefix + row["article"] for row in rows])
    scorer = rouge_scorer.RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    scores = [scorer.score(row["highlights"], out) for row, out in zip(rows, outputs, strict=True)]
    assert (metrics["step"], metrics["epoch"], metrics["eval_examples"]) == (STEPS, 2, 11)
    for kind in scores[0]:
        mean = 100 * statistics.fmean(score[kind].fmeasure for score in scores)
        assert metrics[f"eval_{kind}"] == round(mean, 4)
    [shown, *_] = files.read_json(f"{tmp_path}/run/evaluations/{STEPS}.json")["samples"]
    assert (shown["output"], shown["reference"]) == (outputs[0], rows[0]["highlights"])
    assert files.read_json(f"{final}/generation_config.json")["max_new_tokens"] == TARGET_LENGTH


def test_the_originals_commands_into_a_bucket(tmp_path, bucket):
    start = tmp_path / "tiny"
    samples.save_model(start)
    for file in start.iterdir():
        files.put(file, f"{bucket}/tiny/{file.name}")
    splits = {"train": samples.rows(64), "validation": samples.rows(3, start=64)}
    tables = {name: datasets.Dataset.from_list(rows) for name, rows in splits.items()}
    datasets.DatasetDict(tables).save_to_disk(tmp_path / "raw")
    model = f"--model_checkpoint={bucket}/tiny/"
    tokenized = "--tokenized_dataset_path=tokenized"
    flags = ("--dataset_path=raw", f"--prefix={PREFIX}", "--max_input_length=40")
    command("preprocess", model, tokenized, *flags, cwd=tmp_path).succeeds()
    table = datasets.load_from_disk(tmp_path / "tokenized")["train"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    assert table[0] == {
        **tokenizer(PREFIX + splits["train"][0]["article"], truncation=True, max_length=40),
        "labels": tokenizer(splits["train"][0]["highlights"])["input_ids"],
    }

    root = f"{bucket}/out"
    flags = ("--batch_size=4", "--learning_rate=0.02", "--nobf16", "--fp16_backend=cuda_amp")
    output = f"--gcs_output={root.replace('gs://', '/gcs/')}"
    command("trainer", model, tokenized, output, *flags, "--local_rank=0", cwd=tmp_path).succeeds()
    final = tmp_path / "tiny_final"
    assert {file.name for file in final.iterdir()} == {n for n in files.find(root) if "/" not in n}
    assert files.stat(f"{root}/tiny_checkpoints/checkpoint-32/manifest.json")
    assert samples.metrics(root).keys() >= {
        *("eval_loss", "eval_rouge1", "eval_rouge2", "eval_rougeL", "eval_rougeLsum", "epoch"),
        *("eval_runtime", "eval_samples_per_second", "eval_steps_per_second"),
    }
    assert samples.metrics(root)["eval_rouge1"] > 20
    assert PREFIX in (final / "README.md").read_text()

    documents = [row["article"][:60] for row in splits["validation"]]
    lines = [json.dumps({"article": text}) + "\n" for text in documents]
    (tmp_path / "new.jsonl").write_text("".join(lines))
    flags = (f"--model_dir={root}", "--input=new.jsonl", "--precision=float32")
    printed = command("predict", *flags, cwd=tmp_path).succeeds().splitlines()
    assert [json.loads(line)["summary"] for line in printed if line.startswith("{")] == (
        plain_summaries(final, [PREFIX + text for text in documents])
    )

    flags = ("--checkpoint=16", "--num_beams=3", "--output_dir=early")
    command("export", f"--model_dir={root}/tiny_checkpoints", *flags, cwd=tmp_path).succeeds()
    assert samples.metrics(tmp_path / "early")["epoch"] == 1
    assert transformers.GenerationConfig.from_pretrained(tmp_path / "early").num_beams == 3

    other = samples.save_model(tmp_path / "other", texts=["Some other words entirely."])
    typed = {"init_checkpoint": other, "train_data": str(tmp_path / "tokenized")}
    with pytest.raises(UserError, match="another tokenizer"):
        plan.make(plan.read_request(typed | {"model_dir": str(tmp_path / "unused")}))


def test_eval_scores_a_named_model_or_follows_a_run(data, tmp_path, capsys):
    start = samples.save_model(tmp_path / "start")
    samples.train(mode="eval", init_checkpoint=start, eval_data=data["eval_data"])
    untuned = json.loads(capsys.readouterr().out)
    samples.train(**data, mode="train", init_checkpoint=start, learning_rate=0.0)
    assert "eval_loss" not in samples.metrics(data["model_dir"])
    samples.train(mode="eval", model_dir=data["model_dir"])
    assert samples.metrics(data["model_dir"])["eval_loss"] == untuned["eval_loss"]


def test_a_gpus_late_writing_holds_the_state_of_its_step(data, tmp_path, monkeypatch):
    write, late = saving.write, []

    def also_as_on_a_gpu(trainer, group, folder):
        with monkeypatch.context() as patch:
            patch.setattr(trainer, "device", Device(torch.device("cuda"), torch.float32))
            (aside := tmp_path / str(trainer.state.global_step)).mkdir()
            late.append(write(trainer, group, aside))
        return write(trainer, group, folder)

    monkeypatch.setattr(saving, "write", also_as_on_a_gpu)
    # In a GPU's default precision, for which accelerate wraps the model's forward.
    run = {"mode": "train", "precision": "bfloat16", "train_steps": 4, "checkpoint_interval": 2}
    samples.train(**data, **run, preset="demo")
    late[0]()
    written = files.find(str(tmp_path / "2"))
    assert {"model.safetensors", "training_state/optimizer.safetensors"} <= written.keys()
    for name, file in written.items():
        assert files.read_bytes(file.path) == (tmp_path / "run/checkpoint-2" / name).read_bytes()


def test_a_dry_run_keeps_nothing(data, tmp_path, capsys):
    samples.train(**data, preset="demo", dry_run=True)
    assert "Expected time" in capsys.readouterr().out and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "typed, message",
    [
        ({"document_column": "text"}, r'no column "text" \(found: article, highlights\)'),
        ({"init_checkpoint": "/no/such/model"}, "holds no model"),
        ({"deepspeed": "zero9"}, "must be zero2, zero3 or a JSON file"),
        ({"precision": "float16"}, "float16 needs a GPU"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(data, tmp_path, typed, message):
    with pytest.raises(UserError, match=message):
        samples.train(**data, preset="demo", **typed)
    assert not (tmp_path / "run").exists()


def test_the_demo_learns(tmp_path):
    samples.train(model_dir=str(tmp_path))
    assert samples.metrics(tmp_path)["eval_rougeL"] > 80


def test_an_output_folder_with_other_files_is_refused_before_training(data, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/README.md").write_text("Mine.")
    places = {"model_dir": str(tmp_path / "run"), "gcs_output": str(tmp_path / "theirs")}
    with pytest.raises(UserError, match="already holds README.md"):
        samples.train(**data | places, preset="demo")
    assert not list(tmp_path.rglob("checkpoint-*"))
