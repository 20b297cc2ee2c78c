"""Our side of the benchmark: the trainer's own job, predict's sampler, or bare matrix products."""

import functools
import itertools
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from apps.gpt2 import examples
from apps.gpt2.config import Config, Model, Sampling
from apps.gpt2.examples import Example
from shared.benchmark import contender
from shared.data import prepared
from shared.data.dataset import InFileOrder
from shared.data.feed import batched
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf import quiet
from shared.tf.options import DeviceOptions

Round = Callable[[int], contender.Report]


def forward_flops(model: Model, lengths: Iterable[int]) -> int:
    """Of the matrix products on real tokens. Attention counts only the keys that a token sees."""
    width = model.embedding_size
    dense = model.num_layers * (4 * width + 2 * model.dff) + model.vocab_size
    return sum(2 * width * n * (dense + model.num_layers * (n + 1)) for n in lengths)


def _training(config: Config, work: dict[str, Any], device: Any, records: Path) -> Round:
    from apps.gpt2.task import NextTokenTask
    from shared.tf.job import TrainingJob

    prepared.deal((Example(*example).record() for example in work["examples"]), [records])
    size, longest = config.model.vocab_size, config.model.context
    parse = functools.partial(examples.parse_record, vocab_size=size, pad_id=-1, longest=longest)
    dataset = InFileOrder(files.expand(str(records), "records"), parse, config.values(), False)
    options = RunOptions()
    task = NextTokenTask(config, options.train_steps, device.dtype)
    job = TrainingJob(task, dataset, options, device)
    job.start(None)
    lengths, done = (len(inputs) for inputs, _ in work["examples"]), 0

    def run_round(steps: int) -> contender.Report:
        nonlocal done
        tokens = sum(step.tokens for step in job.train(done, steps))
        done += steps
        trained = itertools.islice(lengths, steps * task.batch_size)
        return {"work": tokens, "flops": 3 * forward_flops(config.model, trained)}

    return run_round


def _sampling(config: Config, work: dict[str, Any], device: Any) -> Round:
    from apps.gpt2.parameters import parameters
    from apps.gpt2.sampling import Sampler
    from shared.tf import weights

    variables = weights.zeros(declared := parameters(config.model))
    weights.initialize(variables, declared, 0, {})
    # No end mark on either side, so that both write the same number of tokens.
    rules = Sampling(seq_len=work["new_tokens"], seed=0)
    sampler = Sampler(config.model, variables, device.dtype, rules, end_id=-1, frozen=True)
    prompts = (inputs[: work["prompt_tokens"]] for inputs, _ in work["examples"])
    batches = batched(prompts, config.training.batch_size)

    def run_round(steps: int) -> contender.Report:
        written = [len(new) for _ in range(steps) for new in sampler(next(batches))]
        return {"work": sum(written), "flops": forward_flops(config.model, written)}

    return run_round


def main(kind: str, path: Path) -> None:
    work = json.loads(path.read_text())
    quiet.import_tensorflow()
    from shared.tf import runtime
    from shared.tf.matmul_rate import matmul_round

    config, device = Config.of(work["settings"]), runtime.start(DeviceOptions(), work["precision"])
    if kind == "matmul":
        contender.serve(matmul_round(device.dtype))
    elif work["workload"] == "sampling":
        contender.serve(_sampling(config, work, device))
    else:
        contender.serve(_training(config, work, device, path.with_name("records")))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
