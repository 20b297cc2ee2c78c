"""One update as compiled functions: gradients of micro-batches, their sum, and the optimizer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shared.tf import fusion
from shared.tf.layers import Dropout
from shared.tf.optimizers import Optimizer
from shared.tf.runtime import Runtime, Sums
from shared.tf.weights import Variables, Weights, assign

# The sum, not the mean, of a batch's losses. A vector has several, whose gradients are added.
Loss = Callable[[Weights, Any, Dropout], tf.Tensor]
Gradients = dict[str, tf.Tensor]

_FIRST_LOSS_SCALE = 2.0**15
_UPDATES_BEFORE_DOUBLING = 2000
# A smaller model's steps are too short to repay the compiling.
_PARAMETERS_TO_FUSE = 10_000_000


class MicroBatch(NamedTuple):
    batch: Any  # Arrays, in any nesting.
    share: Any  # What its summed loss counts for in the update's mean. 0 for a filler.
    seed: Any  # [2], for dropout.


def compile_for_batches(
    function: Callable[[Any], Any], *, same_shape: bool = False, xla: bool = False
) -> Callable[[Any], Any]:
    """A tf.function of nested arrays that is traced once, whatever sizes they have."""
    compiled = None

    def spec(array: Any) -> tf.TensorSpec:
        array = np.asarray(array)
        return tf.TensorSpec(array.shape if same_shape else [None] * array.ndim, array.dtype)

    def call(batch: Any) -> Any:
        nonlocal compiled
        # A concrete function would ignore this switch.
        if tf.config.functions_run_eagerly():
            return function(tf.nest.map_structure(tf.convert_to_tensor, batch))
        arrays = tf.nest.flatten(batch)
        if compiled is None:
            compiled = tf.function(
                lambda *tensors: function(tf.nest.pack_sequence_as(batch, tensors)),
                autograph=False,
                jit_compile=xla,
            ).get_concrete_function(*map(spec, arrays))
        return compiled(*map(tf.convert_to_tensor, arrays))

    return call


class Step:
    def __init__(
        self,
        runtime: Runtime,
        variables: Variables,
        optimizer: Optimizer,
        loss: Loss,
        clip_norm: float = 0.0,
    ) -> None:
        self._runtime, self._strategy = runtime, runtime.strategy
        self._variables, self._optimizer = variables, optimizer
        self._loss, self._clip_norm = loss, clip_norm
        # float16 needs a dynamic loss scale. It is state, so checkpoints hold it.
        self.loss_scale: Variables = {}
        if runtime.dtype == tf.float16:
            with self._strategy.scope():
                self.loss_scale = {
                    "scale": tf.Variable(_FIRST_LOSS_SCALE),
                    "good_updates": tf.Variable(0.0),
                }
        is_large = sum(v.shape.num_elements() for v in variables.values()) >= _PARAMETERS_TO_FUSE
        self._fuses = runtime.device_type == "CPU" and not runtime.xla and is_large
        self._on_replica = self._replica_gradients
        # A TPU strategy compiles what it runs by itself.
        if runtime.xla and runtime.device_type != "TPU":
            self._on_replica = tf.function(self._on_replica, jit_compile=True, autograph=False)
        self._gradients = compile_for_batches(
            lambda parts: self._strategy.run(self._on_replica, args=(self._distribute(parts),)),
            same_shape=runtime.xla,
        )
        self._add = self._on_replicas(lambda a, b: tf.nest.map_structure(tf.add, a, b))
        self._apply = self._on_replicas(self._replica_apply)

    def _on_replicas(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(lambda *args: self._strategy.run(function, args=args), autograph=False)

    def _distribute(self, parts: Sequence[MicroBatch]) -> Any:
        if len(parts) == 1:
            return parts[0]
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: parts[context.replica_id_in_sync_group % len(parts)]
        )

    def _replica_gradients(self, part: MicroBatch) -> Sums:
        with fusion.enabled(self._fuses), tf.GradientTape() as tape:
            weights = Weights.of(self._variables, self._runtime.dtype)
            loss = self._loss(weights, part.batch, Dropout(part.seed)) * part.share
            scaled = loss * self.loss_scale["scale"] if self.loss_scale else loss
        gradients = tape.gradient(scaled, self._variables, unconnected_gradients="zero")
        return loss, {name: tf.convert_to_tensor(value) for name, value in gradients.items()}

    def _replica_apply(self, sums: Sums, learning_rate: tf.Tensor, update: tf.Tensor) -> tf.Tensor:
        if self._strategy.num_replicas_in_sync > 1:
            # A function's arguments have no device, and the all-reduce needs to know it.
            placed = tf.nest.map_structure(tf.identity, sums)
            sums = tf.distribute.get_replica_context().all_reduce("SUM", placed)
        if self._runtime.add_over_ranks:
            sums = self._runtime.add_over_ranks(sums)
        loss, gradients = sums
        if self.loss_scale:
            gradients = {name: g / self.loss_scale["scale"] for name, g in gradients.items()}
        if self._clip_norm or self.loss_scale:
            norm = tf.linalg.global_norm(list(gradients.values()))
        if self._clip_norm:
            factor = self._clip_norm / tf.maximum(norm, self._clip_norm)
            gradients = {name: gradient * factor for name, gradient in gradients.items()}

        def apply() -> None:
            self._optimizer.apply(gradients, learning_rate, update)

        if self.loss_scale:
            fits = tf.math.is_finite(norm)
            with tf.control_dependencies([norm]):
                tf.cond(fits, apply, lambda: None)
            self._adjust_loss_scale(fits)
        else:
            apply()
        return loss

    def _adjust_loss_scale(self, fits: tf.Tensor) -> None:
        scale, good = self.loss_scale["scale"], self.loss_scale["good_updates"]
        streak = tf.where(fits, good + 1, 0.0)
        factor = tf.where(fits, tf.where(streak == _UPDATES_BEFORE_DOUBLING, 2.0, 1.0), 0.5)
        updates = (
            (scale, tf.maximum(scale * factor, 1.0)),
            (good, streak % _UPDATES_BEFORE_DOUBLING),
        )
        for variable, value in updates:
            assign(variable, value)

    def gradients(self, rounds: Sequence[Sequence[MicroBatch]]) -> Any:
        """Each replica's summed loss and gradients. A round has a micro-batch per local replica."""
        sums = self._gradients(rounds[0])
        for parts in rounds[1:]:
            sums = self._add(sums, self._gradients(parts))
        return sums

    def __call__(
        self, rounds: Sequence[Sequence[MicroBatch]], learning_rate: float, update: int
    ) -> tf.Tensor:
        """Updates the weights. The loss comes back as a tensor, so the host does not wait."""
        scalars = tf.constant(learning_rate, tf.float32), tf.constant(update, tf.float32)
        loss = self._apply(self.gradients(rounds), *scalars)
        return self._strategy.experimental_local_results(loss)[0]
