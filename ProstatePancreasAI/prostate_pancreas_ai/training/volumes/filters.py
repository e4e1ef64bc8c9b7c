"""Blur and noise that cost a millisecond a patch."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

_NOISE_SHAPE = (96, 192, 256)


def blurred(image: Tensor, sigmas: Sequence[float] | np.ndarray) -> Tensor:
    """A Gaussian along the last three axes, in voxels. At a patch's size, a matrix product beats a convolution."""
    for axis, sigma in zip((-3, -2, -1), sigmas, strict=True):
        if sigma > 0.2:
            steps = torch.arange(image.shape[axis])
            weights = torch.exp((-0.5 * ((steps[:, None] - steps) / float(sigma)) ** 2).clamp_min(-30))
            image = (image.movedim(axis, -1) @ (weights / weights.sum(0))).movedim(-1, axis)
    return image.contiguous()


@cache
def _stored_noise(sigmas: tuple[float, ...]) -> Tensor:
    white = torch.from_numpy(np.random.default_rng(0).standard_normal(_NOISE_SHAPE, np.float32))
    smooth = blurred(white, sigmas)
    return smooth / smooth.std()


def noise(random: Generator, shape: Sequence[int], sigmas: tuple[float, ...]) -> Tensor:
    """Of unit deviation, smoothed by `sigmas` voxels. It is cut from a store, so use only a few different `sigmas`."""
    stored = _stored_noise(sigmas)
    if np.greater(shape, _NOISE_SHAPE).any():
        stored = stored.tile((np.floor_divide(shape, _NOISE_SHAPE) + 1).tolist())
    corner = random.integers(np.subtract(stored.shape, shape) + 1)
    box = tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))
    return stored[box] * float(random.choice([-1, 1]))
