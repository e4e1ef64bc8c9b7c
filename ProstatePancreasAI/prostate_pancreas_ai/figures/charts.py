"""Small line and point charts, as PNG. A plotting library would add an eighth to the whole install."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666", "#000000", "#8c6d31")
# Drawn larger and then reduced, which smooths the lines.
SCALE = 3
_WIDTH, _HEIGHT, _MARGINS = 520, 340, (64, 32, 16, 46)
Limits = tuple[float | None, float | None]


def font(size: int = 13) -> Any:
    return ImageFont.load_default(size * SCALE)


def as_png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.reduce(SCALE).save(buffer, "PNG")
    return buffer.getvalue()


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    y_limits: Limits = (None, None)
    categories: Sequence[str] = ()
    """Names for x = 0, 1, ..., instead of numbers."""
    marks: list[tuple[str, np.ndarray, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def add(self, kind: str, points: Any, color: str) -> None:
        """`kind` is line, dashes, dots or crosses."""
        self.marks.append((kind, np.array(points, float).reshape(-1, 2), color))

    def line(self, points: Any, label: str = "", dots: bool = False, color: str = "") -> None:
        color = color or COLORS[len(self.legend) % len(COLORS)]
        self.legend |= {label: color} if label else {}
        for kind in ("line", "dots") if dots else ("line",):
            self.add(kind, points, color)


def _axis(values: np.ndarray, limits: Limits) -> tuple[float, float, dict[float, str]]:
    low = values.min() if limits[0] is None else limits[0]
    high = values.max() if limits[1] is None else limits[1]
    span = high - low if high - low > 1e-6 else 1.0
    step = next(size for size in 10 ** np.floor(np.log10(span / 6)) * np.array([1, 2, 5, 10]) if span / size <= 6)
    low, high = low - 0.04 * span, high + 0.04 * span
    return low, high, {tick: f"{tick + 0:g}" for tick in step * np.arange(np.ceil(low / step), high / step)}


def _draw_mark(pen: ImageDraw.ImageDraw, kind: str, points: np.ndarray, color: str) -> None:
    if kind == "line" and len(points) > 1:
        pen.line(points.ravel().tolist(), color, 5, "curve")
    elif kind == "dashes":
        for dash in np.linspace(points[0], points[-1], 60).reshape(-1, 4):
            pen.line(dash.tolist(), color, 3)
    for x, y in points if kind in ("dots", "crosses") else ():
        if kind == "dots":
            pen.ellipse((x - 9, y - 9, x + 9, y + 9), color)
        for slope in (-12, 12) if kind == "crosses" else ():
            pen.line((x - 12, y - slope, x + 12, y + slope), color, 5)


def _draw(chart: Chart) -> Image.Image:
    picture = Image.new("RGB", (_WIDTH * SCALE, _HEIGHT * SCALE), "white")
    pen, gap = ImageDraw.Draw(picture), 6 * SCALE
    left, top, right, bottom = np.array(_MARGINS) * SCALE * [1, 1, -1, -1] + [0, 0, *picture.size]
    everything = np.concatenate([points for _, points, _ in chart.marks])
    x_low, x_high, x_ticks = _axis(everything[:, 0], (None, None))
    if chart.categories:
        x_low, x_high, x_ticks = -0.6, len(chart.categories) - 0.4, dict(enumerate(chart.categories))
    y_low, y_high, y_ticks = _axis(everything[:, 1], chart.y_limits)

    def placed(points: Any) -> np.ndarray:
        shares = (np.array(points) - [x_low, y_low]) / [x_high - x_low, y_high - y_low]
        return shares * [right - left, top - bottom] + [left, bottom]

    for tick, text in y_ticks.items():
        y = placed((x_low, tick))[1]
        pen.line((left, y, right, y), "#e6e6e6", 2)
        pen.text((left - gap, y), text, "black", font(12), "rm")
    for tick, text in x_ticks.items():
        x = placed((tick, y_low))[0]
        pen.line((x, bottom, x, bottom + gap / 2), "black", 3)
        pen.text((x, bottom + gap), " ".join(text.split()), "black", font(12), "ma")
    pen.line((left, top, left, bottom, right, bottom), "black", 3)
    for kind, points, color in chart.marks:
        _draw_mark(pen, kind, placed(points), color)
    # The legend goes to whichever half of the right side the lines leave freer.
    late = placed(everything[everything[:, 0] >= (x_low + x_high) / 2])[:, 1] if chart.legend else np.zeros(1)
    start = top if late.mean() > (top + bottom) / 2 else bottom - gap - 15 * SCALE * len(chart.legend)
    for row, (label, color) in enumerate(chart.legend.items()):
        pen.text((right, start + 15 * SCALE * row), label, color, font(12), "ra", stroke_width=8, stroke_fill="white")
    pen.text(((left + right) / 2, gap), chart.title, "black", font(14), "ma")
    pen.text(((left + right) / 2, picture.height - gap / 2), chart.x_label, "black", font(), "md")
    upright = Image.new("RGB", (int(bottom - top), 18 * SCALE), "white")
    ImageDraw.Draw(upright).text((upright.width / 2, 0), chart.y_label, "black", font(), "ma")
    picture.paste(upright.rotate(90, expand=True), (gap // 2, int(top)))
    return picture


def draw_charts(charts: Sequence[Chart]) -> bytes:
    """Side by side."""
    return as_png(Image.fromarray(np.hstack([np.asarray(_draw(chart)) for chart in charts])))
