"""How well scored candidates find the lesions of a cohort: the FROC curve, and matching to marked points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .lesions import Lesion, LesionMatch

POINT_TOLERANCE_MM = 3.0


@dataclass(frozen=True, eq=False)
class Froc:
    """A point for each score that a candidate has, from the highest down. Candidates at or above it count."""

    thresholds: np.ndarray
    false_positives: np.ndarray
    """For each case."""
    sensitivity: np.ndarray

    def sensitivity_at(self, false_positives: float) -> float:
        return float(self.sensitivity[self.false_positives <= false_positives].max(initial=0))


def froc(cases: Sequence[LesionMatch]) -> Froc | None:
    """None where the cases hold no lesion. One that was missed is found at no threshold."""
    lesions = sum(case.hits + case.misses for case in cases)
    if not lesions:
        return None
    hits = np.sort([score for case in cases for score in case.hit_confidences])
    false = np.sort([score for case in cases for score in case.false_confidences])
    thresholds = np.unique(np.concatenate([hits, false]))[::-1]
    false_above = len(false) - np.searchsorted(false, thresholds)
    true_above = len(hits) - np.searchsorted(hits, thresholds)
    return Froc(thresholds, false_above / len(cases), true_above / lesions)


def distance_mm(lesion: Lesion, position: np.ndarray) -> float:
    """From an LPS position to the centre of the lesion's nearest voxel."""
    voxels = lesion.grid.region(lesion.mask.box).positions(np.argwhere(lesion.mask.voxels))
    return float(np.linalg.norm(voxels - position, axis=1).min(initial=np.inf))


def match_points(points: Sequence[np.ndarray], candidates: Sequence[Lesion]) -> LesionMatch:
    """A point is found by the best candidate near it, which may find several. A candidate without a score has 1."""
    scores = np.array([1.0 if lesion.score is None else lesion.score for lesion in candidates])
    distances = np.array([[distance_mm(lesion, point) for lesion in candidates] for point in points])
    near = distances.reshape(len(points), len(candidates)) <= POINT_TOLERANCE_MM
    hits = [float(scores[row].max()) for row in near if row.any()]
    false = scores[~near.any(0)].tolist()
    return LesionMatch(len(hits), len(points) - len(hits), len(false), hits, false)
