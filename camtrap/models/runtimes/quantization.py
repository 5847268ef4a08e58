"""Runs the backbone's linear layers in 8-bit integers under OpenVINO."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from camtrap.models.backbones.dinov2 import Backbone

# How much of the spread between input channels is moved into the weights (SmoothQuant's alpha).
# Cosine to the float features was 0.995 at 0.5 and 0.6, 0.994 at 0.75 and 0.987 at 1.
_SMOOTHING = 0.6

# Seven-bit weights: without VNNI, two 8-bit products are summed in 16 bits and would saturate.
_MAX_WEIGHT_LEVEL = 63


def measure_ranges(backbone: Backbone, pixels: Tensor) -> Tensor:
    """Return the minimum, mean and maximum input of every linear layer: [3, channels]."""
    ranges = []

    def record_input(_: nn.Module, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        ranges.append(torch.stack([tokens.amin(0), tokens.mean(0), tokens.amax(0)]))

    hooks = [
        layer.register_forward_pre_hook(record_input) for layer in _get_linear_layers(backbone)
    ]
    backbone(pixels)
    for hook in hooks:
        hook.remove()
    return torch.cat(ranges, dim=1).half().float()


def quantize_backbone(
    backbone: Backbone, ranges: Tensor, convert: Callable[[Backbone], Any]
) -> Any:
    """Convert `backbone` and replace each linear layer. `backbone` is unusable afterwards."""
    # Biases and layer scales join the integer products. Left in, they would stand between a
    # product and what follows it, and OpenVINO could not fuse the two.
    layers = _get_linear_layers(backbone)
    biases = [layer.bias.numpy() for layer in layers]
    for layer in layers:
        layer.register_parameter("bias", None)
    gains = {}
    for block in backbone.transformer.blocks:
        gains[block.attn.proj] = block.ls1.gamma
        gains[block.mlp.fc2] = block.ls2.gamma
        block.ls1 = block.ls2 = nn.Identity()
    model = convert(backbone)
    products = [
        node
        for node in model.get_ordered_ops()
        if node.get_type_name() == "MatMul" and len(node.get_input_shape(1)) == 2
    ]
    layer_ranges = ranges.split([layer.in_features for layer in layers], dim=1)
    for product, layer, bias, input_ranges in zip(
        products, layers, biases, layer_ranges, strict=True
    ):
        gain = gains.get(layer, torch.ones(len(bias))).numpy()
        replacement = build_int8_linear(
            product.input_value(0), layer.weight.numpy(), input_ranges.numpy(), bias, gain
        )
        product.output(0).replace(replacement.output(0))
    return model


def build_int8_linear(
    tokens: Any, weight: np.ndarray, input_ranges: np.ndarray, bias: np.ndarray, gain: np.ndarray
) -> Any:
    """Return the node for `(tokens @ weight.T + bias) * gain`, given the tokens' `input_ranges`."""
    import openvino.opset13 as ops

    minimum, mean, maximum = input_ranges
    spread = np.maximum(maximum - minimum, 1e-4)
    span = spread**_SMOOTHING / np.sqrt((weight**2).mean(0)) ** (1 - _SMOOTHING)
    span *= (spread / span).max()
    low = minimum - (span - spread) * (mean - minimum) / spread
    step = span / 255
    scale = np.abs(weight * step).max(1, keepdims=True) / _MAX_WEIGHT_LEVEL
    levels = np.round(weight * step / scale)
    # Makes the mean input come out exactly, whatever the rounding did to the weights.
    offset = bias + weight @ mean - (levels * scale) @ ((mean - low) / step)
    scale = scale * gain[:, None]
    offset = offset * gain

    limits = (limit.astype(np.float32)[None, None] for limit in (low, low + span))
    quantized = ops.fake_quantize(tokens, *limits, np.float32(0), np.float32(255), 256)
    kernel = ops.multiply(
        ops.convert(ops.constant(levels.astype(np.int8)[..., None, None]), "f32"),
        scale.astype(np.float32)[..., None, None],
    )
    # As a 1x1 convolution: on AVX2 that is twice as fast as float, and an int8 MatMul is not.
    image = ops.transpose(ops.unsqueeze(quantized, 2), [0, 3, 1, 2])
    image = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    image = ops.add(image, offset.astype(np.float32)[None, :, None, None])
    return ops.squeeze(ops.transpose(image, [0, 2, 3, 1]), 2)


def _get_linear_layers(backbone: Backbone) -> list[nn.Linear]:
    return [module for module in backbone.modules() if isinstance(module, nn.Linear)]
