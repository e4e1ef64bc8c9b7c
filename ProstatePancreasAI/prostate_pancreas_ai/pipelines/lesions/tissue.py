"""The gland and its surroundings on one small grid, the rule that finds lesions there, and a network's input."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...imaging.checks.appearance import blurred
from ...imaging.registration import grid_around
from ...imaging.resample import resample
from ...imaging.volume import Grid, Volume
from ..base import Request
from ..findings.scales import on_tissue_scale

SEARCH_MARGIN_MM = 1.5
SIZE_MULTIPLE = 8
"""The network halves its input up to three times."""
CHANNELS = 18
_CONTEXT_MM = 6
_SLICE_MM = 3.0
_RULE_BLUR_MM = 1.5
_FEWEST_VOXELS = 30
# The spread of each sequence in a zone is never taken for less than this, so that a flat image stays flat.
_LEAST_SPREAD = 0.05


class Tissue(NamedTuple):
    """Arrays on one grid, whose middle column is the gland's midline. Intensities are on the tissue scale."""

    t2: np.ndarray
    adc: np.ndarray
    high_b: np.ndarray
    known: np.ndarray
    """From 0 to 1: the share of a voxel in which the diffusion has signal."""
    inside: np.ndarray
    """The same, for the gland."""
    peripheral: np.ndarray
    """The same, for the peripheral zone and whatever lies nearest to it."""


def working_grid(gland: Volume, pixel_mm: float) -> Grid:
    """Thin slices are joined, so that a neighbour is always about 3 mm away."""
    grid = grid_around(gland, pixel_mm, _CONTEXT_MM, SIZE_MULTIPLE // 2)
    joined = max(round(_SLICE_MM / grid.spacing[0]), 1)
    return Grid((-(-grid.shape[0] // joined), *grid.shape[1:]), grid.affine @ np.diag([1, 1, joined, 1]))


def averaged_onto(volume: Volume, grid: Grid) -> np.ndarray:
    """A finer volume is smoothed first, so that its noise is averaged and not sampled."""
    box = volume.grid.box_within(grid.corners(), _SLICE_MM)
    near = volume.cropped(box)
    sigmas = 0.35 * np.sqrt(np.maximum((grid.spacing / near.grid.spacing) ** 2 - 1, 0))
    return resample(near.with_array(ndimage.gaussian_filter(near.array.astype(np.float32), sigmas)), grid)


def _nearest_to_peripheral(request: Request, grid: Grid) -> np.ndarray:
    zones = request.earlier
    if zones is None:
        return np.zeros(grid.shape, np.float32)
    peripheral, central = (
        averaged_onto(Volume(zones.masks[name], zones.region.affine), grid)
        for name in ("peripheral_zone", "central_gland")
    )
    both = peripheral + central
    nearest = ndimage.distance_transform_edt(both < 0.05, grid.spacing, return_distances=False, return_indices=True)
    return (peripheral / np.maximum(both, 0.05))[tuple(nearest)]


def tissue_of(request: Request, grid: Grid) -> Tissue:
    """`request.earlier` holds the zones."""
    t2, adc, high_b = on_tissue_scale(request.scans, request.organ)
    known = averaged_onto(replace(adc, array=adc.array > 0), grid)
    # A blank neighbour must not darken the ADC at the gland's rim, where it would pass for a lesion.
    diffusivity = (averaged_onto(adc, grid) + 1.3e-3) / (known + 1e-3)
    inside = averaged_onto(request.organ, grid)
    zones = _nearest_to_peripheral(request, grid)
    return Tissue(averaged_onto(t2, grid), diffusivity, averaged_onto(high_b, grid), known, inside, zones)


def _scores_within_zones(values: np.ndarray, tissue: Tissue) -> np.ndarray:
    gland = (tissue.inside > 0.5) & (tissue.known > 0.5)
    scores = np.zeros_like(values)
    for share in (tissue.peripheral, 1 - tissue.peripheral):
        zone = gland & (share > 0.5)
        own = values[zone if zone.sum() >= _FEWEST_VOXELS else gland]
        if own.size:
            low, middle, high = np.percentile(own, [25, 50, 75]).tolist()
            scores += share * (values - middle) / max((high - low) / 1.349, _LEAST_SPREAD)
    return scores


def rule_map(tissue: Tissue, pixel_mm: float) -> np.ndarray:
    """Robust z-scores within each zone: high b, minus ADC, minus half of T2, blurred in plane."""
    t2, adc, high_b = (_scores_within_zones(values, tissue) for values in tissue[:3])
    return blurred(high_b - adc * tissue.known - t2 / 2, _RULE_BLUR_MM, np.full(2, pixel_mm))


def network_input(tissue: Tissue, rule: np.ndarray, pixel_mm: float) -> np.ndarray:
    """(slices, CHANNELS, rows, columns): each slice with its neighbours, its mirror image and a coarser scale."""
    adc = 2.5 * (tissue.adc - 1.3)
    high_b = 2.5 * np.log(tissue.high_b.clip(0.3))
    suspicion = rule.clip(-6, 15) / 3
    coarse, coarse_t2 = (blurred(image, 2.5, np.full(2, pixel_mm)) for image in (suspicion, tissue.t2))
    channels = [tissue.t2, adc, high_b, tissue.known, tissue.inside, tissue.peripheral, suspicion, coarse]
    channels += [coarse - coarse[..., ::-1], coarse_t2 - coarse_t2[..., ::-1]]
    for values in (suspicion, high_b, tissue.inside):
        padded = np.pad(values, ((1, 1), (0, 0), (0, 0)), "edge")
        channels += [padded[:-2], padded[2:]]
    from_midline_mm = pixel_mm * np.abs(np.arange(rule.shape[2]) - (rule.shape[2] - 1) / 2)
    areas = tissue.inside.sum((1, 2))
    height = (areas.cumsum() - areas / 2) / max(areas.sum(), 1)
    channels += [np.exp(-from_midline_mm / 8), 2 * height[:, None, None] - 1]
    return np.stack(np.broadcast_arrays(*channels), 1).astype(np.float32)
