"""The report's charts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from ..core.reliability import bland_altman
from ..core.statistics import Estimate, format_estimate, format_number
from ..figures.canvas import as_label
from ..figures.charts import COLORS, Chart
from .summary import Row

_SMALL_ML = 5
MOST_STRUCTURES = 12


def add_spread(chart: Chart, place: int, values: Sequence[float], color: str) -> np.ndarray:
    """The values as dots, over a box of their median and quartiles. Returns where the dots are."""
    points = np.column_stack([place + np.random.default_rng(0).uniform(-0.15, 0.15, len(values)), values])
    if len(values):
        low, median, high = np.percentile(values, [25, 50, 75])
        left = place - 0.22
        right = place + 0.22
        chart.add("line", [(left, low), (right, low), (right, high), (left, high), (left, low)], "#999999")
        chart.add("dots", points, color)
        chart.add("line", [(left, median), (right, median)], "black")
    return points


def roc_chart(curves: Sequence[tuple[str, np.ndarray, Estimate]]) -> Chart:
    """Each curve comes with its name and its area."""
    chart = Chart("", "1 \N{MINUS SIGN} specificity", "Sensitivity", (0, 1), is_square=True)
    for name, points, area in curves:
        chart.line(points, f"{name}: AUC {format_estimate(area, 2)}")
    chart.add("dashes", [(0, 0), (1, 1)], "#999999")
    return chart


def _bland_altman(source: str, rows: Sequence[Row], color: str) -> Chart:
    title = f"Volume, {source}" if source else "Volume"
    difference = f"{rows[0].get('second', 'Prediction')} \N{MINUS SIGN} {rows[0].get('first', 'reference')} (ml)"
    chart = Chart(f"{title}: bias and 95% limits", "Mean of both (ml)", as_label(difference))
    means = [(row["reference_ml"] + row["prediction_ml"]) / 2 for row in rows]
    differences = np.array([row["volume_difference_ml"] for row in rows])
    chart.add("dots", np.column_stack([means, differences]), color)
    digits = 1 if max(means) > _SMALL_ML else 2
    for level, kind in zip(bland_altman(differences), ("line", "dashes", "dashes"), strict=True) if rows[1:] else ():
        chart.level(level, format_number(level, digits, signed=True), "#444444", kind)
    return chart


def structure_charts(rows_by_source: Mapping[str, Sequence[Row]], one_sided: str = "Missed or spurious") -> list[Chart]:
    names = [f"{source} (n={len(rows)})" for source, rows in rows_by_source.items()]
    lowest = min(row["dice"] for rows in rows_by_source.values() for row in rows)
    dice = Chart("Dice by case, with median and quartiles", "", "Dice", (0.5 if lowest > 0.5 else 0, 1), names)
    volumes = []
    for place, ((source, rows), color) in enumerate(zip(rows_by_source.items(), cycle(COLORS))):
        points = add_spread(dice, place, [row["dice"] for row in rows], color)
        dice.add("crosses", points[[row["status"] != "ok" for row in rows]], "crimson", one_sided)
        volumes.append(_bland_altman(source if len(names) > 1 else "", rows, color))
    # On one scale, so that the sources can be compared by eye.
    heights = [y for chart in volumes for y in (0, *chart.marks[0].points[:, 1], *(level.y for level in chart.levels))]
    return [dice, *(replace(chart, y_limits=(min(heights), max(heights))) for chart in volumes)]
