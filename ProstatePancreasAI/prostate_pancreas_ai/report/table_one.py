"""A paper's Table 1: the cohort's characteristics, by outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.association import Association, association
from ..core.statistics import format_p
from .document import Column, Table

_MOST_GRADES = 5


def digits_for(values: np.ndarray) -> int:
    """Three significant ones for a typical value, and none that the column itself lacks."""
    typical = np.nanmedian(np.abs(values)) or np.nanmax(np.abs(values)) or 1
    most = int(np.clip(2 - np.floor(np.log10(typical)), 0, 9))
    return next((digits for digits in range(most) if np.allclose(values, values.round(digits), 0, 1e-12, True)), most)


def _quartiles(values: np.ndarray, digits: int) -> str:
    if not len(values):
        return ""
    low, median, high = (f"{value:.{digits}f}" for value in np.percentile(values, [25, 50, 75]))
    return f"{median} ({low} to {high})"


def _share(is_member: np.ndarray) -> str:
    return f"{is_member.sum()} ({is_member.mean():.0%})" if len(is_member) else ""


def _lines(title: str, values: np.ndarray, groups: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """`groups` hold only the rows that have a value. A few whole numbers, such as PI-RADS, are counted."""
    levels = np.unique(values[groups["all"]])
    is_number = values.dtype.kind == "f"
    if is_number and (len(levels) > _MOST_GRADES or (levels % 1).any() or levels.max() > 10):
        digits = digits_for(values)
        return [{"name": title} | {key: _quartiles(values[rows], digits) for key, rows in groups.items()}]
    lines: list[dict[str, Any]] = [{"name": title} | dict.fromkeys(groups, "")]
    for level in levels:
        name = f"\N{EM SPACE}{level:g}" if is_number else f"\N{EM SPACE}{level}"
        shares = {key: _share(values[rows] == level) for key, rows in groups.items()}
        lines.append({"name": name, "missing": "", "p": ""} | shares)
    return lines


def table_one(
    characteristics: Mapping[str, np.ndarray], truth: np.ndarray, patients: np.ndarray
) -> tuple[Table, list[Association]]:
    """Numbers have NaN where they are missing, and categories an empty text."""
    groups = {"all": np.ones_like(truth), "negative": ~truth, "positive": truth}
    counts = {key: str(len(set(patients[rows]))) for key, rows in groups.items()}
    is_clustered = len(set(patients)) < len(patients)
    lines = [{"name": "Patients", "missing": "", "p": ""} | counts] if is_clustered or not characteristics else []
    tests = []
    for title, values in characteristics.items():
        known = ~np.isnan(values) if values.dtype.kind == "f" else values != ""
        if not known.any():
            continue
        tests.append(association(truth[known], values[known], patients[known]))
        first, *others = _lines(title, values, {key: rows & known for key, rows in groups.items()})
        p = tests[-1].p
        lines += [first | {"missing": int((~known).sum()), "p": None if p is None else format_p(p)}, *others]
    columns = [
        Column("name", "Characteristic"),
        *(Column(key, f"{key.capitalize()} (n={rows.sum()})") for key, rows in groups.items()),
        Column("missing", "Missing", alarming=True),
        Column("p", "p"),
    ]
    note = "Median (quartiles), or count (share of those with a value). The p-values here are not adjusted."
    if is_clustered:
        note += " Figures are over rows, so a patient with several counts several times, perhaps in both groups."
    return Table("table-1", "Characteristics by outcome.", columns, lines, note), tests
