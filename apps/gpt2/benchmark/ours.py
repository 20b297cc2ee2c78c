"""Our side of the benchmark: the commands' own code, or bare matrix products."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from apps.gpt2 import data, examples, vocabulary
from apps.gpt2.config import Config, Model, Sampling
from apps.gpt2.examples import Example
from shared.benchmark import contender, our_side
from shared.benchmark.contender import Report, Round, Work
from shared.data import prepared
from shared.data.dataset import InFileOrder
from shared.data.feed import batched
from shared.data.sources import Source
from shared.run.options import CheckpointOptions, RunOptions
from shared.storage import files


def forward_flops(model: Model, tokens: int) -> int:
    """Of the matrix products on one example. Attention counts only the keys that a token sees."""
    width = model.embedding_size
    dense = model.num_layers * (4 * width + 2 * model.dff) + model.vocab_size
    return 2 * width * tokens * (dense + model.num_layers * (tokens + 1))


def _trained(work: Work) -> Any:
    from apps.gpt2.trained import Trained

    return Trained.load(CheckpointOptions(str(work.folder)), "", "")


def _train(work: Work, config: Config, device: Any) -> Round:
    from apps.gpt2.task import NextTokenTask
    from shared.tf.job import TrainingJob

    records = work.folder / "records"
    prepared.deal((Example(*example).record() for example in work["examples"]), [records])
    size, longest = config.model.vocab_size, config.model.context
    parse = functools.partial(examples.parse_record, vocab_size=size, pad_id=-1, longest=longest)
    dataset = InFileOrder(files.expand(str(records), "records"), parse, config.values(), False)
    options = RunOptions()
    task = NextTokenTask(config, options.train_steps, device.dtype, lambda: _trained(work).arrays)
    job = TrainingJob(task, dataset, options, device)
    flops = (3 * forward_flops(config.model, len(inputs)) for inputs, _ in work["examples"])
    return our_side.training(work, job, flops)


def _evaluate(work: Work, config: Config, device: Any) -> Round:
    from apps.gpt2.evaluation import Evaluator
    from shared.tf import weights

    trained = _trained(work)
    variables = weights.taken_from(trained.arrays)
    evaluate = Evaluator(config, trained.vocabulary, variables, device.dtype)
    take = work.turns(Example(*map(np.array, example)) for example in work["examples"])

    def run_round(steps: int) -> Report:
        own = take(steps)
        return {"work": sum(len(e.inputs) for e in own), "outcome": evaluate(own, "").loss}

    return run_round


def _predict(work: Work, config: Config, device: Any) -> Round:
    from apps.gpt2.sampling import Sampler
    from shared.tf import weights

    # No end mark on either side, so that both write the same number of tokens.
    rules = Sampling(seq_len=work["new_tokens"], seed=0)
    variables = weights.taken_from(_trained(work).arrays, device.dtype)
    sampler = Sampler(config.model, variables, device.dtype, rules, end_id=-1, frozen=True)
    take = work.turns(inputs[: work["prompt_tokens"]] for inputs, _ in work["examples"])

    def run_round(steps: int) -> Report:
        batches = batched(take(steps), config.training.batch_size)
        return {"work": sum(len(new) for batch in batches for new in sampler(batch))}

    return run_round


def _preprocess(work: Work, config: Config) -> Round:
    def write(folder: Path) -> int:
        source = Source.of(",".join(work["input"]), "train_data", data.SPLIT)
        words = vocabulary.load(str(work.folder))
        return sum(data.write_records(source, words, config.text, False, folder).values())

    return contender.preprocessing(work, write)


if __name__ == "__main__":
    our_side.serve(
        Config.of, train=_train, evaluate=_evaluate, predict=_predict, preprocess=_preprocess
    )
