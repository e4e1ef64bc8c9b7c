"""The tables, the figure and the report of one follow-up or of a cohort's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.table import write_table
from ...figures.follow_up import FigureRow, Side, Spot, follow_up_figure
from ...measure.change_words import lesion_title
from ...measure.lesions import Lesion
from ...measure.sizes import longest_axial
from ...report.document import DOCUMENT_FILES, Picture, write_document
from ...report.follow_up_columns import follow_up_dictionary
from ...report.follow_up_page import Followed, follow_up_document
from .result import FollowUpResult

TABLES = ("lesions.csv", "patients.csv", "dictionary.csv")
FILES = (*TABLES, *DOCUMENT_FILES)
FIGURE_NAME = "follow-up"
_MOST_ROWS = 6


def _spot(lesion: Lesion | None, place: Sequence[float]) -> Spot:
    if lesion is None or (axis := longest_axial(lesion.mask, lesion.grid)) is None:
        return Spot(np.array(place))
    return Spot(axis.middle, lesion.mask, axis.ends, f"{axis.mm:.0f} mm, {lesion.volume_ml:.2f} ml")


def figure_of(result: FollowUpResult) -> Picture:
    before, after = result.before, result.after
    sides = [
        Side("Day 0" if result.days else "Before", before.measured.view, before.organ),
        Side(
            f"Day {result.days:g}" if result.days else "After",
            after.measured.view,
            after.organ,
            result.moved(before.organ),
        ),
    ]
    rows = [
        FigureRow(lesion_title(row), list(map(_spot, result.pair(link), (row["before_lps"], row["after_lps"]))))
        for link, row in zip(result.links, result.lesions, strict=True)
    ]
    caption = "Each lesion on the slice of its long axis (white line), in each exam's own planes."
    if any(spot.mask is None for row in rows[:_MOST_ROWS] for spot in row.spots):
        caption += " A white ring marks the place of a lesion that only the other exam has."
    if rows[_MOST_ROWS:]:
        caption += f" The first {_MOST_ROWS} of {len(rows)} are shown."
    if not rows:
        rows = [FigureRow("The organ", list(map(Spot, result.organ_centres)), is_lesion=False)]
        caption = "Corresponding slices through the middle of the organ."
    return Picture(FIGURE_NAME, caption, follow_up_figure(sides, rows[:_MOST_ROWS], ("png", "svg")), is_wide=True)


def _flat(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if not isinstance(value, list) and key != "software"}


def write_report(folder: Path, followed: Sequence[Followed], figure: Picture | None = None) -> Path:
    """A pair that failed has an empty summary."""
    patients = [{**who, **_flat(summary)} for who, summary in followed]
    ids = [{key: who[key] for key in ("case", "before_case", "patient") if key in who} for who, _ in followed]
    lesions = [
        own | _flat(row) for own, (_, summary) in zip(ids, followed, strict=True) for row in summary.get("lesions", ())
    ]
    tables = {"lesions.csv": lesions, "patients.csv": patients}
    dictionary = follow_up_dictionary(tables)
    for name, rows in (*tables.items(), ("dictionary.csv", dictionary)):
        write_table(folder / name, rows, ("status", "before_ml", "after_ml"))
    return write_document(follow_up_document(followed, figure), folder, tables, dictionary)
