"""Config files, rows, masks and tokenizers."""

import collections
import json
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from apps.deberta import config_file, plan, rows, tokenizer
from apps.deberta.batching import Masking
from apps.deberta.config import Config, Training
from apps.deberta.parameters import parameters
from apps.deberta.rows import Packing, Row
from apps.deberta.tests import samples
from shared.data import prepared, word_cache
from shared.data.packing import Capacity
from shared.errors import UserError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    home = Path.cwd()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATA_PREP_WORKING_DIR", raising=False)
    Path("a.txt").write_text(samples.text())
    return home


def planned(flags=(), **keys):
    Path("config.json").write_text(json.dumps({"model_type": "deberta-v2"} | keys))
    return plan.make(plan.with_config_file(dict(flags), "config.json"))


def write_records(path, count, length=128):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    made = (Row([1, 5 + number, 2], [0, 0, 0]).record(length, 0) for number in range(count))
    prepared.deal(made, [Path(path)])


def test_the_originals_defaults_and_places(tmp_path):
    write_records("data/pretrain_tfrecords/pretrain_data.tfrecord-0-of-1", 3)
    chosen = planned(model_name="m", model_size="xsmall", hidden_size=192, learning_rate=None)
    model = chosen.config.model
    assert chosen.options.model_dir == f"{tmp_path}/results/models/m" and not chosen.is_demo
    assert (model.embedding_size, model.num_attention_heads, model.vocab_size) == (384, 6, 32008)
    assert (model.intermediate_size, model.sized_for("generator").hidden_size) == (2536, 64)
    assert (chosen.options.seed, chosen.options.train_steps) == (42, 1_000_000)
    assert (chosen.config.most_predictions, chosen.train.count, chosen.validation) == (19, 3, None)


def test_flags_override_keys_and_the_resolved_config_is_valid_input(caplog):
    keys = {"num_train_steps": 7, "save_checkpoints_steps": -1, "bf16": True, "do_eval": True}
    keys |= {"hidden_act": "gelu_bf16", "gen_weight:": 2, "share_att_key": True, "do_train": True}
    with caplog.at_level(logging.WARNING):
        first = planned({"train_steps": 9, "train_data": "a.txt"}, **keys)
    assert "'gen_weight:' is unknown" in caplog.text and "share_att_key" in caplog.text
    assert "do_train" not in caplog.text
    assert (first.options.train_steps, first.options.checkpoint_interval) == (9, 0)
    assert first.options.precision == "bfloat16" and first.validation.count
    caplog.clear()
    assert planned(**config_file.resolved(first.settings())).settings() == first.settings()
    assert "unknown" not in caplog.text


