"""Mesh TensorFlow operations for a flat list of tokens, whose length differs at every step.

Such a tensor is [batch, ...], where `batch` has one entry for each replica. A replica's slice
holds as many rows as it was fed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mesh_tensorflow as mtf
import tensorflow as tf


class Lowering(mtf.Lowering):
    def verify_slice_shapes(self, tensor: Any, laid_out_tensor: Any) -> None:
        if "batch" not in tensor.shape.dimension_names:
            super().verify_slice_shapes(tensor, laid_out_tensor)


def _split_axes(impl: Any, tensors: Sequence[Any]) -> set[int]:
    layouts = (impl.tensor_layout(tensor).tensor_axis_to_mesh_axis for tensor in tensors)
    return {axis for layout in layouts for axis in layout if axis is not None}


def _set_sum(lowering: Any, tensor: Any, slices: list[tf.Tensor], axes: set[int]) -> None:
    """`slices` were computed apart along the mesh's `axes`. Those that `tensor` lacks add up."""
    impl = lowering.mesh_impl(tensor)
    laid_out = impl.LaidOutTensor(slices)
    if summed := sorted(axes - _split_axes(impl, [tensor])):
        laid_out = mtf.LazyAllreduceSum(impl, laid_out, summed)
    lowering.set_tensor_lowering(tensor, laid_out)


class Local(mtf.Operation):
    """Calls `function(device number, *slices)` on each device, with TensorFlow's gradient."""

    def __init__(
        self, function: Callable[..., tf.Tensor], inputs: Sequence[Any], shape: Any
    ) -> None:
        super().__init__(list(inputs), name="local")
        self._function = function
        self._outputs = [mtf.Tensor(self, mtf.Shape(shape), tf.float32)]

    def lower(self, lowering: Any) -> None:
        impl = lowering.mesh_impl(self)
        laid_out = [lowering.tensors[x].to_laid_out_tensor().tensor_list for x in self.inputs]
        self.axes = _split_axes(impl, self.inputs + self.outputs)
        self.calls: list[tuple[list[tf.Tensor], tf.Tensor]] = []
        for number, device in enumerate(impl.devices):
            with tf.device(device):
                # Copies, so that a gradient stops here even where one input leads to another.
                arguments = [tf.identity(slices[number]) for slices in laid_out]
                self.calls.append((arguments, self._function(number, *arguments)))
        _set_sum(lowering, self.outputs[0], [result for _, result in self.calls], self.axes)

    def gradient(self, output_gradients: Sequence[Any]) -> list[Any]:
        return _LocalGradient(self, output_gradients[0]).outputs


class _LocalGradient(mtf.Operation):
    def __init__(self, forward: Local, dy: Any) -> None:
        super().__init__([dy], name="local_gradient")
        self._forward = forward
        self._outputs = [
            mtf.Tensor(self, x.shape, x.dtype, index=i) for i, x in enumerate(forward.inputs)
        ]

    def lower(self, lowering: Any) -> None:
        slices = lowering.tensors[self.inputs[0]].to_laid_out_tensor().tensor_list
        devices, per_device = lowering.mesh_impl(self).devices, []
        for device, (arguments, result), dy in zip(
            devices, self._forward.calls, slices, strict=True
        ):
            with tf.device(device):
                per_device.append(tf.gradients(result, arguments, dy, stop_gradients=arguments))
        for output, gradients in zip(self.outputs, zip(*per_device, strict=True), strict=True):
            _set_sum(lowering, output, list(gradients), self._forward.axes)


class Total(mtf.Operation):
    """The sum of `x` over the runs of `add` since `clear`. Devices exchange it when it is read."""

    def __init__(self, x: Any) -> None:
        super().__init__([x], name="total")
        self._outputs = [mtf.Tensor(self, x.shape, x.dtype)]

    def lower(self, lowering: Any) -> None:
        impl, value = lowering.mesh_impl(self), lowering.tensors[self.inputs[0]]
        is_partial = isinstance(value, mtf.LazyAllreduceSum)
        parts = (value.laid_out_input if is_partial else value).tensor_list
        self.add, self.clear, sums = [], [], []
        for device, part in zip(impl.devices, parts, strict=True):
            with tf.device(device):
                shape = impl.slice_shape(self.outputs[0].shape)
                total = tf.Variable(tf.zeros(shape), trainable=False)
                self.add.append(total.assign_add(part, read_value=False))
                self.clear.append(total.initializer)
                sums.append(total.value())
        _set_sum(lowering, self.outputs[0], sums, set(value.mesh_axes) if is_partial else set())
