"""Line and point charts, side by side, as PNG, SVG or PDF."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.files import write_bytes
from .canvas import as_label, format_of, new_figure, render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666", "#000000", "#8c6d31")
Limits = tuple[float | None, float | None]
_WIDTH_INCHES = 4.2
_HEIGHT_INCHES = 3.3
_LINE_INCHES = 0.18
_MOST_ACROSS = 3
_LABEL_HEIGHT = 0.05
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.4},
    "dashes": {"linewidth": 0.9, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5, "alpha": 0.85},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 6},
}


@dataclass(frozen=True, eq=False)
class Mark:
    kind: str
    points: np.ndarray
    color: str
    label: str = ""


@dataclass(frozen=True)
class Level:
    """A line across the chart, with its meaning written on it."""

    y: float
    label: str
    color: str
    kind: str


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    y_limits: Limits = (None, None)
    categories: Sequence[str] = ()
    """Names for x = 0, 1, ..., instead of numbers."""
    counts: bool = field(default=False, kw_only=True)
    """Whether x takes only whole numbers."""
    marks: list[Mark] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    is_square: bool = False
    """Both axes run over the same range, and the legend stands below them."""

    def add(self, kind: str, points: Any, color: str, label: str = "") -> None:
        """`kind` is line, dashes, dots, crosses or bars. A label goes into the legend."""
        self.marks.append(Mark(kind, np.array(points, float).reshape(-1, 2), color, label))

    def line(self, points: Any, label: str = "", dots: bool = False, color: str = "") -> None:
        color = color or COLORS[sum(bool(mark.label) for mark in self.marks) % len(COLORS)]
        self.add("line", points, color, label)
        if dots:
            self.add("dots", points, color)

    def level(self, y: float, label: str = "", color: str = "#666666", kind: str = "dashes") -> None:
        self.levels.append(Level(y, label, color, kind))


def _set_limits(axes: "Axes", limits: Limits) -> None:
    """With a little room, so that a point on a limit shows whole."""
    low, high = (seen if given is None else given for seen, given in zip(axes.get_ylim(), limits, strict=True))
    room = 0.04 * (high - low) or 1
    axes.set_ylim(low - room, high + room)


def _label_levels(axes: "Axes", levels: list[Level]) -> None:
    """At the right edge, moved apart where the lines run close together."""
    low, high = axes.get_ylim()
    ordered = sorted(levels, key=lambda level: level.y)
    wanted = np.array([(level.y - low) / (high - low) for level in ordered])
    steps = _LABEL_HEIGHT * np.arange(len(ordered))
    pushed_up = np.maximum.accumulate(wanted - steps) + steps
    pushed_down = np.minimum.accumulate((wanted - steps)[::-1])[::-1] + steps
    for level, height in zip(ordered, (pushed_up + pushed_down) / 2, strict=True):
        axes.text(1.01, height, as_label(level.label), transform=axes.transAxes, va="center", size=8, color=level.color)


def _draw(chart: Chart, axes: "Axes") -> None:
    legend = {}
    for mark in chart.marks:
        drawn: Any
        if mark.kind == "bars":
            drawn = axes.bar(*mark.points.T, color=mark.color)
        else:
            (drawn,) = axes.plot(*mark.points.T, color=mark.color, **_STYLES[mark.kind])
        if mark.label and len(mark.points):
            legend[textwrap.fill(as_label(mark.label), 60 if chart.is_square else 40)] = drawn
    for level in chart.levels:
        axes.axhline(level.y, color=level.color, **_STYLES[level.kind])
    if chart.categories:
        letters = max(10, 44 // len(chart.categories))
        axes.set_xticks(
            range(len(chart.categories)), [textwrap.fill(as_label(category), letters) for category in chart.categories]
        )
        axes.set_xlim(-0.6, len(chart.categories) - 0.4)
    if chart.counts:
        axes.locator_params("x", integer=True)
    _set_limits(axes, chart.y_limits)
    _label_levels(axes, chart.levels)
    axes.set(title=textwrap.fill(as_label(chart.title), 46), xlabel=chart.x_label, ylabel=chart.y_label)
    axes.grid(axis="y")
    # Among the data, a legend's dots would pass for cases.
    has_dots = any(mark.label and mark.kind in ("dots", "crosses") for mark in chart.marks)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.12), "ncols": 2}
    if chart.is_square:
        axes.set(xlim=axes.get_ylim(), box_aspect=1)
        axes.grid(axis="x")
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}
    if legend:
        axes.legend(list(legend.values()), list(legend), **(below if has_dots or chart.is_square else {"loc": "best"}))


def draw_charts(charts: Sequence[Chart], kinds: Sequence[str]) -> dict[str, bytes]:
    """The file in each of these formats."""
    rows = math.ceil(len(charts) / _MOST_ACROSS)
    columns = math.ceil(len(charts) / rows)
    lines_below = max(sum(bool(mark.label) for mark in chart.marks) + 2 if chart.is_square else 0 for chart in charts)
    with new_figure(_WIDTH_INCHES * columns, (_HEIGHT_INCHES + _LINE_INCHES * lines_below) * rows) as figure:
        for index, chart in enumerate(charts, 1):
            _draw(chart, figure.add_subplot(rows, columns, index))
        return {kind: render(figure, kind) for kind in kinds}


def write_charts(charts: Sequence[Chart], *paths: Path) -> None:
    """Each file's ending gives its format."""
    files = draw_charts(charts, [format_of(path) for path in paths])
    for path in paths:
        write_bytes(path, files[format_of(path)])
