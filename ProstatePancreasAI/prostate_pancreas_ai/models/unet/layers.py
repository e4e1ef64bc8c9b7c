"""A U-Net's layers as ONNX's own 3D operators, which suit a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..onnx_graph import Graph

Sizes = Sequence[int]


@dataclass(frozen=True)
class Features:
    parts: list[str]
    """The graph's values that hold them between them."""
    channels: int
    shape: tuple[int, ...]


def strided(shape: Sizes, stride: Sizes) -> tuple[int, ...]:
    return tuple(-(-size // step) for size, step in zip(shape, stride, strict=True))


def enlarged(shape: Sizes, stride: Sizes) -> tuple[int, ...]:
    return tuple(size * step for size, step in zip(shape, stride, strict=True))


def transposed_padding(kernel: Sizes, stride: Sizes) -> dict[str, list[int]]:
    """That which multiplies each size by its stride, as in nnU-Net and MONAI."""
    before = [(size - step + 1) // 2 for size, step in zip(kernel, stride, strict=True)]
    extra = [2 * pad + step - size for pad, size, step in zip(before, kernel, stride, strict=True)]
    return {"pads": before * 2, "output_padding": extra}


class Layers:
    """The graph takes (1, channels, depth, height, width) and answers likewise."""

    def __init__(self, channels: int, window: Sizes) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self._shapes: dict[str, Sizes] = {}
        self._graph = Graph(self._shapes)
        self.op = self._graph.op
        self.input = Features([self._graph.input("window", [1, channels, *window])], channels, tuple(window))

    def tensor(self, values: np.ndarray) -> str:
        name = f"tensor {len(self.tensors)}"
        self.tensors[name] = np.ascontiguousarray(values, np.float32)
        self._shapes[name] = values.shape
        return self._graph.weight(name)

    def bias(self, values: np.ndarray | None) -> list[str]:
        return [] if values is None else [self.tensor(values)]

    def each(self, kind: str, features: Features, *further: Any, **attributes: Any) -> Features:
        return replace(features, parts=[self.op(kind, part, *further, **attributes) for part in features.parts])

    def joined(self, inputs: Sequence[Features]) -> Features:
        if len(inputs) == 1:
            return inputs[0]
        parts = [self.op("Concat", *own, axis=1) for own in zip(*(one.parts for one in inputs), strict=True)]
        return Features(parts, sum(one.channels for one in inputs), inputs[0].shape)

    def convolve(
        self, inputs: Sequence[Features], weight: np.ndarray, stride: Sizes, bias: np.ndarray | None = None
    ) -> Features:
        """Of the inputs' channels in a row, padded with zeros."""
        pads = [size // 2 for size in weight.shape[2:]] * 2
        answer = self.each(
            "Conv", self.joined(inputs), self.tensor(weight), *self.bias(bias), strides=stride, pads=pads
        )
        return Features(answer.parts, len(weight), strided(answer.shape, stride))

    def enlarge(self, features: Features, weight: np.ndarray, stride: Sizes, bias: np.ndarray | None) -> Features:
        """A transposed convolution."""
        padding = transposed_padding(weight.shape[2:], stride)
        answer = self.each("ConvTranspose", features, self.tensor(weight), *self.bias(bias), strides=stride, **padding)
        return Features(answer.parts, weight.shape[1], enlarged(features.shape, stride))

    def average(self, features: Features, stride: Sizes) -> Features:
        answer = self.each("AveragePool", features, kernel_shape=stride, strides=stride)
        return replace(answer, shape=strided(features.shape, stride))

    def normalise(self, features: Features, scale: np.ndarray, shift: np.ndarray, epsilon: float) -> Features:
        return self.each("InstanceNormalization", features, self.tensor(scale), self.tensor(shift), epsilon=epsilon)

    def rectify(self, features: Features, slope: float) -> Features:
        return self.each("LeakyRelu", features, alpha=slope)

    def add(self, first: Features, second: Features) -> Features:
        return replace(first, parts=[self.op("Add", *pair) for pair in zip(first.parts, second.parts, strict=True)])

    def strongest(self, features: Features) -> Features:
        return replace(self.each("ReduceMax", features, axes=[1]), channels=1)

    def _whole(self, features: Features) -> str:
        return features.parts[0]

    def serialised(self, answer: Features) -> bytes:
        return self._graph.serialised({"logits": (self._whole(answer), [1, answer.channels, *answer.shape])})
