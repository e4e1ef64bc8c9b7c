"""How far two masks overlap. Every Dice in the project is worked out here."""

from dataclasses import dataclass

import numpy as np

from ..imaging.segments import Mask, shared_box

_STRAY_SHARE = 0.02


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


@dataclass(frozen=True)
class Overlap:
    """Counts of voxels. Add overlaps to pool slices or scans. A share of nothing is None."""

    reference: int = 0
    prediction: int = 0
    both: int = 0

    @classmethod
    def of(cls, reference: np.ndarray, prediction: np.ndarray) -> "Overlap":
        both = np.logical_and(reference, prediction)
        return cls(int(np.count_nonzero(reference)), int(np.count_nonzero(prediction)), int(np.count_nonzero(both)))

    @classmethod
    def of_masks(cls, reference: Mask, prediction: Mask) -> "Overlap":
        return cls(reference.count, prediction.count, shared_voxels(reference, prediction))

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(self.reference + other.reference, self.prediction + other.prediction, self.both + other.both)

    @property
    def status(self) -> str:
        if self.reference:
            return "ok" if self.prediction else "missed"
        return "spurious" if self.prediction else "both_empty"

    @property
    def dice(self) -> float | None:
        return _ratio(2 * self.both, self.reference + self.prediction)

    @property
    def iou(self) -> float | None:
        return _ratio(self.both, self.reference + self.prediction - self.both)

    @property
    def precision(self) -> float | None:
        return _ratio(self.both, self.prediction)

    @property
    def recall(self) -> float | None:
        return _ratio(self.both, self.reference)


def are_apart(first: Mask, second: Mask) -> bool:
    """They share no more than a few stray voxels."""
    return shared_voxels(first, second) <= _STRAY_SHARE * min(first.count, second.count)


def shared_voxels(first: Mask, second: Mask) -> int:
    """Both are on one lattice."""
    box = shared_box(first.box, second.box)
    return int(np.count_nonzero(first.over(box) & second.over(box)))


def dice(reference: np.ndarray, prediction: np.ndarray) -> float | None:
    """None for two empty masks, which have nothing to agree on."""
    return Overlap.of(reference, prediction).dice
