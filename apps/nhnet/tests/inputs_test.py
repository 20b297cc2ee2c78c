"""Settings, text and records: what needs no TensorFlow."""

import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.nhnet import config, crawl, plan, scores, stories
from apps.nhnet.config import Config
from apps.nhnet.tests import samples
from apps.nhnet.vocabulary import Tokenizer, Vocabulary, tidy
from shared.data import tfrecord
from shared.data.rows import BadRow, LeftOut
from shared.errors import UserError

WORDS = Vocabulary("\n".join(samples.PIECES).encode(), "test")
CONFIG = Config.of(samples.SIZES)


def encoder(tokenization="standard"):
    return stories.Encoder(Tokenizer(WORDS, True, tokenization), CONFIG.text)


@pytest.mark.parametrize(
    "text",
    [
        "learning_rate=1e-3,use_cache=false, passage_list=[b,c]",
        '{"learning_rate": 1e-3, "use_cache": false, "passage_list": ["b", "c"]}',
        "learning_rate: 0.001\nuse_cache: False\npassage_list: [b, c]",
    ],
)
def test_params_override_inline_or_from_a_file(text, tmp_path):
    expected = {"learning_rate": 0.001, "use_cache": False, "passage_list": "bc"}
    assert config.parse_override(text) == expected
    if "=" not in text:
        (tmp_path / "params.yaml").write_text(text)
        assert config.parse_override(str(tmp_path / "params.yaml")) == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hiden_size=3", "unknown key 'hiden_size'"),
        ("optimizer=SGD", "optimizer is 'SGD'"),
        ("initializer_gain=2", "initializer_gain is 2.0"),
        ("hidden_size=wide", "must be a whole number"),
        ("hidden_size=100", "must divide by num_attention_heads 12"),
        ("len_passage=600", "above max_position_embeddings"),
        ("label_smoothing=1", "must be below 1"),
        ("passage_list=[a]", "letters from b to z"),
        ("missing.yaml", "is no file"),
    ],
)
def test_bad_params_are_named(override, message):
    with pytest.raises(UserError, match=message):
        Config.of(config.parse_override(override))


def test_the_schedule():
    assert Config().learning_rate(0) == 0
    assert Config().learning_rate(20000) == pytest.approx(1.28e-5, rel=0.01)
    assert Config().learning_rate(80000) == Config().learning_rate(10000)
    immediate = Config.of({"learning_rate_warmup_steps": 0})
    assert immediate.learning_rate(0) == pytest.approx(0.05 / 768**0.5)


def test_only_the_original_tokenization_keeps_punctuation_in_a_word():
    def pieces(tokenization):
        return [WORDS.pieces[i] for i in encoder(tokenization).title("Won,").ids[1:-1]]

    assert (pieces("standard"), pieces("original")) == (["won", ","], ["won", "##,"])


@given(st.text(max_size=60), st.lists(st.text(max_size=200), max_size=7))
def test_any_story_survives_a_record(title, texts):
    ours = encoder()
    headline, articles = ours.title(title), list(ours.articles([*texts, "the"]).values())
    story = stories.parse_record(ours.record(headline, articles), CONFIG.model, CONFIG.text)
    assert story.title.tolist() == headline.ids.tolist()
    assert [a.ids.tolist() for a in story.articles] == [a.ids.tolist() for a in articles]


@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_a_learned_vocabulary_spells_its_own_text(texts):
    learned = Vocabulary.learn(texts, lower_case=True)
    tokenizer = Tokenizer(learned, True, "standard")
    for text in texts:
        assert learned.words(tokenizer(text)).split() == tokenizer.splitter(text).split()


def test_records_are_checked():
    record = encoder().record(encoder().title("won"), [])
    with pytest.raises(LeftOut, match="no article has any text"):
        stories.parse_record(record, CONFIG.model, CONFIG.text)
    with pytest.raises(BadRow, match="input_ids_a has 8 values, but --len_title is 15"):
        stories.parse_record(record, CONFIG.model, Config().text)


def test_unpadded_records():
    unpadded = Config.of(samples.SIZES | {"model_type": "bert2bert", "input_data_not_padded": True})

    def parse(targets):
        record = tfrecord.encode({"inputs": [5] * 30, "targets": targets})
        return stories.parse_record(record, unpadded.model, unpadded.text)

    story = parse([6, 7, 4])
    assert story.title.tolist() == [6, 7, 4] and story.articles[0].ids.tolist() == [5] * 24
    with pytest.raises(LeftOut, match="longer than len_title 8"):
        parse([6] * 9)


def test_a_crawl_reports_bad_files_and_keeps_colliding_urls_apart(tmp_path, caplog):
    for number in (1, 2):
        article = {"url": f"http://example.org/read?id={number}", "maintext": f"text {number}"}
        (tmp_path / f"{number}.json").write_text(json.dumps(article))
    (tmp_path / "cut.json").write_text('{"url": ')
    (tmp_path / "empty.json").write_text('{"url": "http://example.org/e", "maintext": null}')
    with caplog.at_level(logging.WARNING):
        found = crawl.Crawl(str(tmp_path), with_titles=False)
    assert found.texts(found.find("https://example.org/read?id=2")) == ["text 2"]
    assert found.find("https://example.org/read?id=3") is None
    for message in ("cut.json", "maintext is empty", "differ only by query"):
        assert message in caplog.text


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"mode": "train_and_eval"}, "--eval_data is needed"),
        ({"train_data": "missing*"}, "--train_data: no file matches"),
        ({"end_token_id": 102, "vocab_size": 200}, r"end_token_id is 102, .* \[SEP\] at 4"),
        ({"vocab_size": 20}, "vocab_size is 20, but the vocabulary has"),
        ({"vocab": "missing.txt"}, "there is no file"),
        ({"preset": "huge"}, "--preset is 'huge'"),
        ({"mode": "eval", "eval_timeout": 0}, "is no run folder"),
    ],
)
def test_mistakes_end_before_any_work(typed, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.write_vocabulary(tmp_path)
    samples.write_lines(tmp_path / "train.jsonl", samples.raw_stories(2))
    with pytest.raises(UserError, match=message):
        plan.make({"train_data": "train.jsonl", "vocab": "vocab.txt"} | typed)
    assert not (tmp_path / "runs").exists()


def test_scores_on_words_in_any_script():
    perfect = ["новый мост", "the city won a new bridge"]
    assert set(scores.rouge(perfect, perfect).values()) == {1.0}
    assert scores.bleu(perfect, perfect) == pytest.approx(1)
    # Three of four words, one of three pairs, and a common subsequence of three.
    assert scores.rouge(["a b x d"], ["a b c d"]) == pytest.approx(
        {"rouge_1_fscore": 0.75, "rouge_2_fscore": 1 / 3, "rouge_l_fscore": 0.75}
    )
    assert scores.first_words(["One, two three four"], ["a b"]) == ["one two"]


def test_tidy():
    assert (
        tidy("city ' s well - known ( 3 . 5 % ) vote : yes") == "city's well-known (3.5%) vote: yes"
    )
