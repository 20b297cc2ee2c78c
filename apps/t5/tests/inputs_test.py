"""The original's flags, users' files, and how rows are cut and packed."""

import gzip
import json
import logging
import random
import subprocess
import sys
import zlib

import pytest

from apps.t5 import batching, conversations, examples, original, plan, pretrained, tsv
from apps.t5.config import Text
from apps.t5.tests import samples
from apps.t5.vocabulary import EOS_ID
from shared.data.rows import RowCheck
from shared.errors import UserError
from shared.storage import files

CLEAN = 'a "heron"\tthe café\n\ta\nFox /b a\t\n'
PAIRS = [('a "heron"', "the café"), ("", "a"), ("Fox /b a", "")]


def read(path, content, skip=False, compression=""):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(conversations.pairs([files.stat(str(path))], Text(), RowCheck(skip), compression))


@pytest.mark.parametrize(
    "name, content, compression",
    [
        ("a.tsv", CLEAN, ""),
        (
            "a é.TSV",
            "\ufeffPrompt\tReply\r\n\r\n" + CLEAN.replace("\n", "\r\n\t\r\n").rstrip("\r\n"),
            "",
        ),
        ("a.tsv", 'My chats\t\t\ninput\ttarget\t\n"a ""heron"""\tthe café\t\n\ta\nFox /b a\t', ""),
        ("a.tsv", "reply\tprompt\n" + "".join(f"{b}\t{a}\n" for a, b in PAIRS), ""),
        ("a.tsv", "id\tprompt\treply\n" + "".join(f"7\t{a}\t{b}\t\n" for a, b in PAIRS), ""),
        ("a.tsv", '"prompt"\t"reply"\n"a ""heron"""\t"the café"\n""\t"a"\n"Fox /b a"\t""', ""),
        ("a.tsv.GZ", gzip.compress(CLEAN.encode()), ""),
        ("train-0", gzip.compress(CLEAN.encode()), "GZIP"),
        ("train-0", zlib.compress(CLEAN.encode()), "ZLIB"),
    ],
    ids=range(9),
)
def test_a_saved_file_reads_like_the_clean_one(tmp_path, name, content, compression):
    assert read(tmp_path / name, content, compression=compression) == PAIRS


@pytest.mark.parametrize(
    "name, content, compression, message",
    [
        ("a.tsv", "a\tb\n\nno tab\n", "", "a.tsv, line 3: no tabs"),
        ("a.tsv", "a\tb\tc\n", "", "line 1: 2 tabs"),
        ("a.tsv", "a\tcafé".encode("latin-1"), "", "line 1: the text is not valid UTF-8"),
        ("a.tsv", zlib.compress(CLEAN.encode())[:-3], "ZLIB", "not a whole zlib file"),
        (
            "a.jsonl",
            '{"messages": [{"role": "user", "content": null}]}',
            "",
            "content of message 1 is null",
        ),
        ("a.jsonl", '{"messages": [{"role": "bot", "content": "a"}]}', "", "has the role 'bot'"),
        ("a.jsonl", '{"turns": []}', "", 'no "messages" field'),
    ],
    ids=range(7),
)
def test_a_bad_row_is_named(tmp_path, name, content, compression, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, content, compression=compression)


def test_bad_rows_are_skipped_on_request(tmp_path):
    assert read(tmp_path / "a.tsv", "no tab\n" + CLEAN, skip=True) == PAIRS


def test_a_chat_gives_a_pair_for_each_answer(tmp_path):
    chat = [
        {"role": "User", "content": "a\r\nb", "name": "Ann"},
        {"role": "assistant", "content": "c"},
        {"role": "user", "content": "d"},
        {"Role": "assistant", "Content": "e", "extra": 1},
    ]
    expected = [("Ann: a/nb", "c"), ("Ann: a/nb/bc/bd", "e")]
    assert read(tmp_path / "a.jsonl", json.dumps({"messages": chat})) == expected
    assert read(tmp_path / "a.JSON", json.dumps([{"Messages": chat}], indent=1)) == expected


@pytest.mark.parametrize("seed", range(30))
def test_a_long_prompt_keeps_its_prefix_and_as_many_new_turns_as_fit(seed):
    draw, words = random.Random(seed), samples.words()
    rules = Text(in_len=draw.randint(20, 80), turn_separator=" | ", prompt_prefix="Input: ")
    turns = draw.sample(samples.sentences(), draw.randint(1, 9))
    forms = [words.encode("Input: " + " | ".join(turns[first:])) for first in range(len(turns))]
    ids = examples.fit_prompt(conversations.prompt(turns, rules), forms[0], words, rules)
    if fitting := [form for form in forms if len(form) < rules.in_len]:
        assert ids == [*fitting[0], EOS_ID]
    else:
        assert len(ids) == rules.in_len and ids[-6:] == [*forms[-1][-5:], EOS_ID]
        assert words.decode(ids).startswith("Input:")


