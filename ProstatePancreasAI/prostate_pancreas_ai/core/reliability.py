"""How far raters agree on numbers and on grades. A figure that the ratings cannot give is NaN."""

from typing import Literal

import numpy as np

from .classification import share

_LIMITS_IN_DEVIATIONS = 1.96
Weights = Literal["unweighted", "linear", "quadratic"]


def icc(ratings: np.ndarray) -> float:
    """Two-way, absolute agreement, single rater: ICC(2,1), or ICC(A,1). Subjects are rows, and raters columns."""
    subjects, raters = ratings.shape
    if subjects < 2 or not np.ptp(ratings):
        return np.nan
    by_subject = ratings.mean(1)
    by_rater = ratings.mean(0)
    residuals = ratings - by_subject[:, None] - by_rater + ratings.mean()
    between_subjects = raters * by_subject.var(ddof=1)
    between_raters = subjects * by_rater.var(ddof=1)
    error = np.square(residuals).sum() / ((subjects - 1) * (raters - 1))
    total = between_subjects + (raters - 1) * error + raters * (between_raters - error) / subjects
    return share(between_subjects - error, total)


def bland_altman(differences: np.ndarray) -> tuple[float, float, float]:
    """The bias, and the lower and upper 95% limits of agreement."""
    reach = _LIMITS_IN_DEVIATIONS * differences.std(ddof=1) if len(differences) > 1 else np.nan
    bias = float(differences.mean())
    return bias, bias - reach, bias + reach


def kappa(first: np.ndarray, second: np.ndarray, weights: Weights) -> float:
    """Cohen's. Grades are places on the whole scale, so a grade that nobody gave still counts as a step."""
    first_grades, first_counts = np.unique(first, return_counts=True)
    second_grades, second_counts = np.unique(second, return_counts=True)

    def cost(steps: np.ndarray) -> np.ndarray:
        return {"unweighted": steps != 0, "linear": np.abs(steps), "quadratic": np.square(steps)}[weights]

    by_chance = first_counts @ cost(first_grades[:, None] - second_grades) @ second_counts / len(first) ** 2
    return 1 - share(cost(first - second).mean(), by_chance)
