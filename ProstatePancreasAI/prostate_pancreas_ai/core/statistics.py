"""Bootstrap intervals that resample whole patients, and how they are printed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .wording import format_score

RESAMPLES = 2000
FEWEST_FOR_INTERVAL = 6
"""Patients. Five can all fall on one side of the truth with a chance over 5%, and no resample reaches beyond them."""
_ROUNDING_ERROR = 1e-9
Estimate = dict[str, float | None]
"""`value`, `low` and `high`, as results and model cards store them."""


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def bootstrap(statistic: Callable[[np.ndarray], Any], patients: Sequence[Any] | np.ndarray) -> np.ndarray:
    """The statistic on each resample. It is handed the indices of the rows drawn. Too few patients give one NaN."""
    _, owner, counts = np.unique(np.asarray(patients), return_inverse=True, return_counts=True)
    random = np.random.default_rng(0)
    rows = np.arange(len(owner))
    if len(counts) < FEWEST_FOR_INTERVAL:
        return np.full((1, *np.shape(statistic(rows))), np.nan)
    draws = (
        np.bincount(random.integers(len(counts), size=len(counts)), minlength=len(counts)) for _ in range(RESAMPLES)
    )
    return np.array([statistic(np.repeat(rows, times[owner])) for times in draws], float)


def interval(value: float, resampled: np.ndarray) -> Estimate:
    """A value with its 95% percentile interval. What is undefined or unbounded is None."""
    defined = resampled[~np.isnan(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5], method="nearest") if defined.size else (np.nan, np.nan)
    return {"value": _finite(value), "low": _finite(low), "high": _finite(high)}


def estimate(
    values: Sequence[float] | np.ndarray, patients: Sequence[Any] | None = None, statistic: Callable[..., Any] = np.mean
) -> Estimate:
    numbers = np.asarray(values, float)
    owners = range(len(numbers)) if patients is None else patients
    resampled = bootstrap(lambda rows: statistic(numbers[rows]), owners) if numbers.size else np.array([])
    return interval(statistic(numbers) if numbers.size else np.nan, resampled)


def has_enough_patients(patients: Sequence[Any] | np.ndarray, groups: Sequence[Any] | np.ndarray) -> bool:
    """For an interval, in each of the groups."""
    sizes = Counter(group for _, group in set(zip(patients, groups, strict=True)))
    return min(sizes.values(), default=0) >= FEWEST_FOR_INTERVAL


def estimates(
    figures: Callable[[np.ndarray], Mapping[str, float]],
    patients: Sequence[Any] | np.ndarray,
    groups: Sequence[Any] | np.ndarray | None = None,
) -> dict[str, Estimate]:
    """Several figures from the same resamples. `figures` is handed the indices of the rows drawn.

    Where they set `groups` against each other, such as the ill and the healthy, each needs enough patients.
    """
    values = figures(np.arange(len(patients)))
    resampled = np.empty((0, len(values)))
    if has_enough_patients(patients, [0] * len(patients) if groups is None else groups):
        resampled = bootstrap(lambda rows: list(figures(rows).values()), patients)
    return {name: interval(value, column) for (name, value), column in zip(values.items(), resampled.T, strict=True)}


def format_number(value: float, digits: int = 3, signed: bool = False) -> str:
    """A value that is not zero never prints as zero, since its side of zero may be the whole finding."""
    if abs(value) < _ROUNDING_ERROR:
        return f"{0:.{digits}f}"
    if round(value, digits) == 0:
        digits = -int(np.floor(np.log10(abs(value))))
    return f"{value:{'+' if signed else ''}.{digits}f}"


def format_estimate(entry: Mapping[str, Any], digits: int = 3, signed: bool = False) -> str:
    """`signed` suits a difference."""
    if entry["value"] is None:
        return "undefined"
    value = format_number(entry["value"], digits, signed)
    if entry["low"] is None and entry["high"] is None:
        return value
    ends = (entry["low"], entry["high"])
    low, high = ("unbounded" if end is None else format_number(end, digits, signed) for end in ends)
    return f"{value} ({low} to {high})"


def format_p(value: float) -> str:
    return "<0.001" if value < 0.001 else format_score(value, 0.05, 3)
