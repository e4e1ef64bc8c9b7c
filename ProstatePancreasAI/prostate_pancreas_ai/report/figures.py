"""The report's charts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from ..core.statistics import format_number
from ..figures.charts import COLORS, Chart
from .summary import Row

_LIMITS_OF_AGREEMENT = 1.96


def _add_dice(chart: Chart, place: int, rows: Sequence[Row], color: str) -> None:
    dice = np.array([row["dice"] for row in rows])
    is_wrong = np.array([row["status"] != "ok" for row in rows], bool)
    low, median, high = np.percentile(dice, [25, 50, 75])
    left, right = place - 0.22, place + 0.22
    chart.add("line", [(left, low), (right, low), (right, high), (left, high), (left, low)], "#999999")
    chart.add("line", [(left, median), (right, median)], "black")
    points = np.column_stack([place + np.random.default_rng(0).uniform(-0.15, 0.15, len(rows)), dice])
    chart.add("dots", points[~is_wrong], color)
    chart.add("crosses", points[is_wrong], "crimson", "Missed or spurious")


def _bland_altman(source: str, rows: Sequence[Row], color: str) -> Chart:
    title = f"Volume of {source}" if source else "Volume"
    chart = Chart(f"{title}: bias and 95% limits", "Mean of both (ml)", "Prediction \N{MINUS SIGN} reference (ml)")
    means = [(row["reference_ml"] + row["prediction_ml"]) / 2 for row in rows]
    differences = np.array([row["volume_difference_ml"] for row in rows])
    chart.add("dots", np.column_stack([means, differences]), color)
    if len(rows) > 1:
        bias, reach = differences.mean(), _LIMITS_OF_AGREEMENT * differences.std(ddof=1)
        for level, kind in ((bias, "line"), (bias - reach, "dashes"), (bias + reach, "dashes")):
            chart.level(level, format_number(level, 1, signed=True), "#444444", kind)
    return chart


def structure_charts(rows_by_source: Mapping[str, Sequence[Row]]) -> list[Chart]:
    names = [f"{source} (n = {len(rows)})" for source, rows in rows_by_source.items()]
    lowest = min(row["dice"] for rows in rows_by_source.values() for row in rows)
    dice = Chart("Dice by case, with median and quartiles", "", "Dice", (0.5 if lowest > 0.5 else 0, 1), names)
    volumes = []
    for place, (source, color) in enumerate(zip(rows_by_source, cycle(COLORS))):
        _add_dice(dice, place, rows_by_source[source], color)
        volumes.append(_bland_altman(source if len(names) > 1 else "", rows_by_source[source], color))
    # On one scale, so that the sources can be compared by eye.
    heights = [y for chart in volumes for y in (0, *chart.marks[0].points[:, 1], *(one.y for one in chart.levels))]
    return [dice, *(replace(chart, y_limits=(min(heights), max(heights))) for chart in volumes)]
