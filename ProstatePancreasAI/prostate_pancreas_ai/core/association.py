"""Two-sided tests of whether a variable differs between the positive and the negative rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from .statistics import has_enough_patients

MANN_WHITNEY = "the Mann-Whitney test"
FISHER = "Fisher's exact test"
CHI_SQUARED = "the chi-squared test"
ROBUST_SCORE = "a score test on ranks or categories, with a variance that is robust to clustering by patient"


class Association(NamedTuple):
    p: float | None = None
    test: str = ""


def _robust_score_test(truth: np.ndarray, columns: np.ndarray, patients: np.ndarray) -> Association:
    """That of generalised estimating equations. Each patient's rows add up to one term, and it takes many terms."""
    if not has_enough_patients(patients, truth):
        return Association()
    terms = (columns - columns.mean(0)) * (truth - truth.mean())[:, None]
    owner = np.unique(patients, return_inverse=True)[1]
    sums = np.column_stack([np.bincount(owner, column) for column in terms.T])
    variance = sums.T @ sums
    freedom = np.linalg.matrix_rank(variance)
    if not freedom:
        return Association()
    statistic = sums.sum(0) @ np.linalg.pinv(variance) @ sums.sum(0)
    return Association(float(stats.chi2.sf(statistic, freedom)), ROBUST_SCORE)


def association(truth: np.ndarray, values: np.ndarray, patients: np.ndarray) -> Association:
    """`values` are numbers, or else the names of categories. None is missing."""
    levels, level = np.unique(values, return_inverse=True)
    if len(levels) < 2 or truth.all() or not truth.any():
        return Association()
    is_number = values.dtype.kind == "f"
    members = np.eye(len(levels))[level] if not is_number else stats.rankdata(values)[:, None]
    if len(set(patients)) < len(patients):
        return _robust_score_test(truth, members if is_number else members[:, 1:], patients)
    if is_number:
        return Association(float(stats.mannwhitneyu(values[truth], values[~truth]).pvalue), MANN_WHITNEY)
    counts = np.array([members[truth].sum(0), members[~truth].sum(0)], int)
    if len(levels) == 2:
        return Association(float(stats.fisher_exact(counts).pvalue), FISHER)
    return Association(float(stats.chi2_contingency(counts).pvalue), CHI_SQUARED)


def adjusted(p_values: Sequence[float | None]) -> list[float | None]:
    """For the false discovery rate, by Benjamini and Hochberg."""
    found = iter(stats.false_discovery_control([p for p in p_values if p is not None]).tolist())
    return [None if p is None else next(found) for p in p_values]
