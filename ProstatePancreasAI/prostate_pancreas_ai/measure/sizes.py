"""Sizes of a finished segmentation."""

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid


def longest_axial_diameter_mm(mask: Mask, grid: Grid) -> float:
    """The longest distance between two voxel centres in one axial slice, plus one pixel."""
    from scipy.spatial.distance import pdist

    view = AxialView(grid.region(mask.box))
    longest = 0.0
    for plane in view.apply(mask.voxels):
        rows = np.flatnonzero(plane.any(1))
        # Only the two ends of a row can lie on the longest chord.
        columns = np.concatenate([plane[rows].argmax(1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(1)])
        ends = np.column_stack([np.zeros_like(columns), np.tile(rows, 2), columns])
        if rows.size:
            longest = max(longest, pdist(view.grid.positions(ends)).max() + view.grid.spacing[1:].mean())
    return float(longest)
