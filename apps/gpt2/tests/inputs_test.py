"""All that happens before TensorFlow is needed: flags, settings, vocabulary and examples."""

import collections
import dataclasses
import math
import string
import unicodedata

import ftfy
import hypothesis
import numpy as np
import pytest
from absl import flags
from hypothesis import strategies

from apps.gpt2 import config, corpus, examples, plan, vocabulary
from apps.gpt2.config import Config, Text, Training
from apps.gpt2.examples import Example
from apps.gpt2.tests import samples
from shared import settings, spelling
from shared.data import prepared
from shared.data.rows import BadRow, RowCheck
from shared.data.word_cache import WordCache
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.storage import files

WORDS = samples.learned()
PARAGRAPHS = strategies.lists(
    strategies.none() | strategies.lists(strategies.integers(5, 99), min_size=1, max_size=30)
)


def test_the_original_ids():
    assert WORDS.pieces[:5] == ["[PAD]", "[UNK]", "[SEP]", "[BOS]", "[EOS]"]
    assert (WORDS.pad_id, WORDS.bos_id, WORDS.eos_id) == (0, 3, 4)
    assert len(WORDS.encode(" Ångström")) == 1


@hypothesis.settings(max_examples=300)
@hypothesis.given(strategies.text() | strategies.sampled_from(samples.AWKWARD))
def test_any_text_round_trips_and_its_bytes_are_counted(text):
    ids = WORDS.encode(text)
    assert WORDS.decode(ids) == text
    assert WORDS.piece_bytes[ids].sum() == len(text.encode())


def test_the_space_that_a_vocabulary_adds_is_no_byte_of_the_text():
    words, line = samples.original_vocabulary(), samples.lines()[0]
    ids = words.encode(line)
    example = Example(np.array([words.bos_id, *ids]), np.array([*ids, words.eos_id]))
    assert example.text_bytes(words) == len(line.encode()) + 1


@hypothesis.given(PARAGRAPHS, strategies.integers(2, 20), strategies.integers(0, 5))
def test_lines_are_split_or_counted_but_never_lost(paragraphs, length, least):
    left_out = collections.Counter()
    cut = list(examples.cut(paragraphs, WORDS, Text("lines", length, least), left_out))
    kept = [ids for ids in paragraphs if ids and len(ids) > least]
    assert [i for e in cut for i in e.inputs] == [i for ids in kept for i in (3, *ids)]
    assert [i for e in cut for i in e.targets] == [i for ids in kept for i in (*ids, 4)]
    assert all(len(e.inputs) <= length and 3 not in e.inputs[1:] for e in cut)
    assert left_out.total() == sum(ids is not None for ids in paragraphs) - len(kept)


@hypothesis.given(PARAGRAPHS, strategies.integers(2, 20))
def test_blocks_are_full_and_hold_every_document(paragraphs, length):
    cut = list(examples.cut(paragraphs, WORDS, Text("blocks", length), collections.Counter()))
    documents = [[]]
    for ids in paragraphs:
        documents[-1:] = [documents[-1] + ids] if ids else [documents[-1], []]
    assert [i for e in cut for i in e.inputs] == [i for d in documents if d for i in (3, *d)]
    assert [i for e in cut for i in e.targets] == [i for d in documents if d for i in (*d, 4)]
    assert all(len(e.inputs) == length for e in cut[:-1])


