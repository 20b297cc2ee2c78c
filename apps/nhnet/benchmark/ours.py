"""Our side of the benchmark: the commands' own code, or bare matrix products."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from apps.nhnet import batching, crawl, stories
from apps.nhnet.config import Config, Model
from apps.nhnet.stories import Story
from apps.nhnet.vocabulary import Tokenizer, Vocabulary
from shared.benchmark import contender, our_side
from shared.benchmark.contender import Report, Round, Work
from shared.data.dataset import InFileOrder
from shared.run.options import RunOptions
from shared.storage import files

_SHARDS = 20


def useful_flops(model: Model, story: Story) -> int:
    """Of the matrix products on real tokens, forward and backward."""
    width, title = model.hidden_size, len(story.title) - 1
    lengths = [len(article.ids) for article in story.articles]
    tokens = sum(lengths)
    encoder = tokens * (4 * width + 2 * model.intermediate_size) + 2 * sum(n * n for n in lengths)
    decoder = title * (6 * width + 2 * model.decoder_intermediate_size + 2 * (title + tokens))
    decoder += 2 * tokens * width
    blocks = model.num_hidden_layers * encoder + model.num_decoder_layers * decoder
    return 6 * width * (blocks + title * model.vocab_size)


def _stories(work: Work, config: Config) -> InFileOrder[Story]:
    parse = functools.partial(stories.parse_record, model=config.model, text=config.text)
    shards = files.expand(str(work.folder / "stories"), "records")
    return InFileOrder(shards, parse, config.values(), False)


def _arrays(work: Work, config: Config) -> Any:
    from apps.nhnet import pretrained

    return pretrained.open_source(str(work.folder / "start")).weights_for(config.model)


def _train(work: Work, config: Config, device: Any) -> Round:
    from apps.nhnet.task import HeadlineTask
    from shared.tf.job import TrainingJob

    dataset, task = _stories(work, config), HeadlineTask(config, lambda: _arrays(work, config))
    job = TrainingJob(task, dataset, RunOptions(), device)
    flops = (useful_flops(config.model, story) for story in dataset)
    return our_side.training(work, job, flops, counts_tokens=False)


def _evaluate(work: Work, config: Config, device: Any) -> Round:
    from apps.nhnet.evaluation import Evaluator
    from shared.tf import weights

    words, variables = Vocabulary.load(str(work.folder)), weights.taken_from(_arrays(work, config))
    evaluate = Evaluator(config, words, variables, device.dtype)
    take = work.turns(_stories(work, config))

    def run_round(steps: int) -> Report:
        scores = evaluate(take(steps), "")
        return {"work": scores.examples, "outcome": scores.loss}

    return run_round


def _predict(work: Work, config: Config, device: Any) -> Round:
    from apps.nhnet.trained import Trained
    from shared.tf import weights
    from shared.tf.step import compile_for_batches

    text = config.text
    tokenizer = Tokenizer(Vocabulary.load(str(work.folder)), text.do_lower_case, text.tokenization)
    trained = Trained(config, tokenizer, weights.taken_from(_arrays(work, config)))
    write = compile_for_batches(lambda articles: trained.write(articles, device.dtype))
    encoder, take = stories.Encoder(tokenizer, text), work.turns(work["articles"])

    def step() -> np.ndarray:
        passages = [list(encoder.articles(texts).values()) for texts in take(1)]
        batch = batching.articles(passages, len(text.passage_list), config.model.pad_token_id)
        return write(batch)[1].numpy()

    def run_round(steps: int) -> Report:
        scores = [step() for _ in range(steps)]
        return {"work": sum(map(len, scores)), "outcome": float(np.mean(scores))}

    return run_round


def _preprocess(work: Work, config: Config) -> Round:
    text = dataclasses.replace(config.text, tokenization="original")
    [listing] = files.expand(str(work.folder / "train.json"), "data_folder")

    def write(folder: Path) -> int:
        words = Vocabulary.load(str(work.folder))
        encoder = stories.Encoder.of(words, text)
        articles = crawl.Crawl(str(work.folder / "crawl"), with_titles=False)
        shards = [folder / str(number) for number in range(_SHARDS)]
        crawl.write_split(articles, listing, encoder, text, shards, False)
        return sum(shard.stat().st_size for shard in shards)

    return contender.preprocessing(work, write)


if __name__ == "__main__":
    our_side.serve(
        Config.of, train=_train, evaluate=_evaluate, predict=_predict, preprocess=_preprocess
    )
