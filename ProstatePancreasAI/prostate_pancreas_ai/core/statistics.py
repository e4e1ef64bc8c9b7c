"""Bootstrap intervals that resample whole patients, and how they are printed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .wording import format_score

RESAMPLES = 2000
FEWEST_FOR_INTERVAL = 6
"""Patients. Five can all fall on one side of the truth with a chance over 5%, and no resample reaches beyond them."""
_ROUNDING_ERROR = 1e-9
_ROWS_AT_ONCE = 200_000
Estimate = dict[str, float | None]
"""`value`, `low` and `high`, as results and model cards store them."""


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _resamples(owners: np.ndarray, patients: int) -> Iterator[np.ndarray]:
    """The indices of the rows drawn, as stacks of resamples that hold equally many."""
    random = np.random.default_rng(0)
    at_once = max(1, _ROWS_AT_ONCE // len(owners))
    for done in range(0, RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - done)
        drawn = random.integers(patients, size=(count, patients)) + patients * np.arange(count)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)[:, owners]
        sizes = times.sum(1)
        for size in np.unique(sizes):
            alike = times[sizes == size]
            yield np.repeat(np.tile(np.arange(len(owners)), len(alike)), alike.ravel()).reshape(-1, size)


def bootstrap(
    statistic: Callable[[np.ndarray], Any], patients: Sequence[Any] | np.ndarray, stacked: bool = False
) -> np.ndarray:
    """The statistic on each resample. It is handed the indices of the rows drawn. Too few patients give one NaN.

    With `stacked`, it also takes many resamples along a first axis, which is far quicker.
    """
    names, owners = np.unique(np.asarray(patients), return_inverse=True)
    if len(names) < FEWEST_FOR_INTERVAL:
        return np.full((1, *np.shape(statistic(np.arange(len(owners))))), np.nan)
    stacks = _resamples(owners, len(names))
    if stacked:
        return np.concatenate([np.transpose(statistic(stack)) for stack in stacks], dtype=float)
    return np.array([statistic(rows) for stack in stacks for rows in stack], float)


def interval(value: float, resampled: np.ndarray) -> Estimate:
    """A value with its 95% percentile interval. What is undefined or unbounded is None."""
    defined = resampled[~np.isnan(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5], method="nearest") if defined.size else (np.nan, np.nan)
    return {"value": _finite(value), "low": _finite(low), "high": _finite(high)}


def estimate(
    values: Sequence[float] | np.ndarray, patients: Sequence[Any] | None = None, statistic: Callable[..., Any] = np.mean
) -> Estimate:
    """`statistic` takes an `axis`, as NumPy's do."""
    numbers = np.asarray(values, float)
    if not numbers.size:
        return interval(np.nan, numbers)
    owners = range(len(numbers)) if patients is None else patients
    return interval(statistic(numbers), bootstrap(lambda rows: statistic(numbers[rows], axis=-1), owners, stacked=True))


def has_enough_patients(patients: Sequence[Any] | np.ndarray, groups: Sequence[Any] | np.ndarray) -> bool:
    """For an interval, in each of the groups."""
    sizes = Counter(group for _, group in set(zip(patients, groups, strict=True)))
    return min(sizes.values(), default=0) >= FEWEST_FOR_INTERVAL


def estimates(
    figures: Callable[[np.ndarray], Mapping[str, Any]],
    patients: Sequence[Any] | np.ndarray,
    groups: Sequence[Any] | np.ndarray | None = None,
    stacked: bool = False,
) -> dict[str, Estimate]:
    """Several figures from the same resamples. `figures` is handed the indices of the rows drawn.

    Where they set `groups` against each other, such as the ill and the healthy, each needs enough patients.
    """
    values = figures(np.arange(len(patients)))
    resampled = np.empty((0, len(values)))
    if has_enough_patients(patients, [0] * len(patients) if groups is None else groups):
        resampled = bootstrap(lambda rows: list(figures(rows).values()), patients, stacked)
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