@pytest.mark.parametrize("seed", range(10))
def test_microbatches_hold_each_example_once_within_the_limit(seed):
    drawn = samples.examples(50, seed=seed)
    rows = list(examples.packed(drawn, Text(in_len=100, out_len=20), lambda example: example))
    assert all(
        sum(len(e.inputs) for e in row) <= 100 >= 5 * sum(len(e.targets) for e in row)
        for row in rows
    )
    batches = [batch for replicas in batching.microbatches(rows, 2, 90) for batch in replicas]
    labels = [label for batch in batches for label in batch.labels if label]
    assert sorted(labels) == sorted(label for example in drawn for label in example.targets)
    assert all((batch.encoder.rows.segments > 0).sum() <= 90 for batch in batches)


def test_gpus_takes_several_values():
    typed = ["-gpus", "gpu:0", "gpu:1", "-steps", "5", "--gpus=gpu:2", "gpu:3"]
    assert original.join_gpus(typed) == ["-gpus=gpu:0,gpu:1", "-steps", "5", "--gpus=gpu:2,gpu:3"]


def test_the_originals_places(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in ("train-1.tsv", "train-2.tsv", "val.tsv"):
        (tmp_path / "data" / name).write_text(CLEAN)
    typed = {
        "dir": "root",
        "storemode": "local",
        "train": "data",
        "val": "data/va",
        "model_size": "base",
    }
    found = original.translate(typed)
    assert found["model_dir"] == f"{tmp_path}/root/models/base"
    assert (found["train_data"], found["eval_data"]) == (
        f"{tmp_path}/data/train*",
        f"{tmp_path}/data/va*",
    )
    assert original.translate({"train": "data/val.tsv"}) == {
        "train_data": f"{tmp_path}/data/val.tsv"
    }
    for bucket in ("mine", "gs://mine/"):
        assert original.translate({"dir": bucket}) == {"model_dir": "gs://mine/models/small"}
    with pytest.raises(UserError, match="-train: no file matches"):
        original.translate({"train": "data/nothing"})
    assert pretrained.of_size("small") == "google-t5/t5-small"
    (tmp_path / "pretrained_models/small").mkdir(parents=True)
    assert pretrained.of_size("small") == f"{tmp_path}/pretrained_models/small"


@pytest.mark.parametrize(
    "typed, message",
    [
        ({"tpu_address": "node"}, "needs both"),
        ({"tpu_address": "node", "tpu_topology": "v3-8", "gpus": "gpu:0"}, "not both"),
        ({"tpu_address": "node", "tpu_topology": "v3-8"}, "buckets only"),
        ({"model_parallelism": 0}, "at least 1"),
        ({"max_checkpoints": 0}, "at least 1"),
        ({"batch_size": 0}, "at least 1"),
        ({"model_size": "huge", "batch_size": 4}, "needs -model_parallelism, -batch_size and -max"),
        ({"storemode": "gs"}, "needs -dir"),
        ({"precision": "float16"}, "overflow"),
    ],
)
def test_mistakes_are_found_before_any_work(typed, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        plan.make(typed)


def test_cuts_and_unknown_characters_are_reported(tmp_path, caplog):
    (tmp_path / "spiece.model").write_bytes(samples.words().content)
    (tmp_path / "a.tsv").write_text("Input: " + "a " * 40 + "\ta { b\nInput: a\t" + "a " * 40)
    typed = {
        "preset": "demo",
        "train": f"{tmp_path}/a.tsv",
        "vocab": str(tmp_path),
        "model_dir": f"{tmp_path}/run",
    }
    with caplog.at_level(logging.INFO):
        chosen = plan.make(typed | {"in_len": 16, "out_len": 16})
    assert chosen.config.text.prompt_prefix == "Input: "
    for expected in (
        "1 prompts exceed -in_len",
        "1 replies exceed",
        "cannot write: '{' (1)",
        "No prompt holds '/b'",
    ):
        assert expected in caplog.text


def test_planning_imports_no_framework():
    check = "import sys, apps.t5.plan; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("content", ["a\nb\tc\n", "Title\nReply\tPrompt\nx\ta\n\ny\tb\n"])
def test_prompts_to_answer_follow_a_header(tmp_path, content):
    (tmp_path / "a.tsv").write_text(content)
    assert list(tsv.prompts(files.stat(str(tmp_path / "a.tsv")), RowCheck(False))) == ["a", "b"]
