"""Each fast path against plain transformers, ROUGE against rouge-score, and reading data."""

import copy
import csv
import functools
import io
import json
import statistics

import datasets
import pytest
import sentencepiece
import torch
import transformers
from hypothesis import given, strategies
from rouge_score import rouge_scorer

from apps.summarizer import (
    batching,
    generation,
    greedy,
    kernels,
    original,
    rouge,
    saving,
    seq2seq,
    zero,
)
from apps.summarizer import model as models
from apps.summarizer.device import Device
from apps.summarizer.sources import Source
from apps.summarizer.tests import samples
from apps.summarizer.tokenizer import Tokenizer
from shared.data.rows import RowCheck
from shared.errors import UserError


def rows_of(lengths):
    def ids(count):
        return torch.randint(3, 50, (count,)).tolist()

    return [{"input_ids": ids(n), "labels": ids(1 + n % 5)} for n in lengths]


@pytest.mark.parametrize("family", samples.FAMILIES)
def test_parts_and_kernels_give_the_plain_gradient_and_summaries(family):
    torch.manual_seed(0)
    plain = transformers.AutoModelForSeq2SeqLM.from_config(samples.config(family, 50)).train()
    plain.generation_config.max_new_tokens = 5
    fast, rows = copy.deepcopy(plain), rows_of([30, 22, 17, 9, 8, 4, 3])
    models.use_cpu_attention(fast)
    whole = batching.Layout(plain.config.pad_token_id, 30).pad(rows)
    expected = plain(**whole).loss
    expected.backward()

    layout = batching.Layout(plain.config.pad_token_id, 30, part_tokens=40)
    bucketed = batching.Layout(layout.pad_id, 30, buckets=batching.Buckets(9, 30, 5))
    for chosen in (layout, bucketed):
        fast.zero_grad()
        # More ranks and micro-batches than the rows can fill.
        shares = [m for r in range(3) for m in batching.micro_batches(rows, chosen, 3, r, 3)]
        for share in shares:
            for part in share.parts:
                with kernels.CheapDropout():
                    loss = models.summed_loss(fast, **part, **models.decoder_inputs(fast, part))
                (loss / share.labels).backward()
        for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-5, rtol=1e-3)

    device = Device.choose("float32")
    with device.inference(fast):
        written, loss = generation.summarize(fast, rows, layout, device, with_loss=True)
    assert loss / batching.label_count(rows) == pytest.approx(expected.item(), rel=1e-5)
    inputs = {name: whole[name] for name in ("input_ids", "attention_mask")}
    assert written == plain.eval().generate(**inputs).tolist()


@pytest.mark.parametrize("family", samples.FAMILIES)
def test_bfloat16_inference_stays_near_and_leaves_the_weights(family):
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(samples.config(family, 50)).eval()
    inputs = batching.Layout(0, 30).pad(rows_of([30, 9, 3]))
    expected = model(**inputs).logits
    models.use_cpu_attention(model)
    with Device.choose("bfloat16").inference(model):
        found = model(**inputs).logits
    assert 0 < (found - expected).norm() / expected.norm() < 0.03
    torch.testing.assert_close(model(**inputs).logits, expected)


@pytest.mark.parametrize("family", samples.FAMILIES)
def test_the_greedy_search_writes_what_generate_does(family):
    model, inputs, expected = samples.uneven_summaries(family)
    assert greedy.fits(model)
    with torch.no_grad():
        memory = model.get_encoder()(**inputs)[0]
        assert greedy.search(model, memory, inputs["attention_mask"]).tolist() == expected


@pytest.mark.parametrize(
    "setting", [{"num_beams": 2}, {"no_repeat_ngram_size": 2}, {"eos_token_id": [1, 2]}]
)
def test_other_searches_are_left_to_generate(setting):
    model, _, _ = samples.uneven_summaries("t5")
    model.generation_config.update(**setting)
    assert not greedy.fits(model)