def test_workers_give_what_one_process_does(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("cafÃ© ﬁsh\n \nno final line end")
    samples.write_text(tmp_path / "b.txt")
    sources = files.expand(str(tmp_path), "data")
    alone = list(corpus.paragraphs(sources, WORDS, Text(), RowCheck(False)))
    first = [ids and WORDS.decode(ids) for ids in alone[:5]]
    assert first == ["café fish", None, "no final line end", None, samples.lines()[0]]
    monkeypatch.setattr(corpus, "_CHUNK_CHARACTERS", 2000)
    assert list(corpus.paragraphs(sources, WORDS, Text(), RowCheck(False))) == alone


def test_each_pass_starts_with_an_empty_cache_of_words(tmp_path, monkeypatch):
    """Or the benchmark's later rounds would do less than a command does."""
    samples.write_text(tmp_path / "a.txt")
    sources, caches, encode = files.expand(str(tmp_path), "data"), set(), WordCache.__call__
    monkeypatch.setattr(
        WordCache, "__call__", lambda cache, texts: caches.add(cache) or encode(cache, texts)
    )
    for _ in range(2):
        list(corpus.paragraphs(sources, WORDS, Text(), RowCheck(False)))
    assert len(caches) == 2


@pytest.mark.parametrize(
    "inputs, targets, message",
    [
        ([3, 5], [5], "2 inputs, but 1 targets"),
        ([3, 99], [99, 4], "outside the range"),
        ([3, 5, 5, 5], [5, 5, 5, 4], "4 tokens"),
        ([3, 5], [0, 4], "padding id"),
        ([], [], "no targets"),
    ],
)
def test_bad_records_are_named(inputs, targets, message):
    with pytest.raises(BadRow, match=message):
        examples.parse_record(Example(inputs, targets).record(), 50, 0, 3)


def test_padding_in_a_record_is_cut_off():
    padded = Example([3, 7, 0, 0], [7, 4, 0, 0]).record()
    assert [ids.tolist() for ids in examples.parse_record(padded, 50, 0, 3)] == [[3, 7], [7, 4]]


def test_the_original_spelling_of_flags():
    known = flags.FlagValues()
    flags.DEFINE_bool("graph_mode", True, "", known)
    flags.DEFINE_string("top_k", "", "", known)
    typed = "--graph-mode False --top-k --graph-mode --graph-mode --graph-mode=Yes --other-flag"
    assert spelling.respell(typed.split(), known) == [
        *("--graph_mode=false", "--top_k=--graph-mode", "--graph_mode", "--graph_mode=true"),
        "--other-flag",
    ]


def test_the_schedule():
    cosine = Training(learning_rate=2.0, warmup_steps=4, decay="cosine", final_rate_share=0.25)
    rates = [cosine.rate(done, 12) for done in (0, 3, 4, 6, 8, 12, 99)]
    assert rates == pytest.approx([0.5, 2, 2, 1.25 + 0.75 * math.sqrt(0.5), 1.25, 0.5, 0.5])
    linear = dataclasses.replace(cosine, decay="linear", decay_steps=8)
    assert [linear.rate(done, 12) for done in (5, 8, 11)] == pytest.approx([1.625, 0.5, 0.5])
    assert Training().rate(500, 1000) == 0.001


@pytest.mark.parametrize("name", config.PRESETS)
def test_every_preset_is_valid(name):
    preset = config.PRESETS[name]
    assert preset.keys() <= Config.of(preset).values().keys() | set(settings.names(RunOptions))


@pytest.fixture
def typed(tmp_path):
    text = samples.write_text(tmp_path / "text.txt")
    return {"train_data": str(text), "model_dir": str(tmp_path / "run"), **samples.SIZES}


def rows(data):
    return [tuple(example.targets) for example in data.examples]


def test_a_fixed_part_of_one_file_is_held_out(typed):
    first, second = (plan.make(typed | {"min_seq_len": 0, "seed": seed}) for seed in (0, 1))
    train, held_out = rows(first.train), rows(first.validation)
    assert held_out == rows(second.validation) and set(train).isdisjoint(held_out)
    assert len(train) + len(held_out) == 300 and 25 < len(held_out) < 65
    assert first.options.train_steps == math.ceil(10 * len(train) / 8)
    assert first.config.model.vocab_size == len(first.vocabulary.pieces) < 24512


@pytest.mark.parametrize("kind, blank_lines", [("lines", 30), ("blocks", 0)])
def test_evaluation_covers_every_byte(typed, kind, blank_lines):
    chosen = plan.make(typed | {"eval_data": typed["train_data"], "examples": kind})
    counted = sum(example.text_bytes(chosen.vocabulary) for example in chosen.validation.examples)
    assert counted == files.stat(typed["train_data"]).size - blank_lines
    assert chosen.config.training.held_out_percent == 0


def test_the_original_records_and_vocabulary_are_found(tmp_path, monkeypatch):
    words, records = samples.original_vocabulary(), tmp_path / "data/tf_records/1600.tfrecord"
    records.parent.mkdir(parents=True)
    given = samples.examples(range(20, 81), len(words.pieces))
    prepared.deal(map(Example.record, given), [records])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="--vocab is needed"):
        plan.make(samples.SIZES)
    (tmp_path / "data/bpe_model.model").write_bytes(words.content)
    chosen = plan.make(samples.SIZES | {"optimizer": "RMS"})
    assert len(rows(chosen.train) + rows(chosen.validation)) == len(given)
    with pytest.raises(UserError, match="record 61: 80 tokens"):
        plan.make(samples.SIZES | {"max_seq_len": 80})
    with pytest.raises(UserError, match="vocab_size is 50, but the vocabulary has"):
        plan.make(samples.SIZES | {"vocab_size": 50})


@pytest.mark.parametrize(
    "more, message",
    [
        ({"optimizer": "adamm"}, "optimizer is 'adamm'"),
        ({"num_heads": 5}, "must divide by num_heads"),
        ({"example_length": 96}, "reads at most 80"),
        ({"vocab_size": 100}, "needs at least"),
        ({"held_out_percent": 0}, "Nothing to evaluate"),
        ({"min_seq_len": 500}, "no usable text"),
        ({"vocab": "missing.model"}, "no vocabulary file"),
    ],
)
def test_mistakes_are_named(typed, more, message):
    with pytest.raises(UserError, match=message):
        plan.make(typed | more)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"\n \n", "no text in"),
        (b"fine\n\xff\n", "line 2: the text is not valid UTF-8"),
        (b"one line only\n", "holding out 15% leaves no"),
    ],
)
def test_unusable_text_is_named(typed, content, message):
    files.write_bytes(typed["train_data"], content)
    with pytest.raises(UserError, match=message):
        plan.make(typed | {"min_seq_len": 0})


@pytest.mark.parametrize("content", [b"", b"words\n", b"{}", b"{broken"])
def test_a_file_that_is_no_vocabulary(content):
    with pytest.raises(UserError, match="no usable SentencePiece model"):
        vocabulary.parse(content)


AWKWARD = strategies.lists(
    strategies.sampled_from([*" \t\n\0\x1b\u00a0▁&;<Ã©", " ", "the", "Fox", "amp", "[SEP]", "[0m"])
).map("".join)


@hypothesis.given(strategies.lists(AWKWARD | strategies.text()))
def test_cached_words_give_the_ids_of_whole_lines(texts):
    assert isinstance(WORDS.encode_all, WordCache)
    assert WORDS.encode_all(texts) == list(map(WORDS.encode, texts))


@hypothesis.settings(max_examples=500)
@hypothesis.given(AWKWARD | strategies.text("aZ .?–—‘’“”") | strategies.text(string.printable))
def test_cleaning_skips_only_what_ftfy_would_leave(line):
    assert corpus.clean(line) == ftfy.fix_text(unicodedata.normalize("NFKC", line))
