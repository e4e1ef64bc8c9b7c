"""The same layers for a CPU, as 2D operators on slabs of a few slices.

ONNX Runtime's 2D convolution is far quicker than its 3D one, and a slab stays in the processor's cache. Across the
slices, Winograd's method takes 10 such convolutions for 8 slices in place of 24. The answer is the same up to rounding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from .layers import Features, Layers, Sizes, enlarged, strided, transposed_padding

SLAB = 8
_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4, -1 / 4)
# With fewer channels the transforms cost more than they save, and with more the weights grow too large.
_WINOGRAD_CHANNELS = range(16, 129)


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OF_SLICES = np.linalg.inv(_powers(SLAB + 2)).T
_OF_KERNEL = _powers(3)
_TO_SLICES = _powers(SLAB).T


def _slabs(depth: int) -> Iterator[tuple[int, int]]:
    """The first slice of each, and how many it has."""
    return ((first, min(SLAB, depth - first)) for first in range(0, depth, SLAB))


class SlabLayers(Layers):
    """Each part of the features is (slices, channels, height, width)."""

    def __init__(self, channels: int, window: Sizes) -> None:
        super().__init__(channels, window)
        self._zeros: dict[tuple[int, ...], str] = {}
        stack = self.op("Transpose", self.op("Squeeze", self.input.parts[0], [0]), perm=[1, 0, 2, 3])
        parts = [self.op("Slice", stack, [first], [first + count], [0]) for first, count in _slabs(window[0])]
        self.input = replace(self.input, parts=parts)

    def _blank(self, *shape: int) -> str:
        if shape not in self._zeros:
            self._zeros[shape] = self.tensor(np.zeros(shape))
        return self._zeros[shape]

    def _pieces(self, features: Features, start: int, count: int, step: int) -> Iterator[str]:
        wanted = start + step * np.arange(count)
        if before := int((wanted < 0).sum()):
            yield self._blank(before, features.channels, *features.shape[1:])
        for part, (first, size) in zip(features.parts, _slabs(features.shape[0]), strict=True):
            own = wanted[(first <= wanted) & (wanted < first + size)] - first
            if len(own) == size:
                yield part
            elif len(own):
                yield self.op("Slice", part, own[:1], own[-1:] + 1, [0], [step])
        if after := int((wanted >= features.shape[0]).sum()):
            yield self._blank(after, features.channels, *features.shape[1:])

    def _slices(self, features: Features, start: int, count: int, step: int = 1) -> str:
        """Those outside the window are zero."""
        return self._concatenated(list(self._pieces(features, start, count, step)), 0)

    def _concatenated(self, values: list[str], axis: int) -> str:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def _sum(self, values: list[str]) -> str:
        return reduce(lambda total, value: self.op("Add", total, value), values)

    def convolve(
        self, inputs: Sequence[Features], weight: np.ndarray, stride: Sizes, bias: np.ndarray | None = None
    ) -> Features:
        ends = np.cumsum([features.channels for features in inputs])
        if ends[-1] != weight.shape[1]:
            raise ValueError("the weights are for other channels")
        weights = np.split(weight, ends[:-1], 1)
        shape = strided(inputs[0].shape, stride)
        plane = {"strides": stride[1:], "pads": [size // 2 for size in weight.shape[3:]] * 2}
        is_worth_it = inputs[0].channels in _WINOGRAD_CHANNELS and shape[0] > SLAB
        if weight.shape[2] == 3 and stride[0] == 1 and bias is None and is_worth_it:
            return Features(self._by_winograd(inputs, weights, shape, plane), len(weight), shape)
        # One 2D convolution for each input and each slice of the kernel.
        terms = [
            (features, tap - own.shape[2] // 2, [self.tensor(own[:, :, tap])])
            for features, own in zip(inputs, weights, strict=True)
            for tap in range(own.shape[2])
        ]
        terms[0][2].extend(self.bias(bias))
        parts = []
        for first, count in _slabs(shape[0]):
            products = [
                self.op("Conv", self._slices(features, first * stride[0] + offset, count, stride[0]), *tensors, **plane)
                for features, offset, tensors in terms
            ]
            parts.append(self._sum(products))
        return Features(parts, len(weight), shape)

    def _by_winograd(
        self, inputs: Sequence[Features], weights: list[np.ndarray], shape: Sizes, plane: dict[str, Sizes]
    ) -> list[str]:
        groups = SLAB + 2
        kernels = [self.tensor(np.concatenate(np.tensordot(_OF_KERNEL, own, (1, 2)))) for own in weights]
        of_slices = self.tensor(_OF_SLICES)
        parts = []
        for first, count in _slabs(shape[0]):
            products = []
            for features, kernel in zip(inputs, kernels, strict=True):
                rows = self.op("Reshape", self._slices(features, first - 1, groups), [groups, -1])
                mixed = self.op("Reshape", self.op("MatMul", of_slices, rows), [1, -1, *features.shape[1:]])
                products.append(self.op("Conv", mixed, kernel, group=groups, **plane))
            rows = self.op("Reshape", self._sum(products), [groups, -1])
            slices = self.op("MatMul", self.tensor(_TO_SLICES[:count]), rows)
            parts.append(self.op("Reshape", slices, [count, -1, *shape[1:]]))
        return parts

    def enlarge(self, features: Features, weight: np.ndarray, stride: Sizes, bias: np.ndarray | None) -> Features:
        shape = enlarged(features.shape, stride)
        step = stride[0]
        before = transposed_padding(weight.shape[2:], stride)["pads"][0]
        plane = {"strides": stride[1:], **transposed_padding(weight.shape[3:], stride[1:])}
        # Every `step`-th slice of the answer comes from the same slices of the kernel.
        phases = []
        for phase in range(step):
            taps = range((phase + before) % step, weight.shape[2], step)
            kernel = self.tensor(np.concatenate([weight[:, :, tap] for tap in taps]))
            phases.append(([(phase + before - tap) // step for tap in taps], [kernel, *self.bias(bias)]))
        if SLAB % step:
            raise ValueError("a stride does not divide the slab")
        parts = []
        for first, count in _slabs(shape[0]):
            answers = []
            for offsets, tensors in phases:
                stack = [self._slices(features, first // step + offset, count // step) for offset in offsets]
                answers.append(self.op("ConvTranspose", self._concatenated(stack, 1), *tensors, **plane))
            parts.append(self.op("Reshape", self._concatenated(answers, 1), [count, -1, *shape[1:]]))
        return Features(parts, weight.shape[1], shape)

    def average(self, features: Features, stride: Sizes) -> Features:
        shape = strided(features.shape, stride)
        parts = []
        for first, count in _slabs(shape[0]):
            slices = [self._slices(features, first * stride[0] + tap, count, stride[0]) for tap in range(stride[0])]
            parts.append(self.op("AveragePool", self.op("Mean", *slices), kernel_shape=stride[1:], strides=stride[1:]))
        return Features(parts, features.channels, shape)

    def _mean(self, totals: Features) -> str:
        by_slice = self._concatenated(totals.parts, 0)
        return self.op("Div", self.op("ReduceSum", by_slice, [0], keepdims=0), float(np.prod(totals.shape)))

    def normalise(self, features: Features, scale: np.ndarray, shift: np.ndarray, epsilon: float) -> Features:
        mean = self._mean(self.each("ReduceSum", features, [2, 3], keepdims=0))
        squares = self._mean(self.each("ReduceSumSquare", features, axes=[2, 3], keepdims=0))
        variance = self.op("Relu", self.op("Sub", squares, self.op("Mul", mean, mean)))
        tensors = self.tensor(scale), self.tensor(shift), mean, variance
        return self.each("BatchNormalization", features, *tensors, epsilon=epsilon)

    def _whole(self, features: Features) -> str:
        stack = self.op("Transpose", self._concatenated(features.parts, 0), perm=[1, 0, 2, 3])
        return self.op("Unsqueeze", stack, [0])
