"""The area under the ROC curve with DeLong's variance, for rows that may share a patient.

Obuchowski's extension (Biometrics 1997, 53:567) sums each patient's rows. With one row each, it is DeLong's own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .classification import auc
from .statistics import Estimate, has_enough_patients

Patients = Sequence[Any] | np.ndarray
_Z_95 = 1.959963984540054
_NO_VARIANCE = 1e-14


def _share_below(others: np.ndarray, scores: np.ndarray) -> np.ndarray:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(others))


def _placements(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the share of the other outcome's rows against which it is ranked rightly."""
    return np.where(truth, _share_below(scores[~truth], scores), 1 - _share_below(scores[truth], scores))


def _standard_error(truth: np.ndarray, placements: np.ndarray, patients: Patients) -> float | None:
    """None with too few patients, and where nothing varies: 8 right out of 8 is no certainty."""
    if not has_enough_patients(patients, truth):
        return None
    owner = np.unique(np.asarray(patients), return_inverse=True)[1]
    deviations = placements - placements[truth].mean()
    positive = np.bincount(owner, deviations * truth) / truth.sum()
    negative = np.bincount(owner, deviations * ~truth) / (~truth).sum()

    def unbiased(products: float, owners: np.ndarray) -> float:
        count = len(np.unique(owners))
        return products * count / (count - 1)

    variance = unbiased(positive @ positive, owner[truth]) + unbiased(negative @ negative, owner[~truth])
    variance += 2 * unbiased(positive @ negative, owner)
    return float(np.sqrt(variance)) if variance > _NO_VARIANCE else None


def _estimate(value: float, error: float | None, lowest: float) -> Estimate:
    if error is None:
        return {"value": None if np.isnan(value) else value, "low": None, "high": None}
    return {"value": value, "low": max(value - _Z_95 * error, lowest), "high": min(value + _Z_95 * error, 1.0)}


def auc_estimate(truth: np.ndarray, scores: np.ndarray, patients: Patients) -> Estimate:
    """With its 95% interval. A high score stands for a positive."""
    area = auc(truth, scores)
    return _estimate(
        area, None if np.isnan(area) else _standard_error(truth, _placements(truth, scores), patients), 0.0
    )


def auc_difference(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, patients: Patients
) -> tuple[Estimate, float | None]:
    """The second's area minus the first's on the same rows, and the two-sided p."""
    from scipy.special import ndtr  # slow to import

    difference = auc(truth, second) - auc(truth, first)
    if np.isnan(difference):
        return _estimate(difference, None, -1.0), None
    error = _standard_error(truth, _placements(truth, second) - _placements(truth, first), patients)
    if error is None:
        ranks_alike = difference == 0 and has_enough_patients(patients, truth)
        return _estimate(difference, None, -1.0), 1.0 if ranks_alike else None
    return _estimate(difference, error, -1.0), float(2 * ndtr(-abs(difference) / error))
