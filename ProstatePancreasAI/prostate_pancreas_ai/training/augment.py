"""Random changes of geometry and appearance, on stacks of (slices, height, width).

MONAI's warp, wide blur, contrast shift and bias field take five to nine times as long on such a stack, and its blur
darkens the edges.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from .volumes.filters import blurred


def log_uniform(random: Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def smooth_noise(random: Generator, channels: int, knots: int, shape: tuple[int, ...]) -> Tensor:
    coarse = torch.from_numpy(random.standard_normal((1, channels, knots, knots), np.float32))
    return functional.interpolate(coarse, shape, mode="bilinear" if knots > 8 else "bicubic", align_corners=True)[0]


def from_centre(shape: tuple[int, int]) -> Tensor:
    """Each pixel's offset (y, x)."""
    return torch.stack(torch.meshgrid(*(torch.arange(size) - (size - 1) / 2 for size in shape), indexing="ij"))


def warp(
    random: Generator, shape: tuple[int, int], degrees: float, elastic: float, mirror: bool, stretch: float = 1.15
) -> Tensor:
    """For each output pixel, its offset (y, x) from the centre in the source, in output pixels."""
    offsets = from_centre(shape) + elastic * random.random() * smooth_noise(random, 2, 5, shape)
    angle = math.radians(random.triangular(-degrees, 0, degrees))
    aspect = math.sqrt(log_uniform(random, 1 / stretch, stretch))
    flip = -1 if mirror and random.random() < 0.5 else 1
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = torch.tensor(turn @ np.diag([aspect, flip / aspect]), dtype=torch.float32)
    return torch.einsum("ab,bhw->ahw", matrix, offsets)


def sample(stack: Tensor, positions: Tensor, mode: str = "bilinear", padding: str = "zeros") -> Tensor:
    """The stack at fractional (y, x) indices."""
    size = torch.tensor(stack.shape[1:]).view(2, 1, 1)
    grid = ((2 * positions + 1) / size - 1).flip(0).permute(1, 2, 0).float()
    return functional.grid_sample(stack[None].float(), grid[None], mode, padding, align_corners=False)[0]


def blur(stack: Tensor, sigma: float) -> Tensor:
    return blurred(stack[None], (0, sigma, sigma))[0]


def change_sharpness(random: Generator, stack: Tensor, max_sigma: float) -> Tensor:
    choice = random.random()
    if choice < 0.35:
        return blur(stack, random.uniform(0.4, max_sigma))
    if choice < 0.5:
        return stack + random.uniform(0.3, 1.2) * (stack - blur(stack, 1.0))
    return stack


def add_noise(random: Generator, stack: Tensor, max_deviation: float) -> Tensor:
    noise = torch.from_numpy(random.standard_normal(tuple(stack.shape), np.float32))
    if random.random() < 0.5:
        noise = 2 * blur(noise, random.uniform(0.5, 0.9))
    return stack + max_deviation * random.random() ** 2 * noise


def bend_contrast(random: Generator, stack: Tensor, strength: float) -> Tensor:
    """A random rising curve over values of about 0 to 1."""
    levels = np.concatenate([[0], np.cumsum(np.exp(strength * random.standard_normal(6)))])
    curve = torch.tensor(levels / levels[4], dtype=torch.float32)
    scaled = (stack * 4).clamp(0, 5.999)
    below = scaled.long()
    return torch.lerp(curve[below], curve[below + 1], scaled - below)
