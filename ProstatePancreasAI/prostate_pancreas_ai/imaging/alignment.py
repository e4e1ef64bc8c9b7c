"""Bring segmentations onto one grid, by position, with nothing cropped away."""

from dataclasses import replace

import numpy as np

from .resample import resample
from .segments import FINGERPRINT_TAG, Mask, Segment, Segmentation
from .volume import Grid, Volume, check_size


def moved_mask(mask: Mask, source: Grid, target: Grid) -> Mask:
    """The mask on the target's lattice. Its box may reach outside the target."""
    if not mask.voxels.size:
        return mask
    region = source.region(mask.box)
    box = target.box_around(region.corners())
    check_size(target.region(box).shape, "A mask, on the reference's grid,")
    voxels = resample(Volume(mask.voxels, region.affine), target.region(box))
    if not voxels.any():
        # It fell between the voxel centres of a coarser grid.
        nearest = target.region(box).indices(region.positions(np.argwhere(mask.voxels))).round().astype(int)
        voxels[tuple(np.clip(nearest, 0, np.array(voxels.shape) - 1).T)] = True
    return Mask.of(voxels, box)


def _moved_segment(segment: Segment, source: Grid, target: Grid) -> Segment:
    """Another grid is no edit."""
    moved = replace(segment, mask=moved_mask(segment.mask, source, target))
    is_as_made = FINGERPRINT_TAG in segment.tags and segment.is_as_made(source)
    return moved.marked_as_made(target) if is_as_made else moved


def on_lattice(segmentation: Segmentation, grid: Grid) -> Segmentation:
    if segmentation.grid.matches(grid):
        return replace(segmentation, grid=grid)
    moved = (_moved_segment(segment, segmentation.grid, grid) for segment in segmentation.segments)
    return replace(segmentation, grid=grid, segments=tuple(moved))


def on_own_region(segmentation: Segmentation) -> Segmentation:
    """Grow the grid to hold whatever lies outside it, so that the segmentation can be written."""
    filled = segmentation.mask().box
    box = tuple(
        slice(min(p.start, 0), max(p.stop, size)) for p, size in zip(filled, segmentation.grid.shape, strict=True)
    )
    return segmentation.over(box)


def on_grid(segmentation: Segmentation, grid: Grid) -> Segmentation:
    """On exactly this grid, without what lies outside it."""
    moved = on_lattice(segmentation, grid).segments
    segments = tuple(replace(segment, mask=segment.mask.within(grid)) for segment in moved)
    return replace(segmentation, grid=grid, segments=segments)
