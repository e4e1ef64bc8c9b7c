"""Simulated lesions in real glands, with the contrast of real findings."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from ....imaging.checks.appearance import blurred
from ....imaging.resample import resize
from ....imaging.volume import Grid
from ....pipelines.findings.patches import Patch
from ....pipelines.findings.scales import CURVES
from ....pipelines.lesions.tissue import Tissue
from .finder import Example

# ADC in 1e-3 mm²/s. Ranks under this are the blanked background, and no lesion's.
LEAST_ADC = 0.4
_PERIPHERAL_SHARE = 0.7
_RADIUS_MM = 4.2
_RADIUS_SPREAD = 0.35
_RADIUS_LIMITS_MM = (2.2, 11.0)


@dataclass(frozen=True)
class Look:
    """A finding's core on the tissue scale, and how it differs from the normal tissue in its patch."""

    adc: float
    adc_ratio: float
    high_b_ratio: float
    t2_drop: float
    anterior: bool


def on_scale(patch: Patch) -> list[np.ndarray]:
    """T2, ADC and high b, each on the ADC's pixels."""
    shape = patch.pictures[1].shape
    return [resize(curve.value(picture), shape) for curve, picture in zip(CURVES.values(), patch.pictures, strict=True)]


def look_of(patch: Patch) -> Look | None:
    """None where the patch shows too little tissue, or its volume was not blanked as the curves assume."""
    t2, adc, high_b = on_scale(patch)
    is_tissue = adc > LEAST_ADC
    is_central = np.pad(np.ones((4, 4), bool), ((2, 2), (2, 2)))
    if (is_tissue & is_central).sum() < 8 or np.median(high_b[is_tissue]) < 0.3:
        return None
    suspicion = np.where(is_tissue & is_central, high_b / np.maximum(adc, LEAST_ADC), 0)
    core = suspicion >= np.sort(suspicion, None)[-3]
    return Look(
        float(adc[core].mean()),
        float(adc[core].mean() / np.percentile(adc[is_tissue], 70)),
        float(high_b[core].mean() / max(np.percentile(high_b[is_tissue], 35), 0.3)),
        float(np.percentile(t2[is_tissue], 65) - t2[core].mean()),
        patch.anterior,
    )


def place_for(anterior: bool, tissue: Tissue, random: Generator, free: np.ndarray) -> np.ndarray | None:
    """The index of a voxel where such a finding could lie."""
    gland = (tissue.inside > 0.7) & (tissue.known > 0.7)
    if anterior:
        depth = gland.cumsum(1) / np.maximum(gland.sum(1, keepdims=True), 1)
        zone = (depth < 0.3) & (tissue.peripheral < 0.5)
    else:
        zone = (tissue.peripheral > 0.5) == (random.random() < _PERIPHERAL_SHARE)
    places = np.argwhere(gland & free & zone)
    return places[random.integers(len(places))] if len(places) else None


def _shape(tissue: Tissue, grid: Grid, centre: np.ndarray, random: Generator) -> np.ndarray:
    """A lumpy ellipsoid that keeps to the gland, and mostly to its own zone."""
    radius_mm = np.clip(_RADIUS_MM * np.exp(random.normal(0, _RADIUS_SPREAD)), *_RADIUS_LIMITS_MM)
    stretch = np.exp(random.normal(0, 0.25))
    angle = random.uniform(0, np.pi)
    k, j, i = ((along - at) * mm for along, at, mm in zip(np.ogrid[grid.box], centre, grid.spacing, strict=True))
    long = j * np.cos(angle) + i * np.sin(angle)
    short = i * np.cos(angle) - j * np.sin(angle)
    lumps = 1 + 0.12 * np.sin(3 * np.arctan2(long, short) + random.uniform(0, 7))
    flat = (((long / stretch) ** 2 + (short * stretch) ** 2) * lumps).astype(np.float32)
    distance_mm = np.sqrt(flat + ((k + random.uniform(-1, 1)) ** 2).astype(np.float32))
    crossed = np.abs(tissue.peripheral - tissue.peripheral[tuple(centre)])
    share = expit((float(radius_mm) - distance_mm) / random.uniform(0.4, 1.0)) * (1 - random.uniform(0, 0.8) * crossed)
    return share * np.minimum(2 * tissue.inside, 1) * (share > 0.02)


def with_lesions(bed: Example, grid: Grid, looks: list[Look], count: int, random: Generator) -> Example:
    t2, adc, high_b = (values.copy() for values in bed.tissue[:3])
    lesions = bed.lesions.copy()
    pixels = grid.spacing[1:]
    for _ in range(count):
        look = looks[random.integers(len(looks))]
        centre = place_for(look.anterior, bed.tissue, random, (lesions == 0) & (bed.counted > 0))
        if centre is None:
            continue
        share = _shape(bed.tissue, grid, centre, random)
        touched = share.any((1, 2))
        # Diffusion is blurred, and the look was measured after that blur.
        soft = blurred(share[touched], 1.0, pixels)
        soft /= max(soft.max(), 0.6)
        was = [np.average(values[touched], weights=soft) for values in (t2, adc, high_b)]
        # Halfway between the finding's own ADC and its contrast, since the curve holds only on average.
        targets = (
            max(min(was[0], 0.3) - look.t2_drop, -1.3) - 0.1,
            min(np.sqrt(look.adc * look.adc_ratio * was[1]), 0.92 * was[1]),
            max(was[2], 0.9) * np.sqrt(look.high_b_ratio * max(look.high_b_ratio, 1)) ** random.uniform(0.6, 1),
        )
        for values, weight, old, new in zip((t2, adc, high_b), (share[touched], soft, soft), was, targets, strict=True):
            grain = random.uniform(0.3, 0.7) * (values[touched] - old)
            values[touched] += weight * (new + grain - values[touched])
        lesions = np.maximum(lesions, share)
    return Example(bed.tissue._replace(t2=t2, adc=adc, high_b=high_b), lesions, bed.counted)
