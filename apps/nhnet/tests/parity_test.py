"""Against tf-models-official: its records, its weights, and what it computes from them."""

import dataclasses
import functools
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from apps.nhnet import beam_search, pretrained, stories
from apps.nhnet.config import Config
from apps.nhnet.model import Network
from apps.nhnet.task import HeadlineTask
from apps.nhnet.tests import samples
from apps.nhnet.vocabulary import Tokenizer, Vocabulary
from shared.data import prepared
from shared.data.dataset import InFileOrder
from shared.errors import UserError
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf.job import TrainingJob
from shared.tf.runtime import Runtime
from shared.tf.weights import Weights
from tests.harness import Process

pytest_plugins = ["tests.gcs.fixtures"]

SETTINGS = samples.SIZES | {
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "learning_rate_warmup_steps": 2,
    # With a smaller one, Adam turns the rounding noise of a zero gradient into whole steps.
    "adam_epsilon": 1e-4,
    "train_batch_size": 10,
}


def command(name, *flags):
    return Process([files.embedded(f"apps/nhnet/{name}"), *map(str, flags)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peer")
    samples.write_crawl(folder)
    words = Vocabulary.load(str(samples.write_vocabulary(folder)))
    encoder = stories.Encoder(Tokenizer(words, True, "standard"), Config.of(SETTINGS).text)
    records = (
        encoder.record(
            encoder.title(story["title"]),
            # Some have two segments.
            [
                encoder.article(*["the vote", text][n % 2 :])
                for n, text in enumerate(story["articles"])
            ],
        )
        for story in samples.raw_stories(10)
    )
    prepared.deal(records, [folder / "ours"])
    command("tests/peer_reference", folder, json.dumps(SETTINGS)).succeeds()
    return folder


@pytest.fixture(scope="module", params=["nhnet", "bert2bert"])
def case(request, folder):
    return Case(folder, request.param)


class Case:
    def __init__(self, folder, kind):
        self.folder, self.kind = folder, kind
        self.config = config = Config.of(SETTINGS | {"model_type": kind})
        self.expected = np.load(folder / f"{kind}.npz")
        self.task = HeadlineTask(config, lambda: self.weights("start"))
        parse = functools.partial(stories.parse_record, model=config.model, text=config.text)
        self.dataset = InFileOrder(files.expand(str(folder / "ours"), "data"), parse, kind, False)
        self.stories = list(self.dataset)
        self.batch = tf.nest.map_structure(tf.constant, self.task.batch(self.stories, None))
        self.network = Network(config, Weights.of(self.weights("start"), tf.float32))

    def weights(self, name):
        source = pretrained.open_source(str(self.folder / f"{self.kind}-{name}"))
        source.check_fits(self.config.model)
        return source.weights_for(self.config.model)

    def job(self):
        device = Runtime(tf.distribute.get_strategy(), tf.float32, xla=False)
        job = TrainingJob(self.task, self.dataset, RunOptions(), device)
        job.start(None)
        return job


def assert_close(ours, theirs, atol):
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_allclose(value.numpy(), theirs[name], atol=atol, rtol=1e-4, err_msg=name)


def test_logits(case):
    counts = {len(story.articles) for story in case.stories}
    assert counts == ({1, 2, 3, 4, 5} if case.kind == "nhnet" else {1})
    logits, _ = case.network.headline_logits(*case.batch)
    expected = case.expected["logits"][case.expected["labels"] != 0]
    np.testing.assert_allclose(logits[: len(expected)], expected, atol=2e-5)


def test_loss_gradients_and_four_updates(case):
    job = case.job()
    loss, gradients = job.step.gradients(job.rounds(job.prepare(case.stories), 1))
    assert float(loss) == pytest.approx(case.expected["loss"], rel=1e-5)
    assert_close(gradients, case.weights("gradients"), atol=2e-6)
    job.train(0, 4)
    assert_close(job.variables, case.weights("trained"), atol=5e-5)
    assert np.abs(case.weights("trained")["words"] - case.weights("start")["words"]).max() > 1e-2


@pytest.mark.parametrize("size", [1, 4])
def test_best_beam(case, size):
    _, memory = case.network.headline_logits(*case.batch)
    beams = dataclasses.replace(case.config.beams, beam_size=size)
    ids, scores = beam_search.search(case.network, memory, beams, case.config.text.len_title)
    np.testing.assert_allclose(scores, case.expected[f"scores{size}"], atol=1e-4)
    for ours, theirs in zip(
        ids.numpy().tolist(), case.expected[f"beams{size}"].tolist(), strict=True
    ):
        assert ours == theirs + [0] * (len(ours) - len(theirs))


def test_the_beams_compared_end_at_several_lengths_or_never(folder):
    ends = [
        beam.index(4) if 4 in beam else None
        for kind in ("nhnet", "bert2bert")
        for size in (1, 4)
        for beam in np.load(folder / f"{kind}.npz")[f"beams{size}"].tolist()
    ]
    assert None in ends and len(set(ends)) >= 4


@pytest.mark.parametrize("root", ["model", "encoder"])
def test_a_tf2_bert_fills_the_encoder_and_copies_its_blocks(case, root):
    given, whole = case.weights(f"bert-{root}"), case.weights("start")
    assert not [n for n in given if "cross" in n or "voting" in n or n.startswith("decoder/no")]
    assert "decoder/1/feed_forward/norm/beta" in given and "decoder/positions" not in given
    for name, value in given.items():
        assert (value == whole[name.replace("decoder", "encoder")]).all()
    deeper = dataclasses.replace(case.config.model, num_decoder_layers=3)
    with pytest.raises(UserError, match="num_decoder_layers is 3, .* needs 2"):
        pretrained.open_source(f"{case.folder}/{case.kind}-bert-{root}").check_fits(deeper)


def test_the_originals_checkpoint_loads_from_a_bucket_folder(case, bucket):
    for path in case.folder.glob("nhnet-trained.*"):
        files.put(path, f"{bucket}/ckpt-10{''.join(path.suffixes)}")
    files.write_bytes(f"{bucket}/ckpt-9.index", b"older")
    assert pretrained.open_source(bucket).read()["voting/key/kernel"].shape == (16, 16)


def test_standard_tokenization(folder):
    tokenizer = Tokenizer(Vocabulary.load(str(folder / "vocab.txt")), True, "standard")
    expected = json.loads((folder / "standard_ids.json").read_text())
    assert [tokenizer(text) for text in samples.AWKWARD] == expected


@pytest.mark.parametrize("titles", [False, True])
def test_the_crawl_layout_gives_the_originals_records(folder, titles):
    shutil.rmtree(folder / "processed", ignore_errors=True)
    output = command(
        *("preprocess", f"--data_folder={folder}", f"--crawled_articles={folder}/crawl"),
        *(f"--vocab={folder}/vocab.txt", "--len_title=8", "--len_passage=24"),
        *("--num_tfrecords_shards=2", f"--include_article_title_in_passage={titles}"),
    ).succeeds()
    assert output.count("wrote 11 stories. 12 of 50 URLs were not crawled") == 3

    def examples(path):
        return [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(str(path))]

    for shard in range(2):
        ours = examples(folder / f"processed/train.tfrecord-0000{shard}-of-00002")
        assert ours == examples(folder / f"peer-{titles}-{shard}") and ours


def test_the_originals_command_line_trains_on_its_records_and_weights(folder, tmp_path):
    output = command(
        *("trainer", "--mode=train_and_eval", f"--model_dir={tmp_path}/run", "--train_steps=3"),
        *(
            f"--train_file_pattern={folder}/peer-True-*",
            f"--eval_file_pattern={folder}/peer-True-0",
        ),
        *(f"--init_checkpoint={folder}/bert2bert-trained", "--model_type=nhnet", "--eval_steps=1"),
        *("--len_title=8", "--len_passage=24", "--num_encoder_layers=2", "--steps_per_loop=2"),
        *("--num_nhnet_articles=4", "--distribution_strategy=mirrored", "--enable_mlir_bridge"),
        "--params_override=init_from_bert2bert=true,num_hidden_layers=7,learning_rate=1e-3",
    ).succeeds()
    assert "These start fresh: voting." in output
    assert "evaluated on 4 examples (cut short by --eval_steps)" in output
    saved = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    names = ("tokenization", "passage_list", "num_hidden_layers", "learning_rate")
    assert [saved[name] for name in names] == ["original", "bcde", 2, 1e-3]
