"""The figure of a case: the slices that matter, with outlines, and the sequences side by side."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..anatomy.structures import Color
from ..imaging.volume import Grid
from .canvas import as_label, axes_at, new_figure, render
from .case_view import LESION_COLOR, SLICES, CaseView, Outline, ShownLesion
from .overlay import edged_text, mark_sides_and_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PIXELS = 360
# Three panels fill a journal's double column of 180 mm.
_PANEL_INCHES = 2.32
_GAP_INCHES = 0.04
_LEGEND_ROW_INCHES = 0.2
_LEGEND_COLUMNS = 4


@dataclass(frozen=True)
class Panels:
    levels: list[int]
    names: list[str | None]
    """Of the scans. With several, each slice has a row; with one, the slices stand side by side."""

    @classmethod
    def of(cls, view: CaseView, most_rows: int = SLICES) -> "Panels":
        if len(view.scans) < 2:
            return cls(view.levels(), [next(iter(view.scans), None)])
        levels = view.levels(fill=False)
        ranked = [view.level_of(lesion.long_axis.middle) for lesion in view.lesions] or [
            levels[len(levels) // 2],
            *levels,
        ]
        return cls(sorted(list(dict.fromkeys(ranked))[:most_rows], reverse=True), list(view.scans))

    @property
    def shape(self) -> tuple[int, int]:
        return (len(self.levels), len(self.names)) if len(self.names) > 1 else (1, len(self.levels))


def _scan_title(view: CaseView, name: str | None) -> str:
    if name is None:
        return ""
    acquisition = view.scans[name].acquisition
    high_b = f"b = {acquisition.b_value:g}" if acquisition.b_value else "High b"
    main = "T2" if acquisition.sequence == "T2" or len(view.scans) > 1 else ""
    return {"image": main, "hu": "CT", "adc": "ADC", "high_b": high_b}[name]


def _draw_long_axes(axes: "Axes", view: CaseView, level: int, plane: Grid) -> None:
    for lesion in view.lesions:
        if view.level_of(lesion.long_axis.middle) == level and lesion.mask.count > 1:
            rows, columns = plane.indices(lesion.long_axis.ends)[:, 1:].T
            axes.plot(columns, rows, color="white", linewidth=0.5, marker="+", markersize=3, markeredgewidth=0.5)


def _label_lesion(axes: "Axes", text: str, lines: list[np.ndarray]) -> None:
    """Above or below it, on the side away from the organ's middle, so that it covers little."""
    columns, rows = np.concatenate(lines).T
    is_low = rows.mean() > _PIXELS / 2
    y = rows.max() + 6 if is_low else rows.min() - 5
    x = np.clip(columns.mean(), 0.16 * _PIXELS, 0.84 * _PIXELS)
    axes.text(x, y, text, ha="center", va="top" if is_low else "bottom", size=7, clip_on=True, **edged_text())


def _draw_lines(axes: "Axes", lines: list[np.ndarray], color: Color, width: float) -> None:
    from matplotlib.collections import LineCollection

    axes.add_collection(LineCollection(lines, colors=[color], linewidths=width, joinstyle="round"), autolim=False)


@dataclass(frozen=True, eq=False)
class _Section:
    """The outlines that show on one slice, traced once for all the scans."""

    level: int
    plane: Grid
    structures: dict[Outline, list[np.ndarray]]
    lesions: dict[ShownLesion, list[np.ndarray]]

    @classmethod
    def of(cls, view: CaseView, level: int) -> "_Section":
        plane = view.plane(level, _PIXELS)
        structures = {outline: lines for outline in view.outlines if (lines := view.contours(outline.mask, plane))}
        lesions = {lesion: lines for lesion in view.lesions if (lines := view.contours(lesion.mask, plane))}
        return cls(level, plane, structures, lesions)


def _draw_outlines(axes: "Axes", view: CaseView, section: _Section, is_main: bool) -> None:
    """Beside the main scan they are fainter, so that the tissue shows."""
    for outline, lines in section.structures.items():
        _draw_lines(axes, lines, outline.color, 0.8 if is_main else 0.4)
    lesion_lines = [line for lines in section.lesions.values() for line in lines]
    _draw_lines(axes, lesion_lines, LESION_COLOR, 1.0 if is_main else 0.7)
    if not is_main:
        return
    for lesion, lines in section.lesions.items():
        is_longest = view.level_of(lesion.long_axis.middle) == section.level and lesion.mask.count > 1
        size = f": {lesion.long_axis.mm:.0f} mm" if is_longest else ""
        _label_lesion(axes, f"#{lesion.number}{size}", lines)
    _draw_long_axes(axes, view, section.level, section.plane)


def legend_inches(view: CaseView) -> float:
    return _LEGEND_ROW_INCHES * float(np.ceil((len(view.outlines) + 1) / _LEGEND_COLUMNS)) + 0.05


def draw_panels(figure: "Figure", view: CaseView, panels: Panels, left: float, top: float, inches: float) -> float:
    """Places are in inches from the top left corner. Returns where the legend below them ends."""
    from matplotlib.lines import Line2D

    sections = [_Section.of(view, level) for level in panels.levels]
    planes = [section.plane for section in sections]
    rows, columns = panels.shape
    for column, name in enumerate(panels.names):
        for row, picture in enumerate(view.pictures(name, planes)):
            index = row * len(panels.names) + column
            plane = planes[row]
            down, across = np.array(divmod(index, columns)) * (inches + _GAP_INCHES)
            axes = axes_at(figure, left + across, top + down, inches, inches)
            axes.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="none")
            axes.autoscale(False)
            _draw_outlines(axes, view, sections[row], is_main=not column)
            mark_sides_and_scale(axes, plane, f"({chr(ord('a') + index)}) {_scan_title(view, name)}")
            height_mm = plane.positions(np.array([0, _PIXELS / 2, _PIXELS / 2]))[2]
            if not column:
                where = f"z = {round(height_mm)} mm".replace("-", "\N{MINUS SIGN}")
                axes.text(0.02, 0.03, where, transform=axes.transAxes, size=7, **edged_text())
    shown = [outline for outline in view.outlines if any(outline in section.structures for section in sections)]
    keys: dict[str, Any] = {outline.title: outline.color for outline in shown}
    keys |= {"Lesion": LESION_COLOR} if view.lesions else {}
    bottom = top + rows * (inches + _GAP_INCHES)
    width = columns * (inches + _GAP_INCHES)
    below = axes_at(figure, left, bottom, width, legend_inches(view))
    lines = [Line2D([], [], color=color, linewidth=2) for color in keys.values()]
    titles = [textwrap.shorten(as_label(title), 30, placeholder="…") for title in keys]
    below.legend(lines, titles, loc="upper center", ncols=_LEGEND_COLUMNS, borderaxespad=0.1, handlelength=1.4)
    return bottom + legend_inches(view)


def case_figure(view: CaseView, kind: str = "png") -> bytes:
    if view.is_empty:
        with new_figure(_PANEL_INCHES, 0.5, laid_out=False) as figure:
            figure.text(0.5, 0.5, "The mask is empty.", ha="center", va="center")
            return render(figure, kind)
    panels = Panels.of(view)
    rows, columns = panels.shape
    step = _PANEL_INCHES + _GAP_INCHES
    width = max(columns, 2) * step - _GAP_INCHES
    with new_figure(width, rows * step + legend_inches(view), laid_out=False) as figure:
        draw_panels(figure, view, panels, (width + _GAP_INCHES - columns * step) / 2, 0, _PANEL_INCHES)
        return render(figure, kind, dpi=300)
