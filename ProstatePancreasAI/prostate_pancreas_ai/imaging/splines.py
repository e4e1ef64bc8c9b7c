"""Spline interpolation, as other projects' models expect their scans."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from .resample import resample
from .volume import Grid, Volume


def spline_matrix(positions: np.ndarray, size: int, order: int, mode: str = "nearest") -> np.ndarray:
    """Takes the `size` values along an axis to those at the positions."""
    columns = [ndimage.map_coordinates(unit, positions[None], order=order, mode=mode) for unit in np.eye(size)]
    matrix = np.stack(columns, 1)
    # A cubic spline's tails would be denormal numbers, which are very slow to multiply.
    return np.where(np.abs(matrix) > 1e-10, matrix, 0).astype(np.float32)


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Applied to the last three axes, beginning with the one that shrinks most."""
    values = array.astype(np.float32, copy=False)
    for axis, matrix in sorted(zip((-3, -2, -1), matrices, strict=True), key=lambda pair: np.divide(*pair[1].shape)):
        if not np.array_equal(matrix, np.eye(matrix.shape[1])):
            values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values


def cubic(volume: Volume, grid: Grid) -> Volume:
    """Zero outside the volume. ITK does this one, since its rounding shows in an image with few grey levels."""
    return Volume(resample(volume, grid, interpolator=sitk.sitkBSpline), grid.affine)


def respaced(grid: Grid, spacing_mm: Sequence[float]) -> Grid:
    """From the same first voxel, over about the same field of view."""
    steps = np.array(spacing_mm) / grid.spacing
    return Grid(tuple(max(round(size), 1) for size in grid.shape / steps), grid.affine @ np.diag([*steps[::-1], 1]))
