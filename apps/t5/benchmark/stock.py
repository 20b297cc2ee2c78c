"""The peer: t5.models.MtfModel.finetune, paused between its steps, or the library's input pipeline.

Tuned also uses bfloat16, where we do, and more rows that are as short as the examples allow. It
tokenizes lines in batches.
"""

import functools
import itertools
import shutil
import threading
from pathlib import Path
from typing import Any

from apps.t5 import examples, vocabulary
from apps.t5.config import Config
from apps.t5.examples import Example
from shared.benchmark import contender
from shared.benchmark.contender import Report, Round, Work
from shared.tf import quiet

_LINES_AT_ONCE = 256


def _with_short_rows(values: dict[str, Any], drawn: list[Example]) -> dict[str, Any]:
    inputs, targets = (max(len(example[side]) for example in drawn) for side in (0, 1))
    parts = min(values["in_len"] // inputs, values["out_len"] // targets)
    lengths = {name: values[name] // parts for name in ("in_len", "out_len")}
    return values | lengths | {"batch_size": values["batch_size"] * parts}


def _train(work: Work) -> Round:
    drawn = [Example(inputs, targets) for row in work["rows"] for inputs, targets in row]
    values, dtype, folder = work["settings"], "float32", str(work.folder)
    if work.is_tuned:
        values, dtype = _with_short_rows(values, drawn), work["precision"]
    import tensorflow as tf

    from apps.t5 import library

    # By default a CPU holds several micro-batches at once, which takes over 23 GB for four rows.
    tf.compat.v1.while_loop = functools.partial(tf.compat.v1.while_loop, parallel_iterations=1)
    may_step, stepped = threading.Semaphore(0), threading.Semaphore(0)
    losses: list[float] = []

    class Pause(tf.compat.v1.train.SessionRunHook):
        def before_run(self, context: Any) -> Any:
            may_step.acquire()
            return tf.compat.v1.train.SessionRunArgs(context.original_args.fetches)

        def after_run(self, context: Any, values: Any) -> None:
            losses.append(float(values.results[1]))
            stepped.release()

    config = Config.of(values)
    bindings = [
        "mesh_train_dataset_fn.shuffle = False",
        f"get_variable_dtype.activation_dtype = {dtype!r}",
    ]
    model = library.model(
        f"{folder}/{work.contender}",
        config,
        config.training.batch_size,
        extra_gin_bindings=bindings,
    )
    make_estimator = model.estimator

    def paused_estimator(*arguments: Any) -> Any:
        estimator = make_estimator(*arguments)
        train = estimator.train
        estimator.train = lambda hooks, **others: train(hooks=[*hooks, Pause()], **others)
        return estimator

    model.estimator = paused_estimator
    task = library.register_task(
        "benchmark", [f"{folder}/records"], library.library_vocabulary(folder)
    )
    training = threading.Thread(target=model.finetune, args=(task, 10**6, folder), daemon=True)
    training.start()
    rows = examples.packed(drawn, config.text, lambda example: example)

    size = config.training.batch_size

    def run_round(steps: int) -> Report:
        tokens, total = 0, 0.0
        for _ in range(steps):
            may_step.release()
            while not stepped.acquire(timeout=1):
                assert training.is_alive()
            update = [example for row in itertools.islice(rows, size) for example in row]
            tokens += sum(len(e.inputs) + len(e.targets) for e in update)
            # It divides by the slots for labels, full or not. Its loss includes the z-loss.
            total += losses[-1] * size * config.text.out_len / sum(len(e.targets) for e in update)
        return {"work": tokens, "outcome": total / steps}

    return run_round


def _preprocess(work: Work) -> Round:
    """The original tokenizes as it reads, so this side writes no records."""
    import tensorflow as tf

    from apps.t5 import library

    def write(folder: Path) -> int:
        # The library keeps a vocabulary by its path, and a command would have to load it.
        shutil.copy(work.folder / vocabulary.FILE, folder)
        words = library.library_vocabulary(folder)

        def count(lines: tf.Tensor) -> tf.Tensor:
            cells = tf.io.decode_csv(lines, ["", ""], field_delim="\t", use_quote_delim=False)
            return sum(tf.size(words.encode_tf(cell)) for cell in cells)

        lines = tf.data.TextLineDataset(work["input"])
        lines = lines.batch(_LINES_AT_ONCE) if work.is_tuned else lines
        return int(lines.map(count, num_parallel_calls=tf.data.AUTOTUNE).reduce(0, tf.add))

    return contender.preprocessing(work, write)


if __name__ == "__main__":
    given = Work.read()
    quiet.import_tensorflow()
    contender.serve(_train(given) if given["workload"] == "train" else _preprocess(given))
