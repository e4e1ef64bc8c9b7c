"""What a mask's shape can say against a meaning. It never gives one.

The limits lie in wide gaps between what training patients measure: 27 zone masks, 10 whole glands and 12 pancreases.
"""

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid

_MOST_SAMPLES = 20_000
# Peripheral zones fill at most 0.70 of their rows; central and whole glands over 0.96.
_SOLID = 0.85
# Central glands take 0.39 of the gland or more.
_SMALLEST_CENTRAL_SHARE = 0.25
# Zones spread over 0.67 of the gland's width or more; tumors over at most 0.35 of the pancreas's.
_NARROW = 0.5
_WIDEST_TUMOR_SPREAD_MM = 15
_THICKEST_SLAB_MM = 30
_SLENDER = 0.3
_PANCREAS_WIDTH_MM = (60, 230)


def sample_positions(mask: Mask, grid: Grid) -> np.ndarray:
    """LPS positions spread evenly over a mask that is not empty."""
    step = max(1, round((mask.count / _MOST_SAMPLES) ** (1 / 3)))
    indices = np.argwhere(mask.voxels[::step, ::step, ::step]) * step
    return grid.region(mask.box).positions(indices if len(indices) else np.argwhere(mask.voxels))


def _between_ends(voxels: np.ndarray, axis: int) -> np.ndarray:
    after_first = np.logical_or.accumulate(voxels, axis)
    before_last = np.flip(np.logical_or.accumulate(np.flip(voxels, axis), axis), axis)
    return after_first & before_last


def is_horseshoe(mask: Mask, grid: Grid) -> bool:
    """Hollow from left to right, as the peripheral zone is."""
    axial = AxialView(grid).apply(mask.voxels)
    return bool(mask.count < _SOLID * np.count_nonzero(_between_ends(axial, 2)))


def is_cut_from(piece: Mask, organ: Mask, axes: int) -> bool:
    """Whether the piece fills a hole or a dent in the organ: it has the organ on both sides, along so many axes."""
    inner = piece.over(organ.box) & ~organ.voxels
    if np.count_nonzero(inner) <= piece.count / 2:
        return False
    flanked = np.sum([_between_ends(organ.voxels, axis)[inner] for axis in range(3)], 0)
    return bool(np.count_nonzero(flanked >= axes) > piece.count / 2)


def boxes_touch(first: Mask, second: Mask) -> bool:
    """Whether the second reaches the first's box."""
    around = tuple(slice(part.start - 1, part.stop + 1) for part in first.box)
    return bool(second.over(around).any())


def are_zones_swapped(peripheral: Mask, central: Mask, grid: Grid) -> bool:
    return is_horseshoe(central, grid) and not is_horseshoe(peripheral, grid)


def can_be_zones(peripheral: Mask, central: Mask, grid: Grid) -> bool:
    if central.count < _SMALLEST_CENTRAL_SHARE * (peripheral.count + central.count):
        return False
    outer = sample_positions(peripheral, grid)
    inner = sample_positions(central, grid)
    _, behind_mm, above_mm = outer.mean(0) - inner.mean(0)
    is_wide = outer[:, 0].std() >= _NARROW * inner[:, 0].std()
    # The seminal vesicles and the bladder lie above the gland, and the zones beside each other.
    is_level = abs(above_mm) <= 1.5 * (outer[:, 2].std() + inner[:, 2].std()) + 1
    is_behind = behind_mm > -inner[:, 1].std() / 2 or is_horseshoe(peripheral, grid)
    return bool(is_wide and is_level and is_behind)


def _spread_mm(mask: Mask, grid: Grid) -> float:
    """From left to right."""
    return float(sample_positions(mask, grid)[:, 0].std()) if mask.count else 0.0


def is_tumor_like_pancreas(tumor: Mask, pancreas: Mask, grid: Grid) -> bool:
    """The gland runs across the body, and its tumor does not."""
    tumor_mm = _spread_mm(tumor, grid)
    return tumor_mm > _WIDEST_TUMOR_SPREAD_MM and _spread_mm(pancreas, grid) < _NARROW * tumor_mm


def has_shape_of_pancreas(mask: Mask, grid: Grid) -> bool:
    width_mm, _, height_mm = np.ptp(sample_positions(mask, grid), axis=0)
    narrowest_mm, widest_mm = _PANCREAS_WIDTH_MM
    is_slender = mask.count < _SLENDER * mask.voxels.size
    return bool(is_slender and narrowest_mm < width_mm < widest_mm and height_mm < 1.3 * width_mm)


def longest_side_mm(mask: Mask, grid: Grid) -> float:
    return float(np.max(np.array(mask.voxels.shape) * grid.spacing))


def is_slab(grid: Grid) -> bool:
    """A few slices say nothing about an organ's size."""
    return bool(np.min(np.array(grid.shape) * grid.spacing) <= _THICKEST_SLAB_MM)
