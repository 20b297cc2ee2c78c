"""Our side of the benchmark: the trainer's own job, or bare matrix products."""

import functools
import json
import sys
from typing import Any

from apps.nhnet import stories
from apps.nhnet.config import Config, Model
from apps.nhnet.stories import Story
from shared.benchmark import contender
from shared.data.dataset import InFileOrder
from shared.data.feed import batched
from shared.run.options import RunOptions
from shared.storage import files
from shared.tf import quiet
from shared.tf.options import DeviceOptions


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


def main(kind: str, work: dict[str, Any]) -> None:
    quiet.import_tensorflow()
    from apps.nhnet.task import HeadlineTask
    from shared.tf import runtime
    from shared.tf.job import TrainingJob
    from shared.tf.matmul_rate import matmul_round

    device = runtime.start(DeviceOptions(), work["precision"])
    if kind == "matmul":
        contender.serve(matmul_round(device.dtype))
        return
    config = Config.of(work)
    parse = functools.partial(stories.parse_record, model=config.model, text=config.text)
    dataset = InFileOrder(files.expand(work["records"], "records"), parse, config.values(), False)
    size = config.training.train_batch_size
    flops = [sum(useful_flops(config.model, s) for s in batch) for batch in batched(dataset, size)]
    job = TrainingJob(HeadlineTask(config), dataset, RunOptions(), device)
    job.start(None)
    done = 0

    def run_round(steps: int) -> contender.Report:
        nonlocal done
        job.train(done, steps)
        done += steps
        return {"work": steps * size, "flops": sum(flops[done - steps : done])}

    contender.serve(run_round)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
