"""The peer: t5.models.MtfModel.finetune, paused between its steps.

stock peer FOLDER runs it as the original does. stock tuned FOLDER also uses bfloat16, where we do,
and more rows that are as short as the examples allow.
"""

import functools
import itertools
import os
import sys
import threading
from typing import Any

from apps.t5 import examples
from apps.t5.benchmark import work
from apps.t5.config import Config
from apps.t5.examples import Example
from shared.benchmark import contender
from shared.tf import quiet


def _with_short_rows(values: dict[str, Any], drawn: list[Example]) -> dict[str, Any]:
    inputs, targets = (max(len(example[side]) for example in drawn) for side in (0, 1))
    parts = min(values["in_len"] // inputs, values["out_len"] // targets)
    lengths = {name: values[name] // parts for name in ("in_len", "out_len")}
    return values | lengths | {"batch_size": values["batch_size"] * parts}


def main(kind: str, folder: str) -> None:
    described, updates = work.read(folder)
    drawn = [Example(inputs, targets) for update in updates for inputs, targets in update]
    values, dtype = described["settings"], "float32"
    if kind == "tuned":
        values, dtype = _with_short_rows(values, drawn), described["precision"]
    quiet.import_tensorflow()
    import tensorflow as tf

    from apps.t5 import library

    # By default a CPU holds several micro-batches at once, which takes over 23 GB for four rows.
    tf.compat.v1.while_loop = functools.partial(tf.compat.v1.while_loop, parallel_iterations=1)
    may_step, stepped = threading.Semaphore(0), threading.Semaphore(0)

    class Pause(tf.compat.v1.train.SessionRunHook):
        def before_run(self, context: Any) -> None:
            may_step.acquire()

        def after_run(self, context: Any, values: Any) -> None:
            stepped.release()

    config = Config.of(values)
    bindings = [
        "mesh_train_dataset_fn.shuffle = False",
        f"get_variable_dtype.activation_dtype = {dtype!r}",
    ]
    model = library.model(
        f"{folder}/{os.getpid()}", config, config.training.batch_size, extra_gin_bindings=bindings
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

    def run_round(steps: int) -> contender.Report:
        for _ in range(steps):
            may_step.release()
            while not stepped.acquire(timeout=1):
                assert training.is_alive()
        trained = itertools.islice(rows, steps * config.training.batch_size)
        return {"work": sum(len(e.inputs) + len(e.targets) for row in trained for e in row)}

    contender.serve(run_round)


if __name__ == "__main__":
    main(*sys.argv[1:])
