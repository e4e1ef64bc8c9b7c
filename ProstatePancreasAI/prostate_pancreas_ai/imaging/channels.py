"""The scans of one exam as a network's channels, scaled alike in training and in use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .resample import Lattice, resample
from .volume import Volume

_VOXELS_PER_SLAB = 4_000_000
_STATISTICS_SAMPLE = 200_000


@dataclass(frozen=True, eq=False)
class Channel:
    array: np.ndarray
    low: float
    high: float
    centre: float
    unit: float

    @classmethod
    def of(cls, array: np.ndarray, hu_window: Sequence[float] | None) -> "Channel":
        """A window becomes -2..2. Without one, values get zero mean and unit deviation, padding and hot spots aside."""
        if hu_window:
            low, high = hu_window
            return cls(array, low, high, (low + high) / 2, (high - low) / 4)
        step = max(1, round((array.size / _STATISTICS_SAMPLE) ** 0.5))
        values = array[:, ::step, ::step].astype(np.float32)
        is_scanned = (values > values.min()) & (values != 0)
        # A channel may also be a map of two values, such as a mask.
        values = values[is_scanned] if is_scanned.any() and np.ptp(values[is_scanned]) else values
        low, high = map(float, np.percentile(values, [0.5, 99.5]))
        values = values.clip(low, high)
        return cls(array, low, high, float(values.mean()), float(values.std()) or 1.0)

    def sample(self, lattice: Lattice) -> np.ndarray:
        """In slabs, so that a scan of any length needs little memory. The lattice lies inside the scan."""
        pictures = np.empty(lattice.shape, np.float32)
        count = max(int(_VOXELS_PER_SLAB / self.array[0].size / lattice.step[0]), 1)
        for first in range(0, len(pictures), count):
            own = pictures[first : first + count]
            slab = Lattice(lattice.start + first * lattice.step * (1, 0, 0), lattice.step, own.shape)
            near = slab.reach(self.array.shape)
            inside = Lattice(slab.start - [part.start for part in near], slab.step, slab.shape)
            own[:] = inside.sample(self.array[near].astype(np.float32).clip(self.low, self.high))
        return (pictures - self.centre) / self.unit


def channels_of(scans: Sequence[Volume], hu_windows: Sequence[Sequence[float] | None]) -> list[Channel]:
    """On the first scan's grid."""
    arrays = (resample(scan, scans[0].grid, fill=float(scan.array.min())) for scan in scans)
    return [Channel.of(array, hu_window) for array, hu_window in zip(arrays, hu_windows, strict=True)]
