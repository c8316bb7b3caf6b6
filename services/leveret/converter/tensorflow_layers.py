"""torch's dense and convolutional layers as TensorFlow operations, in evaluation mode.

Values keep torch's layout, with channels first, so that flattening and reshaping mean the same. TensorFlow
convolves and pools with channels last on a CPU, so those steps move the axis and move it back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from torch import Tensor, nn

from leveret_core.errors import InputError
from leveret_core.nn import ops

_ACTIVATIONS: dict[type[nn.Module], Callable[[Any, Any], Any]] = {
    nn.ReLU: lambda _, x: tf.nn.relu(x),
    nn.LeakyReLU: lambda layer, x: tf.where(x > 0, x, layer.negative_slope * x),
    nn.ELU: lambda layer, x: tf.where(x > 0, x, layer.alpha * tf.nn.elu(x)),
    nn.CELU: lambda layer, x: tf.where(x > 0, x, layer.alpha * tf.math.expm1(x / layer.alpha)),
    nn.SELU: lambda _, x: tf.nn.selu(x),
    nn.GELU: lambda layer, x: tf.nn.gelu(x, approximate=layer.approximate == "tanh"),
    nn.SiLU: lambda _, x: x * tf.sigmoid(x),
    nn.Mish: lambda _, x: x * tf.tanh(tf.nn.softplus(x)),
    nn.Sigmoid: lambda _, x: tf.sigmoid(x),
    nn.LogSigmoid: lambda _, x: tf.math.log_sigmoid(x),
    nn.Tanh: lambda _, x: tf.tanh(x),
    nn.Hardtanh: lambda layer, x: tf.clip_by_value(x, layer.min_val, layer.max_val),
    nn.ReLU6: lambda _, x: tf.nn.relu6(x),
    nn.Hardsigmoid: lambda _, x: tf.nn.relu6(x + 3) / 6,
    nn.Hardswish: lambda _, x: x * tf.nn.relu6(x + 3) / 6,
    nn.Softsign: lambda _, x: tf.nn.softsign(x),
    nn.Softplus: lambda layer, x: tf.where(
        layer.beta * x > layer.threshold, x, tf.nn.softplus(layer.beta * x) / layer.beta
    ),
    nn.Softmax: lambda layer, x: tf.nn.softmax(x, _softmax_axis(layer, x)),
    nn.LogSoftmax: lambda layer, x: tf.nn.log_softmax(x, _softmax_axis(layer, x)),
}


class Translator:
    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self.variables: dict[Tensor | None, Any] = {
            tensor: tf.Variable(tensor.detach().float().numpy(), trainable=False)
            for tensor in (*network.parameters(), *network.buffers())
        }

    def run(self, inputs: Any) -> Any:
        return self._layer(self._network, inputs)

    def _layer(self, layer: Any, x: Any) -> Any:
        if type(layer) in _ACTIVATIONS:
            return _ACTIVATIONS[type(layer)](layer, x)
        if not type(layer).__module__.startswith(("torch.", ops.__name__)):
            raise _cannot(layer)
        match layer:
            case nn.Sequential():
                for child in layer:
                    x = self._layer(child, x)
                return x
            case nn.Identity() | nn.modules.dropout._DropoutNd():
                return x
            case nn.Linear():
                return self._plus(tf.matmul(x, self.variables[layer.weight], transpose_b=True), layer.bias)
            case nn.Embedding(max_norm=None):
                return tf.gather(self.variables[layer.weight], x)
            case nn.PReLU():
                return _channels_last(lambda x: tf.where(x > 0, x, self.variables[layer.weight] * x), x)
            case nn.modules.batchnorm._BatchNorm(track_running_stats=True):
                mean, variance = (self.variables[one] for one in (layer.running_mean, layer.running_var))
                return _channels_last(lambda x: self._normalise(layer, x, mean, variance), x)
            case nn.LayerNorm():
                axes = list(range(-len(layer.normalized_shape), 0))
                return self._normalise(layer, x, *tf.nn.moments(x, axes, keepdims=True))
            case nn.Conv1d() | nn.Conv2d() | nn.Conv3d() if layer.padding_mode in ("zeros", "reflect"):
                return _channels_last(lambda x: self._convolve(layer, x), x)
            case nn.modules.pooling._MaxPoolNd() | nn.modules.pooling._AvgPoolNd():
                return _channels_last(lambda x: _pool(layer, x), x)
            case nn.modules.pooling._AdaptiveAvgPoolNd() | nn.modules.pooling._AdaptiveMaxPoolNd():
                return _pool_to_size(layer, x)
        return _rearrange(layer, x)

    def _plus(self, x: Any, bias: Tensor | None) -> Any:
        return x if bias is None else x + self.variables[bias]

    def _normalise(self, layer: Any, x: Any, mean: Any, variance: Any) -> Any:
        x = (x - mean) / tf.sqrt(variance + layer.eps)
        return self._plus(x if layer.weight is None else x * self.variables[layer.weight], layer.bias)

    def _convolve(self, layer: Any, x: Any) -> Any:
        reach = [step * (size - 1) for size, step in zip(layer.kernel_size, layer.dilation, strict=True)]
        if isinstance(layer.padding, str):
            margins = [(one // 2, one - one // 2) if layer.padding == "same" else (0, 0) for one in reach]
        else:
            margins = [(one, one) for one in layer.padding]
        x = tf.pad(x, [(0, 0), *margins, (0, 0)], "CONSTANT" if layer.padding_mode == "zeros" else "REFLECT")
        kernel = tf.transpose(self.variables[layer.weight], [*range(2, len(x.shape)), 1, 0])
        groups = zip(tf.split(x, layer.groups, -1), tf.split(kernel, layer.groups, -1), strict=True)
        # TensorFlow strides or dilates, never both, so a dilated result is thinned afterwards.
        dilated = max(layer.dilation) > 1
        steps = {"dilations": layer.dilation} if dilated else {"strides": layer.stride}
        x = tf.concat([tf.nn.convolution(part, weights, **steps) for part, weights in groups], -1)
        if dilated:
            x = x[:, *(slice(None, None, step) for step in layer.stride)]
        return self._plus(x, layer.bias)


def _cannot(layer: nn.Module) -> InputError:
    return InputError(
        "impossible_format",
        f"The tensorflow format holds dense and convolutional networks, and not this {type(layer).__name__}"
        " layer. Take the onnx or pytorch format.",
    )


def _softmax_axis(layer: Any, x: Any) -> int:
    return int(len(x.shape) not in (1, 3) if layer.dim is None else layer.dim)


def _channels_last(step: Callable[[Any], Any], x: Any) -> Any:
    last = len(x.shape) - 1
    return tf.transpose(step(tf.transpose(x, [0, *range(2, last + 1), 1])), [0, last, *range(1, last)])


def _each_axis(setting: Any, count: int) -> list[Any]:
    values = list(setting) if isinstance(setting, Sequence) else [setting]
    return values * count if len(values) == 1 else values


def _pool(layer: Any, x: Any) -> Any:
    count = len(x.shape) - 2
    size, stride, padding = (
        _each_axis(one, count) for one in (layer.kernel_size, layer.stride, layer.padding)
    )
    dilated = max(_each_axis(getattr(layer, "dilation", 1), count)) > 1
    if layer.ceil_mode or dilated or getattr(layer, "divisor_override", None):
        raise _cannot(layer)
    margins = [(0, 0), *((one, one) for one in padding), (0, 0)]
    if isinstance(layer, nn.modules.pooling._MaxPoolNd):
        return tf.nn.max_pool(tf.pad(x, margins, constant_values=-math.inf), size, stride, "VALID")
    mean, share = (
        tf.nn.avg_pool(tf.pad(one, margins), size, stride, "VALID") for one in (x, tf.ones_like(x))
    )
    return mean if layer.count_include_pad else mean / share


def _pool_to_size(layer: Any, x: Any) -> Any:
    reduce = tf.reduce_max if isinstance(layer, nn.modules.pooling._AdaptiveMaxPoolNd) else tf.reduce_mean
    for axis, wanted in enumerate(_each_axis(layer.output_size, len(x.shape) - 2), 2):
        size, count = x.shape[axis], wanted or x.shape[axis]
        windows = [range(k * size // count, math.ceil((k + 1) * size / count)) for k in range(count)]
        x = tf.stack([reduce(tf.gather(x, list(window), axis=axis), axis) for window in windows], axis)
    return x


def _rearrange(layer: Any, x: Any) -> Any:
    """Steps that reshape, cast or pick. The batch is the one axis whose size is unknown."""
    shape = [-1 if size is None else size for size in x.shape]
    axis = (getattr(layer, "dim", None) or 0) % len(shape)
    before = [slice(None)] * axis
    match layer:
        case nn.Flatten():
            start, end = layer.start_dim % len(shape), layer.end_dim % len(shape) + 1
            return tf.reshape(x, [*shape[:start], max(-1, math.prod(shape[start:end])), *shape[end:]])
        case nn.Unflatten():
            known = abs(math.prod(layer.unflattened_size))
            sizes: list[Any] = [
                shape[axis] // known if size == -1 else size for size in layer.unflattened_size
            ]
            return tf.reshape(x, [*shape[:axis], *sizes, *shape[axis + 1 :]])
        case ops.Reshape():
            return tf.reshape(x, layer.shape)
        case ops.Squeeze():
            chosen = range(1, len(shape)) if layer.dim is None else [axis]
            return tf.reshape(x, [size for at, size in enumerate(shape) if size != 1 or at not in chosen])
        case ops.Unsqueeze():
            return tf.expand_dims(x, layer.dim)
        case ops.Sum():
            return tf.reduce_sum(x, axis)
        case ops.Select():
            return x[*before, layer.index]
        case ops.SelectRange():
            return x[*before, layer.start : layer.end]
        case ops.Astype():
            kind = "float32" if "float" in layer.cast_type else layer.cast_type  # The weights are float32.
            return tf.cast(x, "int32" if kind == "int" else kind)
    raise _cannot(layer)
