"""Bootstrap intervals that resample whole patients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

RESAMPLES = 2000


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def bootstrap(statistic: Callable[[np.ndarray], Any], patients: Sequence[Any] | np.ndarray) -> np.ndarray:
    """The statistic on each resample. It is handed the indices of the rows drawn."""
    _, owner, counts = np.unique(np.asarray(patients), return_inverse=True, return_counts=True)
    random, rows = np.random.default_rng(0), np.arange(len(owner))
    draws = (
        np.bincount(random.integers(len(counts), size=len(counts)), minlength=len(counts)) for _ in range(RESAMPLES)
    )
    return np.array([statistic(np.repeat(rows, times[owner])) for times in draws], float)


def interval(value: float, resampled: np.ndarray) -> dict[str, float | None]:
    """A value with its 95% percentile interval. What is undefined or unbounded is None."""
    defined = resampled[~np.isnan(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5], method="nearest") if defined.size else (np.nan, np.nan)
    return {"value": _finite(value), "low": _finite(low), "high": _finite(high)}


def estimate(
    values: Sequence[float] | np.ndarray, patients: Sequence[Any] | None = None, statistic: Callable[..., Any] = np.mean
) -> dict[str, float | None]:
    """One patient gives no interval."""
    numbers = np.asarray(values, float)
    owners = range(len(numbers)) if patients is None else patients
    resampled = bootstrap(lambda rows: statistic(numbers[rows]), owners) if len(set(owners)) > 1 else np.array([])
    return interval(statistic(numbers) if numbers.size else np.nan, resampled)


def format_estimate(entry: dict[str, Any], digits: int = 3) -> str:
    if entry["value"] is None:
        return "undefined"
    if entry["low"] is None and entry["high"] is None:
        return f"{entry['value']:.{digits}f}"
    low, high = ("unbounded" if entry[end] is None else f"{entry[end]:.{digits}f}" for end in ("low", "high"))
    return f"{entry['value']:.{digits}f} ({low} to {high})"
