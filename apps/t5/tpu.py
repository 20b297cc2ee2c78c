"""Hands a plan to t5.models.MtfModel, which trains on a TPU and keeps its own checkpoints."""

import posixpath
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from apps.t5 import (
    config,
    definition,
    evaluation,
    library,
    mesh,
    mesh_folder,
    pretrained,
    vocabulary,
)
from apps.t5.inference import Reader
from apps.t5.plan import Plan
from shared import settings
from shared.errors import UserError
from shared.log import log
from shared.run import description, results
from shared.run.folder import RunFolder
from shared.storage import cache, files

_CORES = 8
# A folder of its own, or the next start would take the weights for another trainer's checkpoint.
_INITIAL = "initial"


def tpu_options(plan: Plan) -> dict[str, Any]:
    devices, size = plan.devices, config.SIZES.get(plan.config.training.model_size)
    shards = devices.model_parallelism or (size.model_parallelism if size else 1)
    mesh.check_split(plan.config, shards, _CORES)
    if _rows(plan) % (_CORES // shards):
        raise UserError(f"batch_size must be a multiple of the TPU's {_CORES // shards} replicas.")
    return {
        "tpu": f"grpc://{devices.tpu_address}:8470",
        "tpu_topology": devices.tpu_topology,
        "model_parallelism": shards,
        "iterations_per_loop": 500,
    }


def _rows(plan: Plan) -> int:
    return plan.config.training.batch_size * plan.options.gradient_accumulation_steps


def _stage(plan: Plan, staging: str, folder: str) -> list[str]:
    """Puts all that the TPU reads into `staging`, once. Returns the records' paths."""
    assert plan.train
    records = [
        files.join(staging, f"train.tfrecord-{n:05d}") for n in range(len(plan.train.shards))
    ]
    identity = {name: plan.config.values()[name] for name in config.FIXED}
    identity["train_data"] = plan.train.fingerprint
    mark = files.join(staging, "staged.json")
    if files.stat(mark):
        description.refuse_changes(RunFolder(folder), files.read_json(mark), identity)
        return records
    if files.find(folder, "model.ckpt-") or RunFolder(folder).description():
        raise UserError(f"{folder} holds another trainer's run. Choose another folder.")
    initial = plan.initial()
    if not initial.weights:
        raise UserError("A TPU run starts from pretrained weights: leave out --preset.")
    for shard, path in zip(plan.train.shards, records, strict=True):
        files.put(cache.local_file(shard), path)
    with tempfile.TemporaryDirectory() as scratch:
        mesh_folder.save(plan.config, plan.vocabulary, initial, Path(scratch))
        for file in Path(scratch).iterdir():
            files.put(file, files.join(staging, _INITIAL, file.name))
    files.write_bytes(files.join(folder, vocabulary.FILE), plan.vocabulary.content)
    files.write_json(files.join(folder, pretrained.TEXT_FILE), settings.flatten(plan.config.text))
    files.write_json(mark, identity)
    return records


def fine_tune(plan: Plan, device_options: dict[str, Any]) -> None:
    options, staging = plan.options, plan.options.model_dir
    folder = posixpath.dirname(staging)
    records, initial = _stage(plan, staging, folder), files.join(staging, _INITIAL)
    # Written each time, so that a changed dropout or z-loss applies.
    files.write_bytes(files.join(initial, definition.FILE), definition.bind(plan.config).encode())
    task = library.register_task(
        plan.devices.taskname, records, library.library_vocabulary(initial)
    )
    tokens = plan.devices.tokens_per_microbatch or 8192
    bindings = [f"serialize_num_microbatches.tokens_per_microbatch_per_replica = {tokens}"]
    if options.precision == "float32":
        bindings.append("get_variable_dtype.activation_dtype = 'float32'")
    log.info("t5.models.MtfModel trains %d steps into %s.", options.train_steps, folder)
    library.model(
        folder,
        plan.config,
        _rows(plan),
        save_checkpoints_steps=options.checkpoint_interval or options.train_steps,
        keep_checkpoint_max=options.keep_checkpoints,
        extra_gin_bindings=bindings,
        **device_options,
    ).finetune(task, options.train_steps, initial)
    if data := plan.validation:
        trained = pretrained.Trained.load(folder)
        reader = Reader(plan.config.model, trained.state.weights, tf.float32)
        scores = evaluation.evaluate(
            reader, plan.config, plan.vocabulary, data.examples, data.fingerprint
        )
        log.info(results.summarize(options.train_steps, scores))
        files.write_json(
            files.join(folder, "metrics.json"),
            {"step": options.train_steps, **scores.flat_scores()},
        )
