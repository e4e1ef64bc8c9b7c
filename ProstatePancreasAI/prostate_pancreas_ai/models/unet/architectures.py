"""The networks, layer by layer under the names that their checkpoints use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .checkpoint import Weights

if TYPE_CHECKING:  # Slicer reads plans, and has no onnx
    from .layers import Features, Layers, Sizes

_ONE = (1, 1, 1)
# Second names of the same tensors, the outputs for deep supervision, and biases that a normalisation removes.
_NEEDLESS = re.compile(r"^decoder\.(encoder|seg_layers)\.|\.all_modules\.|\.conv\.bias$")
Groups = Sequence[Sequence[int]]
"""Output channels, of which each group gives only its highest."""


def _kernel(weights: Weights, layer: str) -> np.ndarray:
    """A 2D network is a 3D one whose kernels are one slice thick."""
    kernel = weights[f"{layer}.weight"]
    return kernel if kernel.ndim == 5 else kernel[:, :, None]


@dataclass(frozen=True)
class NnunetLayout:
    """nnU-Net's PlainConvUNet and ResidualEncoderUNet."""

    strides: list[list[int]]
    blocks: list[int]
    decoder_blocks: list[int]
    is_residual: bool
    slope: float
    epsilon: float
    groups: Groups = ()
    entry = "network_weights"

    def _normed(self, layers: Layers, weights: Weights, name: str, inputs: list[Features], stride: Sizes) -> Features:
        """The convolution's bias is left out, since the normalisation removes it."""
        features = layers.convolve(inputs, _kernel(weights, f"{name}.conv"), stride)
        return layers.normalise(features, weights[f"{name}.norm.weight"], weights[f"{name}.norm.bias"], self.epsilon)

    def _stack(
        self, layers: Layers, weights: Weights, name: str, count: int, inputs: list[Features], stride: Sizes = _ONE
    ) -> Features:
        for index in range(count):
            normed = self._normed(layers, weights, f"{name}.convs.{index}", inputs, _ONE if index else stride)
            inputs = [layers.rectify(normed, self.slope)]
        return inputs[0]

    def _residual(self, layers: Layers, weights: Weights, name: str, features: Features, stride: Sizes) -> Features:
        inner = layers.rectify(self._normed(layers, weights, f"{name}.conv1", [features], stride), self.slope)
        inner = self._normed(layers, weights, f"{name}.conv2", [inner], _ONE)
        is_strided = max(stride) > 1
        skip = layers.average(features, stride) if is_strided else features
        if skip.channels != inner.channels:
            skip = self._normed(layers, weights, f"{name}.skip.{int(is_strided)}", [skip], _ONE)
        return layers.rectify(layers.add(inner, skip), self.slope)

    def _encoded(self, layers: Layers, weights: Weights) -> list[Features]:
        features = self._stack(layers, weights, "encoder.stem", int(self.is_residual), [layers.input])
        skips = []
        for stage, (stride, count) in enumerate(zip(self.strides, self.blocks, strict=True)):
            name = f"encoder.stages.{stage}"
            if self.is_residual:
                for block in range(count):
                    own = _ONE if block else stride
                    features = self._residual(layers, weights, f"{name}.blocks.{block}", features, own)
            else:
                features = self._stack(layers, weights, f"{name}.0", count, [features], stride)
            skips.append(features)
        return skips

    def build(self, layers: Layers, weights: Weights) -> Features:
        skips = self._encoded(layers, weights)
        features = skips.pop()
        for stage, (stride, count) in enumerate(zip(self.strides[:0:-1], self.decoder_blocks, strict=True)):
            name = f"decoder.transpconvs.{stage}"
            larger = layers.enlarge(features, _kernel(weights, name), stride, weights.get(f"{name}.bias"))
            features = self._stack(layers, weights, f"decoder.stages.{stage}", count, [larger, skips.pop()])
        return self._heads(layers, weights, features)

    def _heads(self, layers: Layers, weights: Weights, features: Features) -> Features:
        groups = self.groups
        name = f"decoder.seg_layers.{len(self.decoder_blocks) - 1}"
        kernel, bias = _kernel(weights, name), weights[f"{name}.bias"]
        if not all(_NEEDLESS.search(name) for name in weights.unread):
            raise ValueError("the checkpoint has further layers")
        if len(kernel) != sum(map(len, groups)):
            raise ValueError("the weights are for other labels")
        if len(kernel) == len(groups):
            order = [group[0] for group in groups]
            return layers.convolve([features], kernel[order], _ONE, bias[order])
        heads = [layers.convolve([features], kernel[list(group)], _ONE, bias[list(group)]) for group in groups]
        return layers.joined([layers.strongest(head) for head in heads])


@dataclass(frozen=True)
class MonaiLayout:
    """MONAI's UNet without residual units, with its usual instance normalisation and PReLU."""

    strides: list[list[int]]
    entry: str
    """Of the checkpoint, which holds the weights."""

    def _activated(self, layers: Layers, weights: Weights, name: str, features: Features) -> Features:
        normed = layers.normalise(features, np.ones(features.channels), np.zeros(features.channels), 1e-5)
        return layers.rectify(normed, weights[f"{name}.adn.A.weight"].item())

    def _down(self, layers: Layers, weights: Weights, name: str, features: Features, stride: Sizes) -> Features:
        convolved = layers.convolve([features], _kernel(weights, f"{name}.conv"), stride)
        return self._activated(layers, weights, name, convolved)

    def _level(self, layers: Layers, weights: Weights, level: int, features: Features) -> Features:
        name = "model" + ".1.submodule" * level
        if level == len(self.strides):
            return self._down(layers, weights, name, features, _ONE)
        stride = self.strides[level]
        down = self._down(layers, weights, f"{name}.0", features, stride)
        both = layers.joined([down, self._level(layers, weights, level + 1, down)])
        larger = layers.enlarge(both, _kernel(weights, f"{name}.2.conv"), stride, weights[f"{name}.2.conv.bias"])
        return self._activated(layers, weights, f"{name}.2", larger) if level else larger

    def build(self, layers: Layers, weights: Weights) -> Features:
        return self._level(layers, weights, 0, layers.input)
