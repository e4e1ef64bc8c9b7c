"""How far raters agree on numbers and on grades. A figure that the ratings cannot give is NaN.

Each function also takes a stack of resamples along a first axis, and then gives a figure for each.
"""

from typing import Any, Literal

import numpy as np

_LIMITS_IN_DEVIATIONS = 1.96
Weights = Literal["unweighted", "linear", "quadratic"]


def ratio(top: np.ndarray, bottom: np.ndarray) -> Any:
    return top / np.where(bottom != 0, bottom, np.nan)


def icc(ratings: np.ndarray) -> Any:
    """Two-way, absolute agreement, single rater: ICC(2,1), or ICC(A,1). Subjects are rows, and raters columns."""
    subjects, raters = ratings.shape[-2:]
    if subjects < 2:
        return np.full(ratings.shape[:-2], np.nan)[()]
    by_subject = ratings.mean(-1)
    by_rater = ratings.mean(-2)
    residuals = ratings - by_subject[..., None] - by_rater[..., None, :] + ratings.mean((-2, -1), keepdims=True)
    between_subjects = raters * by_subject.var(-1, ddof=1)
    between_raters = subjects * by_rater.var(-1, ddof=1)
    error = np.square(residuals).sum((-2, -1)) / ((subjects - 1) * (raters - 1))
    total = between_subjects + (raters - 1) * error + raters * (between_raters - error) / subjects
    # Ratings that are all alike leave only rounding errors.
    return ratio(between_subjects - error, total * (np.ptp(ratings, (-2, -1)) > 0))


def bland_altman(differences: np.ndarray) -> tuple[Any, Any, Any]:
    """The bias, and the lower and upper 95% limits of agreement."""
    reach = _LIMITS_IN_DEVIATIONS * differences.std(-1, ddof=1) if differences.shape[-1] > 1 else np.nan
    bias = differences.mean(-1)
    return bias, bias - reach, bias + reach


def kappa(first: np.ndarray, second: np.ndarray, weights: Weights) -> Any:
    """Cohen's. Grades are places on the whole scale, so a grade that nobody gave still counts as a step."""
    grades = np.union1d(first, second)
    first_shares, second_shares = ((given[..., None] == grades).mean(-2) for given in (first, second))

    def cost(steps: np.ndarray) -> np.ndarray:
        return {"unweighted": steps != 0, "linear": np.abs(steps), "quadratic": np.square(steps)}[weights]

    by_chance = (first_shares @ cost(grades[:, None] - grades) * second_shares).sum(-1)
    return 1 - ratio(cost(first - second).mean(-1), by_chance)
