"""Ducts and vessels: how wide one is, and how far a tumor reaches around one."""

import numpy as np

from ..imaging.segments import Mask, box_shape
from ..imaging.volume import AxialView, Grid
from .sizes import share_at

_FINE_MM = 0.2
_RAYS = 120
# Outlines that were drawn apart seldom meet exactly.
_CONTACT_MM = 1.0
# More than the aorta's radius, so that its axis is found beside any tumor.
_AROUND_TUMOR_MM = 35
_SECTIONS_APART_MM = 2.0
_GAP_STEP_MM = 0.1
_FLANK_VOXELS = np.linspace(0.5, 2, 8)
"""Gaps that are wide enough to be measured, and show how the tumor curves away."""


def greatest_width_mm(tube: Mask, grid: Grid) -> float | None:
    """The largest circle that fits on an axial slice. However a tube is cut, that circle has the tube's own width."""
    from scipy import ndimage

    if tube.count < 2:
        return None
    view = AxialView(grid.region(tube.box))
    widest = 0.0
    pixel_mm = view.grid.spacing[1:]
    factors = np.ceil(pixel_mm / _FINE_MM)
    for plane in view.apply(tube.voxels):
        for box in ndimage.find_objects(plane.view(np.uint8)):
            fine = ndimage.zoom(
                np.pad(plane[box], 1).astype(np.float32), factors, order=1, mode="nearest", grid_mode=True
            )
            widest = max(widest, 2 * ndimage.distance_transform_edt(fine >= 0.5, pixel_mm / factors).max())
    return float(widest)


def _cubes_near(vessel: Mask, tumor: Mask, grid: Grid) -> Grid | None:
    """Small cubes, along the patient's axes, over the part of the vessel that is near the tumor."""
    own, near = (grid.region(mask.box).corners().round(3) for mask in (vessel, tumor))
    step_mm = float(np.clip(grid.spacing.min(), 0.8, 1.2))
    low = np.maximum(own.min(0) - 2 * step_mm, near.min(0) - _AROUND_TUMOR_MM)
    high = np.minimum(own.max(0) + 2 * step_mm, near.max(0) + _AROUND_TUMOR_MM)
    affine = np.diag([step_mm, step_mm, step_mm, 1])
    affine[:3, 3] = low
    return Grid(tuple(((high - low)[::-1] / step_mm).astype(int) + 1), affine) if (high > low).all() else None


def _dent_mm(gaps_mm: np.ndarray, least_gap_mm: float, radius_mm: float, voxel_mm: float) -> float:
    """How deep the vessel lies in the tumor, by the tumor's flanks. Voxels make any touch look like an arc."""
    flank_mm = least_gap_mm + _FLANK_VOXELS * voxel_mm
    cosines = np.cos(np.pi * (gaps_mm <= flank_mm[:, None] + 1e-6).mean(1))
    # Against this ratio, the half arc's cosine has a slope of 1 beside a flat tumor, and of 0 where it ends square.
    ratios = (radius_mm + least_gap_mm) / (radius_mm + flank_mm)
    slope = np.clip(np.polyfit(ratios, cosines, 1)[0], 0, 1)
    return float(radius_mm * (1 - cosines.mean() - slope * (1 - ratios.mean())))


def _arc_of_contact(gaps_mm: np.ndarray, radius_mm: float, voxel_mm: float) -> float:
    """From each ray's gap between wall and tumor."""
    near = gaps_mm[gaps_mm <= _CONTACT_MM + voxel_mm / 2 + 1e-6]
    if not len(near) or _dent_mm(gaps_mm, float(np.quantile(near, 0.25)), radius_mm, voxel_mm) < voxel_mm / 2:
        return 0.0
    # The contact ends where the gap grows beyond what it is along the contact.
    return 360 * np.count_nonzero(near <= np.median(near) + voxel_mm / 2) / _RAYS


def _degrees_on_section(
    vessel: Mask, tumor: Mask, grid: Grid, centre: np.ndarray, plane: np.ndarray, reach_mm: float
) -> float:
    """Rays run from the centre to the wall, and count where they meet the tumor there."""
    angles = (np.arange(_RAYS) + 0.5) * 2 * np.pi / _RAYS
    radii = np.arange(0, reach_mm, _GAP_STEP_MM)
    directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane
    for _ in range(2):
        outside = share_at(vessel, grid, centre + directions[:, None] * radii[:, None]) < 0.5
        # A ray that finds no wall runs down a branch.
        has_wall = outside.any(1)
        if not has_wall.any():
            return 0.0
        walls = centre + directions * radii[outside.argmax(1)][:, None]
        centre = walls[has_wall].mean(0)
    voxel_mm = float(grid.spacing.min())
    beyond = np.arange(0, _CONTACT_MM + (0.5 + _FLANK_VOXELS[-1]) * voxel_mm, _GAP_STEP_MM)
    in_tumor = share_at(tumor, grid, walls[:, None] + directions[:, None] * beyond[:, None]) >= 0.5
    gaps_mm = np.where(in_tumor.any(1) & has_wall, beyond[in_tumor.argmax(1)], np.inf)
    radius_mm = float(np.median(np.linalg.norm(walls[has_wall] - centre, axis=1)))
    return _arc_of_contact(gaps_mm, radius_mm, voxel_mm)


def contact_degrees(vessel: Mask, tumor: Mask, grid: Grid) -> float:
    """The most of the vessel's circumference that touches the tumor, on sections across the vessel's own axis."""
    from scipy import ndimage
    from scipy.spatial import KDTree

    margins = np.ceil(2 * _CONTACT_MM / grid.spacing).astype(int) + 1
    around = tuple(slice(part.start - more, part.stop + more) for part, more in zip(tumor.box, margins, strict=True))
    cubes = _cubes_near(vessel, tumor, grid) if all(box_shape(tumor.box)) and vessel.over(around).any() else None
    if cubes is None:
        return 0.0
    inside = share_at(vessel, grid, cubes.positions(np.moveaxis(np.indices(cubes.shape), 0, -1))) >= 0.5
    step_mm = cubes.spacing[0]
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside, step_mm), 0.7)
    is_axis = inside & (depth >= ndimage.maximum_filter(depth, 3) - 0.3 * step_mm)
    centres = cubes.positions(np.argwhere(is_axis))
    radii = depth[is_axis] + step_mm / 2
    gaps, _ = KDTree(grid.region(tumor.box).positions(np.argwhere(tumor.voxels))).query(centres)
    near = np.flatnonzero(gaps <= 1.5 * radii + _CONTACT_MM + grid.spacing.max())
    _, spaced = np.unique((centres[near] / _SECTIONS_APART_MM).round(), axis=0, return_index=True)
    lumen = KDTree(cubes.positions(np.argwhere(inside)))
    most = 0.0
    for centre, radius in zip(centres[near[spaced]], radii[near[spaced]], strict=True):
        stretch = lumen.data[lumen.query_ball_point(centre, 3 * radius + 2)]
        _, axes = np.linalg.eigh(np.cov(stretch, rowvar=False, bias=True))
        most = max(most, _degrees_on_section(vessel, tumor, grid, centre, axes[:, :2].T, 3 * radius + 3))
    return most
