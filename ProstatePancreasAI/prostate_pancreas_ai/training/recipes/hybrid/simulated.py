"""SIMULATED tissue maps and lesions, laid into real prostate anatomy. No real hybrid MRI was available."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ....imaging.resample import resample
from ....imaging.volume import Volume
from ....pipelines.hadamard import tissue_mask
from ..bias.synthetic_fields import random_log_field

_PIXEL_MM = 1.5
# Epithelium and lumen fractions, epithelial and stromal diffusivity, epithelial and stromal T2.
_NORMAL = np.array([0.23, 0.26, 0.52, 1.35, 47, 76])
_CANCER = np.array([0.49, 0.14, 0.45, 1.20, 44, 70])
_SPREAD = np.array([0.07, 0.06, 0.05, 0.17, 6, 8])


@dataclass(frozen=True, eq=False)
class SimulatedCase:
    maps: list[Volume]
    gland: np.ndarray
    lesions: np.ndarray
    without_fields: list[Volume]


def simulate_case(scan: Volume, zones: np.ndarray, random: np.random.Generator, cancer: bool) -> SimulatedCase:
    """`scan` is a real axial T2 and `zones` its labels."""
    grid = scan.grid.with_pixels(_PIXEL_MM)
    t2 = resample(scan.with_array(ndimage.gaussian_filter(scan.array.astype(np.float32), (0, 1, 1))), grid)
    gland = resample(scan.with_array(zones > 0), grid)
    millimetres = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing

    def texture(size_mm: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(random.standard_normal(grid.shape, np.float32), size_mm / grid.spacing)
        return noise / noise.std()

    def blob(radius_mm: float) -> np.ndarray:
        centre = random.choice(millimetres[gland])
        distance = np.linalg.norm((millimetres - centre) / (radius_mm * random.uniform(0.75, 1.3, 3)), axis=-1)
        return (distance + 0.15 * texture(3) < 1) & gland

    maps = (_NORMAL + 0.5 * _SPREAD * random.standard_normal(6))[:, None, None, None] + np.stack(
        [0.7 * spread * texture(3) for spread in _SPREAD]
    )
    # Bright tissue on the real T2 is rich in fluid.
    maps[1] += 0.07 * np.clip((t2 - t2[gland].mean()) / t2[gland].std(), -2, 3)
    lesions = np.zeros(grid.shape, bool)
    changes = [(True, (_CANCER - _NORMAL) * random.uniform(0.55, 1.25)) for _ in range(random.integers(1, 3) * cancer)]
    # Benign mimics: glandular nodules gain epithelium, and inflammation loses lumen.
    changes += [(False, (_CANCER - _NORMAL) * random.uniform(-0.3, 0.9, 6)) for _ in range(random.integers(1, 5))]
    for malignant, change in changes:
        where = blob(random.uniform(6, 11))
        lesions |= where & malignant
        maps += change[:, None, None, None] * ndimage.gaussian_filter(where.astype(np.float32), 1.2 / grid.spacing)
    maps += 0.6 * _SPREAD[:, None, None, None] * random.standard_normal(maps.shape, np.float32)
    fields = np.exp([random_log_field(random, grid.shape, random.uniform(0.05, 0.2)) for _ in maps])

    def as_volumes(values: np.ndarray) -> list[Volume]:
        bounded = np.concatenate([values[:2].clip(0.01, 1), values[2:].clip(0)])
        return [Volume(values, grid.affine) for values in (bounded * tissue_mask(t2)).astype(np.float32)]

    return SimulatedCase(as_volumes(maps * fields), gland, lesions, as_volumes(maps))
