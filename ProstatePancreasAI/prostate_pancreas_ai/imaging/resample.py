"""Moving voxels between grids, by position."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from .volume import Box, Grid, Volume


def resample(
    volume: Volume, grid: Grid, nearest: bool = False, fill: float = 0, interpolator: int = sitk.sitkLinear
) -> np.ndarray:
    """The volume's values at the voxel centres of `grid`."""
    if volume.grid.matches(grid):
        return volume.array
    is_mask = volume.array.dtype == bool
    # Working in index space lets either grid be sheared.
    to_source = np.linalg.inv(volume.affine) @ grid.affine
    transform = sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist())
    moved = sitk.Resample(
        sitk.GetImageFromArray(volume.array.view(np.uint8) if is_mask else volume.array),
        size=[int(size) for size in grid.shape[::-1]],
        transform=transform,
        interpolator=sitk.sitkNearestNeighbor if nearest or is_mask else interpolator,
        defaultPixelValue=fill,
    )
    return sitk.GetArrayFromImage(moved).astype(volume.array.dtype, copy=False)


def _resample_axis(array: np.ndarray, axis: int, positions: np.ndarray, step: float) -> np.ndarray:
    """Linear interpolation that averages when it shrinks, and gives zero outside the array."""
    size = array.shape[axis]
    reach = max(1.0, step)
    first = int(np.clip(positions[0] - reach, 0, size - 1))
    last = int(np.clip(positions[-1] + reach + 1, first + 1, size))
    weights = np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(first, last)) / reach)
    weights[(positions < -0.501) | (positions > size - 0.499)] = 0
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-9)
    near = np.moveaxis(array, axis, 0)[first:last].astype(np.float32, copy=False)
    return np.moveaxis(np.tensordot(weights.astype(np.float32), near, 1), 0, axis)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Evenly spaced samples along an array's own axes, in that array's indices."""

    start: np.ndarray
    step: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def around(cls, centre: np.ndarray, step: np.ndarray, shape: tuple[int, ...]) -> "Lattice":
        return cls(centre - step * (np.array(shape) - 1) / 2, step, shape)

    def sample(self, array: np.ndarray) -> np.ndarray:
        near = self.reach(array.shape)
        array = array[near]
        inside = Lattice(self.start - [part.start for part in near], self.step, self.shape)
        for axis in range(array.ndim):
            array = inside.along(array, axis)
        return array

    def along(self, array: np.ndarray, axis: int) -> np.ndarray:
        """Sample one axis, and leave the others as they are."""
        positions = self.start[axis] + self.step[axis] * np.arange(self.shape[axis])
        return _resample_axis(array, axis, positions, self.step[axis])

    def sample_part(self, part: Volume, grid: Grid) -> np.ndarray:
        """Sample a volume that was cut from `grid`, the grid whose indices this lattice uses."""
        return Lattice(self.start - grid.indices(part.affine[:3, 3]), self.step, self.shape).sample(part.array)

    def paste(self, values: np.ndarray, box: Box) -> np.ndarray:
        """Bring sampled values back to the voxels of `box`."""
        for axis, part in enumerate(box):
            positions = (np.arange(part.start, part.stop) - self.start[axis]) / self.step[axis]
            values = _resample_axis(values, axis, positions, 1 / self.step[axis])
        return values

    def reach(self, shape: tuple[int, ...]) -> Box:
        """The voxels that have a say in the samples."""
        low = np.maximum(np.floor(self.start - self.step), 0)
        high = np.minimum(np.ceil(self.start + self.step * np.array(self.shape)) + 1, shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def part(self, box: Box) -> "Lattice":
        """The samples in a box of them."""
        return Lattice.around(self.extent(box)[0], self.step, tuple(part.stop - part.start for part in box))

    def extent(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the size, in the array's indices, of a box of samples."""
        low, high = np.array([[part.start, part.stop] for part in box]).T
        return self.start + self.step * (low + high - 1) / 2, self.step * (high - low)


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same field of view on another number of pixels."""
    size = np.array(image.shape)
    return Lattice.around((size - 1) / 2, size / shape, shape).sample(image)
