"""From a map of log odds to outlined lesions."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...imaging.segments import Mask, relative_box
from ...imaging.volume import Box, Grid
from ...measure.lesions import Lesion

# A lesion ends where it is less likely than not. A doubtful one has no such edge, and ends this far under its peak.
_LEAST_DROP = 1.5
_REACH_MM = 30.0
_DOUBTFUL_REACH_MM = 8.0
_APART_MM = 3.0
_MARK_MM = 2.0
_MARK_SLACK_MM = 3.0
_SMALLEST_ML = 0.02
_LEAST_SHARE_ML = 0.15
_MOST_PEAKS = 200


def _around(grid: Grid, index: np.ndarray, reach_mm: float) -> tuple[Box, np.ndarray]:
    """The voxels near an index, and the distance of each in millimetres."""
    box = grid.box_within(grid.positions(index)[None], reach_mm)
    offsets = ((along - at) * mm for along, at, mm in zip(np.ogrid[box], index, grid.spacing, strict=True))
    return box, np.sqrt(sum(offset**2 for offset in offsets))


def _grown(odds: np.ndarray, grid: Grid, seed: np.ndarray, free: np.ndarray) -> Mask:
    height = odds[tuple(seed)]
    reach_mm = _REACH_MM if height > 0 else _DOUBTFUL_REACH_MM
    box, distances = _around(grid, seed, reach_mm)
    pieces = ndimage.label(free[box] & (odds[box] >= min(0, height - _LEAST_DROP)) & (distances <= reach_mm))[0]
    return Mask.of(pieces == pieces[tuple(seed - [part.start for part in box])], box)


def _highest(mask: Mask, odds: np.ndarray, count: int) -> Mask:
    """The part of a mask around its peak, with at most `count` voxels."""
    if mask.count <= count:
        return mask
    values = np.where(mask.voxels, odds[mask.box], -np.inf)
    pieces = ndimage.label(values >= np.sort(values, None)[-count])[0]
    return Mask.of(pieces == pieces.flat[values.argmax()], mask.box)


def _centre(mask: Mask, odds: np.ndarray, grid: Grid) -> np.ndarray:
    """On the peak's slice. Unlike the peak, it does not jump between two spots of nearly one height."""
    values = np.where(mask.voxels, odds[mask.box], -np.inf)
    peak = np.unravel_index(values.argmax(), values.shape)
    centre = np.array([peak[0], *ndimage.center_of_mass(np.exp(values[peak[0]] - values[peak]))])
    is_inside = mask.voxels[tuple(centre.round().astype(int))]
    return grid.region(mask.box).positions(centre if is_inside else np.array(peak))


def _peaks(odds: np.ndarray, least: float) -> np.ndarray:
    is_peak = (odds == ndimage.maximum_filter(odds, 3)) & (odds > least)
    return np.argwhere(is_peak)[np.argsort(-odds[is_peak], kind="stable")[:_MOST_PEAKS]]


def outline_peaks(odds: np.ndarray, grid: Grid, most: int, least_odds: float) -> list[Lesion]:
    """The highest first, with its log odds as its score. No two touch, even at a corner."""
    free = np.isfinite(odds)
    lesions = list[Lesion]()
    gap = 2 * np.maximum(np.round(_APART_MM / grid.spacing), 1).astype(int) + 1
    for seed in _peaks(odds, least_odds):
        if len(lesions) < most and free[tuple(seed)]:
            mask = _grown(odds, grid, seed, free & (odds <= odds[tuple(seed)]))
            if mask.count * grid.voxel_ml >= _SMALLEST_ML:
                lesions.append(Lesion(mask, grid, float(odds[tuple(seed)]), peak=_centre(mask, odds, grid)))
                near = grid.box_within(grid.region(mask.box).corners(), 2 * max(_APART_MM, *grid.spacing))
                free[near] &= ~ndimage.maximum_filter(mask.over(near), gap)
    return lesions


def within_volume(lesions: list[Lesion], odds: np.ndarray, most_ml: float) -> list[Lesion]:
    """The larger outlines are drawn tighter until all fit. A first lesion that is likelier than not stays whole."""
    if not lesions:
        return []
    whole = lesions[:1] if (lesions[0].score or 0) > 0 else []
    others = lesions[len(whole) :]
    voxel_ml = lesions[0].grid.voxel_ml
    left_ml = most_ml - sum(lesion.volume_ml for lesion in whole)
    share_ml = most_ml
    for done, volume_ml in enumerate(sorted(lesion.volume_ml for lesion in others)):
        share_ml = max(left_ml / (len(others) - done), _LEAST_SHARE_ML)
        if volume_ml > share_ml:
            break
        left_ml -= volume_ml
    masks = [_highest(lesion.mask, odds, max(int(share_ml / voxel_ml), 1)) for lesion in others]
    tighter = zip(others, masks, strict=True)
    return whole + [replace(lesion, mask=mask, peak=_centre(mask, odds, lesion.grid)) for lesion, mask in tighter]


def outline_at(odds: np.ndarray, grid: Grid, position: np.ndarray) -> Lesion:
    """The lesion at a marked point, with the log odds of its highest voxel nearby. It always holds the point."""
    index = grid.indices(position).round().astype(int).clip(0, np.array(grid.shape) - 1)
    box, distances = _around(grid, index, _MARK_SLACK_MM)
    own_slice = np.ogrid[box][0] == index[0]
    masks = [Mask.of((distances <= _MARK_MM) & own_slice, box)]
    near = np.where(distances <= _MARK_SLACK_MM, odds[box], -np.inf)
    if np.isfinite(near.max()):
        seed = np.unravel_index(near.argmax(), near.shape) + np.array([part.start for part in box])
        masks.append(_grown(odds, grid, seed, np.isfinite(odds)))
    joined = Mask.union(masks)
    pieces = ndimage.label(joined.voxels, np.ones((3, 3, 3)))[0]
    own = pieces[relative_box(tuple(slice(at, at + 1) for at in index), joined.box)]
    return Lesion(Mask.of(pieces == own, joined.box), grid, float(near.max()), peak=position)
