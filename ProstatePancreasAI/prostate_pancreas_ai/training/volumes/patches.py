"""A patch's random place in a volume, and the voxels that lie there.

MONAI's elastic transform takes longer for one patch than a whole training step, so the warp is made here: on a few
control points, which are then interpolated.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

_CONTROL_POINTS = (4, 6, 8)


@dataclass(frozen=True)
class PatchGrid:
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]

    @property
    def size_mm(self) -> np.ndarray:
        return np.multiply(self.shape, self.spacing_mm)

    def coarser(self, factor: float) -> "PatchGrid":
        return PatchGrid(self.shape, tuple(factor * step for step in self.spacing_mm))


@dataclass(frozen=True)
class Deformation:
    """Standard deviations."""

    turn_degrees: tuple[float, float, float] = (9, 6, 6)
    """About each of the array's axes."""
    zoom: float = 0.09
    stretch: float = 0.08
    bend_mm: float = 3.0


def random_offsets(random: Generator, grid: PatchGrid, deformation: Deformation) -> np.ndarray:
    """Millimetres from the patch's centre, as (depth, height, width, 3) control points."""
    half_mm = (grid.size_mm - grid.spacing_mm) / 2
    axes = [np.linspace(-half, half, count) for half, count in zip(half_mm, _CONTROL_POINTS, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    points += random.normal(0, deformation.bend_mm * random.uniform(0.3, 1.5), points.shape)
    points *= np.exp(random.normal(0, deformation.zoom) + random.normal(0, deformation.stretch, 3))
    turn = Rotation.from_rotvec(random.normal(0, deformation.turn_degrees), degrees=True)
    return points @ turn.as_matrix().T


def interpolated(control_points: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """The position of every voxel, as (3, depth, height, width)."""
    positions = torch.from_numpy(control_points).float().movedim(-1, 0)
    for count in shape:
        known = positions.shape[1]
        weights = (1 - (torch.linspace(0, known - 1, count) - torch.arange(known)[:, None]).abs()).clamp_min(0)
        positions = positions.movedim(1, -1) @ weights
    return positions


def nearest(array: np.ndarray, indices: Tensor) -> np.ndarray:
    """Beyond the array, its border goes on."""
    flat = torch.zeros(indices.shape[1:], dtype=torch.int32)
    for along_axis, size in zip(indices, array.shape, strict=True):
        flat.mul_(size).add_(along_axis.clamp(0, size - 1).add_(0.5).int())
    return array.take(flat.numpy())


def linear(channels: np.ndarray, indices: Tensor) -> Tensor:
    """Of (channels, depth, height, width). Beyond the array, its border goes on."""
    last = np.array(channels.shape[1:]) - 1
    low = np.clip(indices.amin((1, 2, 3)).numpy().astype(int), 0, last)
    high = np.clip(indices.amax((1, 2, 3)).numpy().astype(int) + 1, low, last) + 1
    near = channels[:, low[0] : high[0], low[1] : high[1], low[2] : high[2]]
    unit = [(indices[axis] - low[axis] + 0.5) * (2 / (high[axis] - low[axis])) - 1 for axis in (2, 1, 0)]
    volume = torch.from_numpy(near.astype(np.float32))
    return functional.grid_sample(volume[None], torch.stack(unit, -1)[None], "bilinear", "border", False)[0]


def beyond_ends(indices: Tensor, slices: int) -> np.ndarray:
    """The voxels of a patch that lie above or below the scan."""
    return ((indices[0] - (slices - 1) / 2).abs() > slices / 2).numpy()
