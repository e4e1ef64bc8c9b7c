"""Intensities that mean the same on any scanner and in any field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...imaging.resample import resample
from ...imaging.volume import Volume, bounding_box


@dataclass(frozen=True)
class Curve:
    """From the tissue scale to the rank that such a value has in a whole PROSTATEx volume."""

    values: tuple[float, ...]
    ranks: tuple[float, ...]

    def rank(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.ranks).astype(np.float32)

    def value(self, ranks: np.ndarray) -> np.ndarray:
        return np.interp(ranks, self.ranks, self.values).astype(np.float32)


# The public patches exist only as such ranks. The benchmark intensity_curves learns these numbers.
CURVES = {
    "t2": Curve(
        (-2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6),
        (0.0312, 0.0326, 0.0884, 0.2594, 0.4298, 0.5357, 0.6504, 0.7694, 0.8564, 0.8999, 0.9493, 0.9794, 1.0),
    ),
    "adc": Curve(
        (0, 0.3, 0.5, 0.7, 0.9, 1.1, 1.3, 1.5, 1.7, 2.0, 2.5, 3.0, 4.0),
        (0.5957, 0.6221, 0.6441, 0.6682, 0.7025, 0.7663, 0.8542, 0.9228, 0.9535, 0.9711, 0.9811, 0.9954, 1.0),
    ),
    "high_b": Curve(
        (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 6),
        (0.5874, 0.6021, 0.6649, 0.7837, 0.8705, 0.9189, 0.9467, 0.9634, 0.9738, 0.9856, 0.9908, 0.9946, 1.0),
    ),
}


def _mean_between(ordered: np.ndarray, low: float, high: float) -> float:
    """Unlike a percentile, it moves smoothly in an image of a few whole numbers."""
    return float(ordered[int(low * len(ordered)) : int(high * len(ordered)) + 1].mean())


def _zero_and_unit(name: str, tissue: np.ndarray) -> tuple[float, float]:
    if name == "t2":
        return _mean_between(tissue, 0.25, 0.75), _mean_between(tissue, 0.5, 0.95) - _mean_between(tissue, 0.05, 0.5)
    level = _mean_between(tissue[tissue > 0], 0.25, 0.75) if tissue[-1] > 0 else 0
    if name == "high_b" or not level:
        return 0, level
    # Every gland's ADC lies near 1.3e-3 mm²/s, and files differ by powers of ten.
    return 0, 10.0 ** round(np.log10(level / 1.3))


def on_tissue_scale(scans: Sequence[Volume], gland: Volume) -> list[Volume]:
    """T2 about the gland's middle, in units of its spread; ADC in 1e-3 mm²/s; high b as a multiple of the gland's."""
    near = gland.cropped(bounding_box(gland.array) or ())
    scaled = []
    for (name, curve), scan in zip(CURVES.items(), scans, strict=True):
        tissue = np.sort(scan.array[resample(near, scan.grid)].astype(float))
        zero, unit = _zero_and_unit(name, tissue) if tissue.size else (0, 0)
        if not unit > 0:
            raise InputError("One of the three scans is blank over the gland. Give volumes of one exam.")
        values = (scan.array.astype(np.float32) - np.float32(zero)) / np.float32(unit)
        scaled.append(scan.with_array(values.clip(curve.values[0], curve.values[-1])))
    return scaled