@pytest.mark.parametrize("family", samples.FAMILIES)
def test_a_copy_saves_what_the_model_would_have(family, tmp_path):
    model = models.load(samples.save_model(tmp_path / "start", family))
    model.save_pretrained(tmp_path / "own")
    copied = saving.copy_on_host(model)
    for weight in model.parameters():
        weight.data.zero_()
    copied.save_pretrained(tmp_path / "copied")
    own, theirs = (
        {f.name: f.read_bytes() for f in (tmp_path / n).iterdir()} for n in ("own", "copied")
    )
    assert own == theirs


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cheap_dropout_keeps_the_share_and_the_scale(dtype):
    ones = torch.ones(333, 301, dtype=dtype)
    torch.manual_seed(0)
    with kernels.CheapDropout():
        first, second = (torch.nn.Dropout(0.25)(ones) for _ in range(2))
    assert first.unique().tolist() == torch.dropout(ones, 0.25, True).unique().tolist()
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(first, kernels.dropout(ones, 0.25)) and not torch.equal(first, second)


@given(strategies.lists(strategies.integers(1, 90), min_size=1), strategies.integers(1, 4))
def test_every_row_is_in_exactly_one_part(lengths, ranks):
    rows, layout, found = rows_of(lengths), batching.Layout(0, 90, part_tokens=200), []
    for rank in range(ranks):
        for share in batching.micro_batches(rows, layout, 2, rank, ranks):
            for part in share.parts:
                real = part["input_ids"][part["labels"][:, 0] >= 0]
                found += [ids[ids > 0].tolist() for ids in real]
    assert sorted(found) == sorted(row["input_ids"] for row in rows)


def test_rouge_is_the_mean_of_rouge_score():
    outputs = ["It rained.\nDr. Lee ran home.", "cats sleeping in a café", ""]
    references = ["Dr. Lee runs home.\nIt rains.", "The cat sleeps in the β café.", "Nothing."]
    scorer = rouge_scorer.RougeScorer(rouge.KINDS, use_stemmer=True)
    rows = [scorer.score(*pair) for pair in zip(references, outputs, strict=True)]
    expected = {k: round(100 * statistics.fmean(r[k].fmeasure for r in rows), 4) for k in rows[0]}
    joined = ([text.replace("\n", " ") for text in texts] for texts in (outputs, references))
    assert rouge.score(*joined) == expected


@pytest.mark.parametrize("texts", [("кошка спит", "Кошка ест"), ("猫睡", "猫吃")])
def test_other_scripts_are_scored(texts):
    assert rouge.score([texts[0]], [texts[1]])["rouge1"] == 50


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "saved"])
def test_formats_give_the_same_rows_and_name_their_columns(name, tmp_path):
    rows, path = (
        [
            {"doc": 'One, "two"\nthree é', "sum": "NA"},
            {"doc": "007", "sum": "0"},
            {"doc": "a", "sum": ""},
        ],
        tmp_path / name,
    )
    if name == "a.jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name == "a.csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    elif name == "a.parquet":
        datasets.Dataset.from_list(rows).to_parquet(path)
    else:
        datasets.DatasetDict(train=datasets.Dataset.from_list(rows)).save_to_disk(path)
    source = Source.of(str(path), "train_data", "train")
    # As in the original, a saved Dataset keeps its row with an empty cell.
    kept = rows if name == "saved" else rows[:2]
    assert list(source.rows(["doc", "sum"], RowCheck(False))) == [list(r.values()) for r in kept]
    with pytest.raises(UserError, match=r'no column "article" \(found: doc, sum\)'):
        list(source.rows(["article"], RowCheck(False)))


def test_the_originals_flags():
    typed = {"model_checkpoint": "org/model/", "gcs_output": "/gcs/bucket/out/", "fp16": True}
    values = original.translate(typed)
    assert values["model_dir"] == "gs://bucket/out/model_checkpoints"
    assert values["final_dir"].endswith("/model_final")
    assert (values["precision"], values["keep_checkpoints"]) == ("float16", 0)
    with pytest.raises(UserError, match="exclude each other"):
        original.translate(typed | {"bf16": True})


