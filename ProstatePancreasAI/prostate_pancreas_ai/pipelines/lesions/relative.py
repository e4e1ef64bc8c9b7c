"""Lesions that end where the probability falls to a share of their peak, as in the PI-CAI and PANORAMA baselines."""

import numpy as np
from scipy import ndimage

from ...imaging.segments import Mask
from ...imaging.volume import Grid
from ...measure.lesions import Lesion

_PEAK_TO_EDGE = 2.5
_SPECK_VOXELS = 10
_FAINTEST = 0.01
_FIRST_TO_LAST = 5
_TOUCHING = np.ones((3, 3, 3), bool)


def strongest_candidate(probability: np.ndarray, grid: Grid) -> Lesion | None:
    """Of the pieces above a share of the highest value, the highest that is no speck."""
    above = Mask.of((probability >= probability.max() / _PEAK_TO_EDGE) & (probability > 0))
    if not above.count:
        return None
    pieces = ndimage.label(above.voxels, _TOUCHING)[0]
    is_sizeable = np.bincount(pieces.ravel()) > _SPECK_VOXELS
    is_sizeable[0] = False
    if not is_sizeable.any():
        return None
    highest = pieces.flat[(probability[above.box] * is_sizeable[pieces]).argmax()]
    return Lesion.scored(Mask.of(pieces == highest, above.box), grid, probability)


def candidates(probability: np.ndarray, grid: Grid, most: int) -> list[Lesion]:
    """The highest first. What touches an earlier one is its rim, and is dropped."""
    left = probability.copy()
    taken = np.zeros(left.shape, bool)
    found = list[Lesion]()
    faintest = _FAINTEST
    while len(found) < most and left.max() >= faintest and (lesion := strongest_candidate(left, grid)):
        mask = lesion.mask
        left[mask.box][mask.voxels] = 0
        if not taken[mask.box][mask.voxels].any() and (lesion.score or 0) >= faintest:
            found.append(lesion)
            faintest = max(faintest, (found[0].score or 0) / _FIRST_TO_LAST)
            around = grid.box_within(grid.region(mask.box).corners(), grid.spacing.max())
            taken[around] |= ndimage.maximum_filter(mask.over(around), 3)
    return found
