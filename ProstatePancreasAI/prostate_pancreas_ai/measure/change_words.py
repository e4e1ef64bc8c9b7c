"""A follow-up as people read it: the same in the terminal, the panel and the report."""

from collections.abc import Mapping
from typing import Any

from .change import QUANTITIES

Summary = Mapping[str, Any]
KEY = "The figure after ± is the change that moving the outline by one voxel would make."


def lesion_name(row: Summary) -> str:
    return " \N{RIGHTWARDS ARROW} ".join(dict.fromkeys(filter(None, (row["before_name"], row["after_name"]))))


def lesion_title(row: Summary) -> str:
    if row["status"] != "matched":
        return f"{lesion_name(row)}: {row['status'].replace('_', ' ')}"
    within = "" if row["exceeds_one_voxel"] else ", within one voxel of outline"
    return f"{lesion_name(row)}: volume {_signed(row['change_percent'], 0)}%{within}"


def _signed(value: float, digits: int) -> str:
    return f"{value:+.{digits}f}".replace("-", "\N{MINUS SIGN}") if round(value, digits) else f"{0:.{digits}f}"


def _course(row: Summary, key: str, digits: int, prefix: str = "") -> str:
    before, after, change, margin = (
        row.get(f"{prefix}{part}_{key}") for part in ("before", "after", "change", "one_voxel")
    )
    ends = " \N{RIGHTWARDS ARROW} ".join(
        "none" if value is None else f"{value:.{digits}f}" for value in (before, after)
    )
    return ends if change is None else f"{ends} ({_signed(change, digits)} ± {margin:.{digits}f})"


def _doubling(row: Summary) -> str:
    days = row["doubling_days"]
    if days is None:
        return ""
    if not row["exceeds_one_voxel"]:
        return "no clear change"
    return f"{days:.0f}" if days > 0 else f"halves in {-days:.0f}"


def lesion_cells(row: Summary) -> dict[str, str]:
    """By heading."""
    status = row["status"].replace("_", " ") + (" by the user" if row["matched_by"] == "user" else "")
    cells = {"Lesion": lesion_name(row), "Status": status}
    for key, (title, unit, digits) in QUANTITIES.items():
        cells |= {f"{title} ({unit})": _course(row, key, digits)} if f"before_{key}" in row else {}
    return cells | {"Doubling time (days)": _doubling(row)}


def lesion_table(summary: Summary) -> list[list[str]]:
    """The first row is the heading."""
    rows = list(map(lesion_cells, summary["lesions"]))
    headings = [heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)]
    return [headings, *([row[heading] for heading in headings] for row in rows)] if rows else []


def patient_cells(summary: Summary) -> dict[str, str]:
    cells = {"Days": f"{summary['days']:g}"} if summary["days"] else {}
    if summary["matched"] is not None:
        cells["Lesions"] = "{matched} matched, {new} new, {gone} gone".format(**summary)
    if summary["before_sum_mm"]:
        change = f"{_course(summary, 'sum_mm', 1)}, {_signed(summary['change_sum_percent'], 0)}%"
        cells["Sum of diameters, without new lesions (mm)"] = change
    cells["Organ (ml)"] = _course(summary, "ml", 1, "organ_")
    return cells | {"Registration": "Dice {fit_dice:.2f}, correlation {fit_correlation:.2f}".format(**summary)}