@pytest.mark.parametrize(
    "content",
    [
        'doc;sum\r\n"a, b; c";d\r\n;\r\n',
        '\ufeffMy notes\n\n Doc ,SUM\n\n"a, b; c",d',
        'sum, doc\nd, "a, b; c"\n',
        'sep=;\ndoc;sum\n"a, b; c";d\n',
        "extra\tdoc\tsum\n1\ta, b; c\td\n",
    ],
)
def test_a_table_as_people_save_it(content, tmp_path):
    (tmp_path / "A.CSV").write_bytes(content.encode())
    source = Source.of(str(tmp_path), "train_data", "train")
    assert list(source.rows(["doc", "sum"], RowCheck(False))) == [["a, b; c", "d"]]


@pytest.mark.parametrize(
    "content, message",
    [
        ("doc,sum\na,b\nc,d,e\n", "line 3: 2 cells were expected, as in the header, not 3"),
        ('doc,sum\na,"b\n', "line 2: not valid CSV"),
        ("doc,sum,Sum\na,b,c\n", 'more than one column "sum"'),
    ],
)
def test_a_broken_table_names_the_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    source = Source.of(str(tmp_path), "train_data", "train")
    with pytest.raises(UserError, match=message):
        list(source.rows(["doc", "sum"], RowCheck(False)))


def test_empty_cells_are_counted_and_spaces_around_a_cell_go(tmp_path):
    (tmp_path / "a.csv").write_text('doc,sum\na,\n" b ",c \n ,d\n')
    source, check = Source.of(str(tmp_path), "train_data", "train"), RowCheck(False)
    assert list(source.rows(["doc", "sum"], check)) == [["b", "c"]]
    assert check.left_out == {'"sum" is empty': 1, '"doc" is empty': 1}


def test_a_deepspeed_config_gets_the_flags_hyperparameters(tmp_path):
    theirs = {"zero_optimization": {"stage": 3}, "scheduler": {"type": "WarmupLR"}, "amp": {"a": 1}}
    (tmp_path / "zero.json").write_text(json.dumps(theirs))
    read = zero.read(str(tmp_path / "zero.json"))
    assert not {"scheduler", "amp"} & read.keys() and read["gradient_clipping"] == "auto"
    assert read["zero_optimization"]["stage3_gather_16bit_weights_on_model_save"]


@pytest.mark.parametrize(
    "choice, kind, passes, expected",
    [
        ("auto", "cuda", 100_000, True),
        ("auto", "cuda", 100, False),
        ("auto", "cpu", 100_000, False),
        ("never", "cuda", 100_000, False),
        ("always", "cpu", 1, True),
    ],
)
def test_only_a_long_gpu_job_compiles_by_default(choice, kind, passes, expected):
    device = Device(torch.device(kind), torch.bfloat16)
    assert seq2seq.should_compile(choice, device, passes) == expected


@functools.cache
def tokenizer_of(family):
    texts = [text for row in samples.rows(50) for text in row.values()]
    learned = Tokenizer.learn(texts)
    if family == "learned":
        return learned
    if family == "bart":
        model = json.loads(learned.backend.backend_tokenizer.to_str())["model"]
        ids = model["vocab"] | {mark: 2000 + n for n, mark in enumerate(["<s>", "<unk>", "<mask>"])}
        return Tokenizer(transformers.BartTokenizer(ids, list(map(tuple, model["merges"]))))
    written = io.BytesIO()
    marks = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=written, vocab_size=150, minloglevel=2, **marks
    )
    described = b'{"tokenizer_class": "T5Tokenizer"}'
    return Tokenizer.from_files(
        {"spiece.model": written.getvalue(), "tokenizer_config.json": described}
    )


AWKWARD = strategies.lists(
    strategies.sampled_from(
        [*" \t\n\0\u00a0\u0301\u200b▁´.漢", " ", " ", "the", "to", "</s>", "<mask>"]
    )
).map("".join)


@pytest.mark.parametrize("family", ["learned", "t5", "bart"])
@given(strategies.lists(AWKWARD | strategies.text(), min_size=1), strategies.integers(4, 30))
def test_cached_words_give_transformers_ids(family, texts, limit):
    tokenizer = tokenizer_of(family)
    assert tokenizer._words
    cut = sum(len(ids) > limit for ids in tokenizer.backend(texts)["input_ids"])
    expected = tokenizer.backend(texts, truncation=True, max_length=limit)["input_ids"]
    assert tokenizer.encode(texts, limit) == (expected, cut)
