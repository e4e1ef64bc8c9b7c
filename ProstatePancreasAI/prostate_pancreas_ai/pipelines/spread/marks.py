"""From points and curves in patient space to the voxels that they mark."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from ...core.errors import InputError
from ...imaging.formats.markups import Curve, Point
from ...imaging.segments import Mask, Segment
from ...imaging.slices import FixedPoints, fixed_points
from ...imaging.volume import Grid
from ..prompted.prompts import includes
from .network import Mark

_MOST_POINTS_KEPT = 24


def _mask_at(indices: np.ndarray, grid: Grid) -> Mask:
    voxels = indices.round().astype(int)
    voxels = voxels[((voxels >= 0) & (voxels < grid.shape)).all(1)]
    if not len(voxels):
        raise InputError("A scribble or lasso lies outside the scan. Draw it on this volume.")
    low, high = voxels.min(0), voxels.max(0) + 1
    marked = np.zeros(high - low, bool)
    marked[tuple((voxels - low).T)] = True
    return Mask(tuple(map(slice, low.tolist(), high.tolist())), marked)


def _along(corners: np.ndarray) -> np.ndarray:
    pieces = [np.linspace(start, end, int(2 * np.abs(end - start).max()) + 2) for start, end in pairwise(corners)]
    return np.vstack([corners, *pieces])


def _enclosed(corners: np.ndarray) -> np.ndarray:
    """In the plane that fits the corners best, since a view may be tilted against the slices."""
    from skimage.draw import polygon

    centre = corners.mean(0)
    plane = np.linalg.svd(corners - centre, full_matrices=False)[2][:2]
    half_voxels = 2 * (corners - centre) @ plane.T
    low = half_voxels.min(0)
    inside = np.column_stack(polygon(*(half_voxels - low).T))
    return np.vstack([centre + (inside + low) / 2 @ plane, corners])


def mark_of(prompt: Point | Curve, grid: Grid) -> Mark:
    if isinstance(prompt, Point):
        return Mark(_mask_at(grid.indices(prompt.position)[None], grid), includes(prompt))
    size = np.array(grid.shape)
    corners = grid.indices(prompt.positions).clip(-size, 2 * size)
    is_lasso = prompt.closed and len(corners) > 2
    return Mark(_mask_at(_enclosed(corners) if is_lasso else _along(corners), grid), includes(prompt), not is_lasso)


def to_remember(mark: Mark, grid: Grid) -> FixedPoints:
    voxels = np.argwhere(mark.mask.voxels)
    some = voxels[:: -(-len(voxels) // _MOST_POINTS_KEPT)]
    return FixedPoints(grid.region(mark.mask.box).positions(some), mark.includes)


def remembered_marks(segment: Segment, grid: Grid) -> list[Mark]:
    """Those of its earlier marks that have not been painted over since."""
    marks = []
    for positions, are_inside in fixed_points(segment):
        with suppress(InputError):
            marked = _mask_at(grid.indices(positions), grid)
            outside = marked.without(segment.mask)
            marks.append(Mark(marked.without(outside) if are_inside else outside, are_inside))
    return [mark for mark in marks if mark.mask.count]
