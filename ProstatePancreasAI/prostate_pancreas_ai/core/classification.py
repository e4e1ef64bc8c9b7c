"""How well scores tell positives from negatives. A figure that the cases cannot give is NaN."""

from typing import NamedTuple

import numpy as np

_MOST_BINS = 10
_CASES_PER_BIN = 10


class Confusion(NamedTuple):
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def of(cls, truth: np.ndarray, called: np.ndarray) -> "Confusion":
        cells = (truth & called, ~truth & called, truth & ~called, ~truth & ~called)
        return cls(*(int(cell.sum()) for cell in cells))

    def rates(self) -> dict[str, float]:
        hits, false_alarms, misses, rightly_clear = self
        return {
            "sensitivity": share(hits, hits + misses),
            "specificity": share(rightly_clear, rightly_clear + false_alarms),
            "ppv": share(hits, hits + false_alarms),
            "npv": share(rightly_clear, rightly_clear + misses),
        }


def share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def _counts_from_the_top(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and the false positives at each distinct score, from the highest down."""
    _, level = np.unique(-scores, return_inverse=True)
    return np.bincount(level, truth).cumsum(), np.bincount(level, ~truth).cumsum()


def roc_curve(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rows of (1 - specificity, sensitivity). Both kinds of case must be there."""
    true, false = _counts_from_the_top(truth, scores)
    return np.vstack([[0, 0], np.column_stack([false / false[-1], true / true[-1]])])


def precision_recall_curve(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rows of (recall, precision), from the highest score down."""
    true, false = _counts_from_the_top(truth, scores)
    return np.column_stack([true / true[-1], true / (true + false)])


def auc(truth: np.ndarray, scores: np.ndarray) -> float:
    if truth.all() or not truth.any():
        return np.nan
    true, false = _counts_from_the_top(truth, scores)
    # In counts, which add up exactly, so that two models that rank equally well are exactly tied.
    mean_heights = true - np.diff(true, prepend=0) / 2
    return float(np.diff(false, prepend=0) @ mean_heights / (true[-1] * false[-1]))


def average_precision(truth: np.ndarray, scores: np.ndarray) -> float:
    if not truth.any():
        return np.nan
    recall, precision = precision_recall_curve(truth, scores).T
    return float(np.diff(recall, prepend=0) @ precision)


def brier_score(truth: np.ndarray, scores: np.ndarray) -> float:
    return float(np.square(scores - truth).mean())


def calibration(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rows of (mean score, share positive, cases), in bins of about equal size. Equal scores share a bin."""
    count = int(np.clip(len(scores) // _CASES_PER_BIN, 2, _MOST_BINS))
    edges = np.percentile(scores, np.linspace(0, 100, count + 1)[1:-1])
    _, bins, sizes = np.unique(np.searchsorted(edges, scores), return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(bins, scores) / sizes, np.bincount(bins, truth) / sizes, sizes])
