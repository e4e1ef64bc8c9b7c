"""Real findings set into other men's glands: a test that owes nothing to the simulation's shapes."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ....imaging.volume import Grid
from ....measure.detection import match_points
from ....pipelines.findings.patches import FINDING_PATCHES, Patch
from ....pipelines.lesions.finder import LesionFinder, blended, outlined
from ....pipelines.lesions.tissue import Tissue, rule_map
from .finder import searched_in
from .simulation import LEAST_ADC, on_scale, place_for

_PER_GLAND = 2
_WHOLE_WITHIN_MM = 5.0
_GONE_AT_MM = 8.0
_IN_SLICES = {-1: 0.4, 0: 1.0, 1: 0.4}
_MARKED_PIXEL = np.array([3, 4])


def _set_in(tissue: Tissue, grid: Grid, patch: Patch, centre: np.ndarray) -> Tissue:
    """The patch's contrast against its own normal tissue, fading out at its rim."""
    t2, adc, high_b = on_scale(patch)
    is_tissue = adc > LEAST_ADC
    contrasts = [t2 - np.percentile(t2[is_tissue], 65)]
    contrasts += [
        np.log(picture.clip(0.3) / np.percentile(picture.clip(0.3)[is_tissue], at))
        for picture, at in ((adc, 70), (high_b, 35))
    ]
    offsets_mm = (np.indices(grid.shape[1:]) - centre[1:, None, None]) * grid.spacing[1:, None, None]
    window = np.interp(np.linalg.norm(offsets_mm, axis=0), [_WHOLE_WITHIN_MM, _GONE_AT_MM], [1, 0])
    places = offsets_mm / FINDING_PATCHES[1][1] + _MARKED_PIXEL[:, None, None]
    across = np.array([_IN_SLICES.get(k - centre[0], 0) for k in range(grid.shape[0])])[:, None, None]
    weight = across * window * np.minimum(2 * tissue.inside, 1)
    t2, adc, high_b = (
        (weight * ndimage.map_coordinates(contrast * is_tissue, places, order=1)).astype(np.float32)
        for contrast in contrasts
    )
    return tissue._replace(t2=tissue.t2 + t2, adc=tissue.adc * np.exp(adc), high_b=tissue.high_b * np.exp(high_b))


def transplants_found(
    finder: LesionFinder, shares: Sequence[float], bed: Tissue, grid: Grid, patches: list[Patch], random: Generator
) -> np.ndarray:
    """For each patch and each share of the rule, whether an outline came within 3 mm of the radiologist's point."""
    settings = finder.settings
    found = []
    searched = searched_in(bed, grid, settings.margin_mm)
    for start in range(0, len(patches), _PER_GLAND):
        tissue = bed
        points = []
        for patch in patches[start : start + _PER_GLAND]:
            if (centre := place_for(patch.anterior, bed, random, searched)) is not None:
                tissue = _set_in(tissue, grid, patch, centre)
                points.append(grid.positions(centre))
        rule = rule_map(tissue, settings.pixel_mm)
        network = finder.network_odds(tissue, rule)
        answers = [
            outlined(np.where(searched, blended(network, rule, share), -np.inf), grid, settings)[0] for share in shares
        ]
        found += [[match_points([point], lesions).hits for lesions in answers] for point in points]
    return np.array(found, bool).reshape(-1, len(shares))
