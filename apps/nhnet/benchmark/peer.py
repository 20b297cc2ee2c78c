"""The peer's side of the benchmark: tf-models-official's model, optimizer and training step."""

import json
import sys
from typing import Any

import tensorflow as tf
from official.projects.nhnet import models, optimizer, trainer

from apps.nhnet.benchmark import original
from shared import devices
from shared.benchmark import contender


def main(kind: str, work: dict[str, Any]) -> None:
    params, size = original.params(work), work["train_batch_size"]
    precision = devices.choose_precision(work["precision"], devices.cpu_has_bfloat16())
    if kind == "tuned" and precision == "bfloat16":
        # Its decoder fails under Keras's mixed_bfloat16 policy, so the graph is rewritten instead.
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})
    model = trainer.Trainer(models.create_model(work["model_type"], params), params)
    xla = kind == "tuned" and precision != "bfloat16"
    model.compile(optimizer=optimizer.create_optimizer(params), jit_compile=xla)
    # What fit() calls for each step.
    step = model.make_train_function()
    batches = iter(original.batches(work["records"], size, params))

    def run_round(steps: int) -> contender.Report:
        for _ in range(steps):
            float(step(batches)["training_loss"])
        return {"work": steps * size}

    contender.serve(run_round)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
