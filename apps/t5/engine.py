"""One update on a mesh of devices: Mesh TensorFlow's variables, exchanges and Adafactor."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mesh_tensorflow as mtf
import numpy as np
import tensorflow as tf

from apps.t5 import batching, definition, sublayers
from apps.t5.batching import Batch
from apps.t5.config import Config
from apps.t5.mesh import Mesh
from apps.t5.mesh_operations import Local, Lowering, Total
from apps.t5.network import Network
from apps.t5.state import Arrays
from apps.t5.sublayers import Noise, Place


def _placeholder(like: np.ndarray) -> tf.Tensor:
    return tf.compat.v1.placeholder(tf.int32, [None] * like.ndim)


class Engine:
    def __init__(self, config: Config, vocab_size: int, mesh: Mesh, seed: int, rows: int) -> None:
        """`rows` is the number of packed rows in an update."""
        self._config, self._mesh, self._seed, self._rows = config, mesh, seed, rows
        self._denominator = config.training.loss_denominator or rows * config.text.out_len
        # With no name for its one device, the library keeps a variable once instead of twice.
        devices = [""] if mesh.devices == ("cpu:0",) else list(mesh.devices)
        self._impl = mtf.placement_mesh_impl.PlacementMeshImpl(
            mesh.shape, definition.LAYOUT, devices
        )
        with tf.Graph().as_default() as graph:
            tf.compat.v1.set_random_seed(seed)
            self._build(vocab_size)
        settings = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        settings.gpu_options.allow_growth = True
        # It takes seconds to rewrite this graph, and gains nothing.
        settings.graph_options.rewrite_options.disable_meta_optimizer = True
        if not mesh.is_on_gpus:
            settings.device_count["CPU"] = len(devices)
            settings.inter_op_parallelism_threads = 1
        self._session = tf.compat.v1.Session(graph=graph, config=settings)

    def _build(self, vocab_size: int) -> None:
        training, graph = self._config.training, mtf.Graph()
        mesh = mtf.Mesh(graph, "mesh")
        weights = definition.declare(mesh, self._config, vocab_size)
        sample = batching.batch([batching.FILLER])
        self._batches = [
            tf.nest.map_structure(_placeholder, sample) for _ in range(self._mesh.replicas)
        ]
        self._seeds = tf.compat.v1.placeholder(tf.int32, [3])
        self._decay = tf.compat.v1.placeholder(tf.float32, [])

        network = Network(self._config.model, weights, self._apply)
        losses = network.summed_losses(network.encode())
        factors = (np.array([1, training.z_loss]) / self._denominator).astype(np.float32)
        seeds = [mtf.import_tf_tensor(mesh, factors, losses.shape)]
        totals = [Total(x) for x in mtf.gradients([losses], list(weights.values()), seeds)]
        optimizer = mtf.optimize.AdafactorOptimizer(
            learning_rate=training.learning_rate,
            decay_rate=mtf.import_tf_tensor(mesh, self._decay, mtf.Shape([])),
        )
        updates = optimizer.apply_grads([t.outputs[0] for t in totals], graph.trainable_variables)

        lowering = Lowering(graph, {mesh: self._impl}, autostack=False)
        self._losses = lowering.export_to_tf_tensor(losses)
        self._add = tf.group([total.add for total in totals])
        self._clear = tf.group([total.clear for total in totals])
        self._update = tf.group([lowering.lowered_operation(update) for update in updates])
        self._to_slices = lowering.copy_masters_to_slices()
        self._to_masters = lowering.copy_slices_to_masters()
        self._masters = {variable.name: variable.get_master() for variable in graph.all_variables}
        self.shapes = {name: tuple(master.shape) for name, master in self._masters.items()}
        self.weight_names = list(weights)

    def _apply(
        self,
        function: Callable[..., Any],
        scope: str,
        weights: Mapping[str, Any],
        inputs: Sequence[Any],
    ) -> Any:
        model, mesh, rate = self._config.model, self._mesh, self._config.training.dropout

        def on_device(number: int, *slices: tf.Tensor) -> tf.Tensor:
            shard, replica = mtf.pnum_to_processor_coordinates(self._impl.shape, number)
            place = Place(
                model, mesh.dtype, self._batches[replica], shard=shard, shards=mesh.shards
            )
            noise = Noise(rate, self._seeds) if rate else None
            place = dataclasses.replace(place, noise=noise, replica=replica, scope=scope)
            return function(
                place, dict(zip(weights, slices, strict=False)), *slices[len(weights) :]
            )

        tokens = mtf.Dimension("batch", mesh.replicas)
        shapes: dict[Any, list[Any]] = {
            sublayers.label_scores: [tokens, mtf.Dimension("scores", mesh.shards + 1)],
            sublayers.summed_losses: [mtf.Dimension("losses", 2)],
        }
        shape = shapes.get(function, [tokens, mtf.Dimension("d_model", model.d_model)])
        return Local(on_device, [*weights.values(), *inputs], shape).outputs[0]

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Any variable that `arrays` lacks gets its initial value."""
        starts = {name: master.initializer for name, master in self._masters.items()}
        given = {start.inputs[1]: arrays[name] for name, start in starts.items() if name in arrays}
        self._session.run(list(starts.values()), given)
        self._session.run([self._to_slices, self._clear])

    def read(self, names: Sequence[str]) -> Arrays:
        self._session.run(self._to_masters)
        return self._session.run({name: self._masters[name] for name in names})

    def update(
        self, passes: Sequence[Sequence[Batch]], number: int, age: int
    ) -> tuple[float, float]:
        """Returns the summed cross-entropy, and the loss as the original logs it.

        Dropout follows from `number`. `age` counts the updates that the optimizer has seen.
        """
        losses = np.zeros(2)
        for index, batches in enumerate(passes):
            seeds = [
                np.random.SeedSequence([self._seed, number, part]).generate_state(1)[0] >> 1
                for part in (0, index + 1)
            ]
            fed = dict(zip(tf.nest.flatten(self._batches), tf.nest.flatten(batches), strict=True))
            fed[self._seeds] = [*seeds, self._rows]
            losses += self._session.run([self._losses, self._add], fed)[0]
        self._session.run(self._update, {self._decay: 1 - (age + 1) ** -0.8})
        self._session.run(self._clear)
        entropy, squares = losses.tolist()
        return entropy, (entropy + self._config.training.z_loss * squares) / self._denominator
