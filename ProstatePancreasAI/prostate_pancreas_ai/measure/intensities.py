"""An image's values within a mask. The mask moves to the image's voxels, so no value is interpolated."""

from dataclasses import dataclass

import numpy as np

from ..imaging.alignment import on_lattice
from ..imaging.segments import Mask, Segment, Segmentation
from ..imaging.volume import Box, Grid, Volume

LEAST_COVERAGE = 0.75
STATISTICS = ("mean", "median", "sd", "p10")
IMAGE_TITLES = {"image": "image", "hu": "CT", "adc": "ADC", "high_b": "high-b image"}
# Scanners fill the corners outside their field of view with values far below air.
_LOWEST_HU = -1500


@dataclass(frozen=True, eq=False)
class Sample:
    values: np.ndarray
    coverage: float
    """The share of the mask for which the image has a value."""

    @property
    def is_usable(self) -> bool:
        return self.coverage >= LEAST_COVERAGE

    @property
    def mean(self) -> float | None:
        return float(self.values.mean()) if self.is_usable else None

    def statistics(self) -> dict[str, float | None]:
        if not self.is_usable:
            return dict.fromkeys(STATISTICS)
        p10, median = np.percentile(self.values, [10, 50]).tolist()
        sd = float(self.values.std(ddof=1)) if len(self.values) > 1 else None
        return {"mean": self.mean, "median": median, "sd": sd, "p10": p10}


def _padding(values: np.ndarray) -> np.ndarray:
    """Patches of zeros that reach in from outside, as resampling leaves them beyond a field of view."""
    from scipy import ndimage

    zeros = values == 0
    if not zeros.any():
        return zeros
    patches = np.zeros_like(zeros)
    for shape in ((1, 3, 3), (3, 1, 3), (3, 3, 1)):
        patches |= ndimage.binary_dilation(ndimage.binary_erosion(zeros, np.ones(shape)), np.ones(shape))
    # Within the slices, since a scan of one slice is all edge across them.
    rim = np.ones_like(zeros)
    rim[tuple(slice(1, -1) if size > 2 else slice(None) for size in zeros.shape)] = False
    return ndimage.binary_propagation(patches & rim, mask=patches)


def has_value(image: Volume, box: Box) -> np.ndarray:
    """For each voxel of a box within the image."""
    around = tuple(slice(max(part.start - 3, 0), part.stop + 3) for part in box)
    values = image.array[around].astype(np.float32)
    valid = np.isfinite(values) & (values > _LOWEST_HU) & ~_padding(values)
    return valid[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, around, strict=True))]


def sample(image: Volume, mask: Mask, grid: Grid) -> Sample:
    """The voxels whose centres lie in the mask, or the nearest ones where it falls between them."""
    moved = on_lattice(Segmentation(grid, (Segment("", mask),)), image.grid).segments[0].mask
    visible = moved.within(image.grid)
    if not visible.count:
        return Sample(np.zeros(0), 0.0)
    values = image.array[visible.box][visible.voxels & has_value(image, visible.box)]
    return Sample(values.astype(float), len(values) / moved.count)
