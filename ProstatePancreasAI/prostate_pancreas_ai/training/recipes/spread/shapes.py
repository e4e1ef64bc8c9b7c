"""Random fields and places, for a whole batch of (samples, 1, depth, height, width) at once, on its device."""

import torch
from torch import Tensor
from torch.nn import functional


def uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """One number for each sample."""
    return low + (high - low) * torch.rand(len(like), 1, 1, 1, 1, device=like.device)


def normal(like: Tensor, deviation: float) -> Tensor:
    return deviation * torch.randn(len(like), 1, 1, 1, 1, device=like.device)


def smooth_noise(like: Tensor, knots: tuple[int, int, int], channels: int = 1) -> Tensor:
    """Of about unit deviation."""
    coarse = 1.8 * torch.randn(len(like), channels, *knots, device=like.device)
    return functional.interpolate(coarse, like.shape[2:], mode="trilinear", align_corners=True)


def box_mean(values: Tensor, slices: int, pixels: int) -> Tensor:
    values = values.float()
    for size in ((slices, 1, 1), (1, pixels, 1), (1, 1, pixels)):
        if max(size) > 1:
            values = functional.avg_pool3d(values, size, 1, [side // 2 for side in size], count_include_pad=False)
    return values


def positions(like: Tensor) -> list[Tensor]:
    """Each voxel's index along each axis, in shapes that broadcast."""
    depth, height, width = (torch.arange(size, device=like.device) for size in like.shape[2:])
    return [depth.view(1, 1, -1, 1, 1), height.view(1, 1, 1, -1, 1), width.view(1, 1, 1, 1, -1)]


def offsets_from_peak(score: Tensor) -> list[Tensor]:
    """From each sample's highest voxel to every voxel, along each axis."""
    peak = score.flatten(1).argmax(1).view(-1, 1, 1, 1, 1)
    _, height, width = score.shape[2:]
    centre = (peak // (height * width), peak // width % height, peak % width)
    return [along - at for along, at in zip(positions(score), centre, strict=True)]
