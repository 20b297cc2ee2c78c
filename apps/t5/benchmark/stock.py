"""The peer: t5.models.MtfModel.finetune, paused between its steps. stock DTYPE FOLDER"""

import itertools
import os
import sys
import threading
from typing import Any

from apps.t5.benchmark import work
from apps.t5.config import Config
from shared.benchmark import contender
from shared.tf import quiet


def main(dtype: str, folder: str) -> None:
    described, updates = work.read(folder)
    quiet.import_tensorflow()
    import tensorflow as tf

    from apps.t5 import library

    may_step, stepped = threading.Semaphore(0), threading.Semaphore(0)

    class Pause(tf.compat.v1.train.SessionRunHook):
        def before_run(self, context: Any) -> None:
            may_step.acquire()

        def after_run(self, context: Any, values: Any) -> None:
            stepped.release()

    config = Config.of(described["settings"])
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

    def run_round(steps: int) -> contender.Report:
        for _ in range(steps):
            may_step.release()
            while not stepped.acquire(timeout=1):
                assert training.is_alive()
        return {"work": sum(map(work.tokens, itertools.islice(updates, steps)))}

    contender.serve(run_round)


if __name__ == "__main__":
    main(*sys.argv[1:])