def test_a_repeated_glob_counts_twice_and_passes_limit_the_steps():
    write_records("work/a.tfrecord", 10)
    write_records("work/b.tfrecord", 4)
    chosen = planned(
        pretrain_tfrecords="a.*,b.*, b.*", data_prep_working_dir="work", repeat_dataset=3
    )
    assert chosen.train.count == 18 and chosen.steps_for(4) == 13
    assert planned(pretrain_tfrecords="work/a.*", repeat_dataset=False).steps_for(4) == 2


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"model_type": None}, "must give model_type"),
        ({"model_type": "bert"}, "model_type is 'bert'"),
        ({"model_size": "huge"}, "model_size is 'huge'"),
        ({"model_type": "roberta", "model_size": "xxlarge"}, "deberta-v2 only"),
        ({"optimizer": "sgd"}, "optimizer is 'sgd'"),
        ({"hidden_act": "elu"}, "hidden_act is 'elu'"),
        ({"distribution_strategy": "ring"}, "distribution_strategy is 'ring'"),
        ({"load_weights": True, "restore_checkpoint": "latest"}, "load_weights excludes"),
        ({"phase2": True}, "phase2 needs restore_checkpoint"),
        ({"phase2": True, "restore_checkpoint": "latest"}, "holds no checkpoint"),
        ({"amp": True, "bf16": True}, "exclude each other"),
        ({"amp": True, "distribution_strategy": "TPU"}, "excludes amp"),
        ({"hidden_size": 100}, "must divide"),
        ({"num_gpus": -1}, "at least 0"),
        ({"num_gpus": 2}, "one_device"),
        ({"train_batch_size": "8"}, "a whole number"),
        ({"model_type": "roberta", "max_seq_length": 512}, "need 513"),
        ({"ignore_ids_dict": {"[MASK]": 300}}, "mask_token_id is 300, but the tokenizer's is 4"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(UserError, match=message):
        planned({"train_data": "a.txt"}, **keys)


def test_a_record_of_another_length_is_named():
    write_records("a.tfrecord", 2, length=64)
    with pytest.raises(UserError, match="record 1: input_ids has 64 values"):
        planned(pretrain_tfrecords="a.tfrecord")


@pytest.mark.parametrize(
    "name, millions",
    [("xsmall", 21), ("base_phase1", 87), ("base_phase2", 87), ("roberta", 85), ("demo", 0)],
)
def test_the_shipped_configs(in_an_empty_folder, name, millions, caplog):
    typed = plan.with_config_file({}, f"{in_an_empty_folder}/apps/deberta/configs/{name}.json")
    chosen = plan.make(typed | {"train_data": "a.txt", "phase2": False}).config
    role = chosen.model.roles[-1]
    backbone = [
        np.prod(entry.shape)
        for weight, entry in parameters(chosen.model).items()
        if weight.startswith(role) and weight.split("/")[1] not in ("embeddings", "head")
    ]
    assert sum(backbone) // 10**6 == millions and "unknown" not in caplog.text


def test_the_schedule():
    rules = Training(learning_rate=1.0, end_lr=0.2, num_warmup_steps=10)
    assert [rules.rate(step, 110) for step in (0, 5, 10, 85, 110)] == pytest.approx(
        [0, 0.5, 1, 0.6, 0.2]
    )
    assert Training(lr_schedule="constant").rate(500_000, 10**6) == 5e-4


PARAGRAPHS = strategies.lists(strategies.none() | strategies.integers(1, 70), max_size=30)


@given(PARAGRAPHS, strategies.booleans(), strategies.booleans(), strategies.integers(0, 99))
def test_rows_keep_the_text_in_order_or_count_what_they_cut(lengths, keep, double, seed):
    numbers, tally = iter(range(5, 10**6)), collections.Counter()
    paragraphs = [length and [next(numbers) for _ in range(length)] for length in lengths]
    rules = Packing(24, double_sep=double, keep_overflow=keep, seed=seed)
    packed = list(rows.pack(paragraphs, rules, (1, 2), tally))
    kept = [token for row in packed for token in row.ids if token > 2]
    assert kept == sorted(set(kept)) and len(kept) + tally["cut"] == sum(filter(None, lengths))
    assert not (keep and tally["cut"])
    documents = np.cumsum([length is None for length in lengths])
    owner = {t: d for d, ids in zip(documents, paragraphs, strict=True) for t in ids or ()}
    for row in packed:
        assert (
            row.ids[0] == 1 and row.ids[-1] == 2 and len({owner[t] for t in row.ids if t > 2}) == 1
        )
        assert row.ids.count(2) == (2 + double if any(row.segments) else 1)
        parsed = rows.parse_record(row.record(24, 0), 24, 10**6)
        assert (parsed.ids.tolist(), parsed.segments.tolist()) == (row.ids, row.segments)


def test_a_tenth_of_rows_have_one_segment_and_few_are_short():
    packed = list(
        rows.pack([[9] * 7] * 40_000, Packing(keep_overflow=False), (1, 2), collections.Counter())
    )
    assert np.mean([not any(row.segments) for row in packed]) == pytest.approx(0.1, abs=0.025)
    assert np.mean([len(row.ids) < 128 for row in packed]) == pytest.approx(0.05, abs=0.015)


@given(
    strategies.lists(strategies.integers(0, 9), min_size=1, max_size=48), strategies.floats(0, 0.9)
)
def test_masks_are_distinct_candidates(ids, share):
    chosen = samples.config(mask_prob=share)
    row, masking = Row(np.array(ids), [0] * len(ids), (7,)), Masking(chosen)
    positions = masking.masks(row).positions.tolist()
    wanted = min(max(round(share * len(ids)), 1), chosen.most_predictions)
    assert len(set(positions)) == len(positions) == min(wanted, sum(token > 4 for token in ids))
    assert all(ids[position] > 4 for position in positions)
    assert np.sum(masking.batch([row], Capacity(1, 1, 48)).places < 48) == len(positions)


def test_masks_are_uniform_and_new_in_each_epoch():
    chosen = plan.make({"preset": "demo", "train_data": "a.txt"})
    stream, masking = (
        chosen.train.rows.shuffled(0, chosen.train.rows.start()),
        Masking(chosen.config),
    )
    [row], uses, hidden = samples.rows([42]), np.zeros(42), []
    for _ in range(2000):
        masks = masking.masks(row._replace(draw=next(stream)[0].draw))
        uses[masks.positions] += 1
        hidden += masks.is_hidden.tolist()
    np.testing.assert_allclose(uses[1:-1] / 2000, 6 / 40, atol=0.03)
    assert np.mean(hidden) == pytest.approx(0.85, abs=0.01)


def test_a_given_tokenizer_decides_the_special_ids():
    pieces = ["a", "[UNK]", "[CLS]", "[PAD]", ",", "[SEP]", "The", "[MASK]"]
    Path("vocab.txt").write_bytes("\r\n".join(pieces).encode("utf-8-sig"))
    chosen = planned({"train_data": "a.txt"}, vocab_file="vocab.txt").config
    assert (chosen.model.pad_token_id, chosen.objective.mask_token_id) == (3, 7)
    assert chosen.objective.ignored == [1, 2, 3, 5, 7] and Config.of(chosen.values()) == chosen
    assert tokenizer.load("vocab.txt").encode(["The a,"]) == [[6, 0, 4]]


@given(strategies.text(min_size=1).map(lambda text: f"a{text}[SEP] [MASK]z"))
def test_any_text_survives_a_learned_tokenizer_as_text(text):
    [ids] = samples.learned().encode([text])
    assert min(ids) > 4 and samples.learned().decode(ids) == text


LOWER_CASED = samples.learned().lower_cased()
AWKWARD = strategies.lists(
    strategies.sampled_from(
        [*" \t\n\0\u00a0\u0301\u200b▁.,'sΣ漢", " ", " ", "the", "Fox", "[MASK]"]
    )
).map("".join)


@given(strategies.lists(AWKWARD | strategies.text()), strategies.booleans())
def test_cached_words_give_the_ids_of_whole_texts(texts, lowers):
    words = LOWER_CASED if lowers else samples.learned()
    assert isinstance(words.encode, word_cache.WordCache)
    assert words.encode(texts) == word_cache.encode_whole(words._backend, texts)
