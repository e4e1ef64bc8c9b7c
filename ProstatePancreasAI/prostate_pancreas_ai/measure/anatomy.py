"""What a mask's shape says about its meaning.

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


def zone_order(first: Mask, second: Mask, grid: Grid) -> str | None:
    """Whether the two can be the peripheral zone and the central gland: "as given", "reversed" or None."""
    if is_horseshoe(second, grid) and not is_horseshoe(first, grid):
        return "reversed" if _can_be_zones(second, first, grid) else None
    return "as given" if _can_be_zones(first, second, grid) else None


def _can_be_zones(peripheral: Mask, central: Mask, grid: Grid) -> bool:
    if central.count < _SMALLEST_CENTRAL_SHARE * (peripheral.count + central.count):
        return False
    outer, inner = sample_positions(peripheral, grid), sample_positions(central, grid)
    _, behind_mm, above_mm = outer.mean(0) - inner.mean(0)
    is_wide = outer[:, 0].std() >= _NARROW * inner[:, 0].std()
    # The seminal vesicles and the bladder lie above the gland, and the zones beside each other.
    is_level = abs(above_mm) <= 1.5 * (outer[:, 2].std() + inner[:, 2].std()) + 1
    is_behind = behind_mm > -inner[:, 1].std() / 2 or is_horseshoe(peripheral, grid)
    return bool(is_wide and is_level and is_behind)


def pancreas_order(first: Mask, second: Mask, grid: Grid) -> str | None:
    """Whether the two are the pancreas and its tumor "as given" or "reversed". The gland runs across the body."""
    first_mm, second_mm = (sample_positions(mask, grid)[:, 0].std() for mask in (first, second))
    return "reversed" if first_mm < _NARROW * second_mm and second_mm > 15 else "as given"


def is_too_small_for(organ: str, mask: Mask, grid: Grid) -> bool:
    """The size of a lesion. A slab of a few slices says nothing about the organ's size."""
    if np.min(np.array(grid.shape) * grid.spacing) < 30:
        return False
    longest_mm = np.max(np.array(mask.voxels.shape) * grid.spacing)
    return bool(longest_mm < (25 if organ == "prostate" else 50))
