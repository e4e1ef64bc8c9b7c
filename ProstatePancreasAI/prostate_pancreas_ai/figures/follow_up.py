"""Two exams side by side: a row for each lesion, on each exam's own slices and at one scale."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid
from .canvas import as_label, axes_at, new_figure, render
from .case_view import LESION_COLOR, CaseView
from .overlay import edged_text, mark_sides_and_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 360
_WIDTH_INCHES = 7.08
_LARGEST_INCHES = 2.6
_GAP_INCHES = 0.04
_TITLE_INCHES = 0.22
_LEGEND_INCHES = 0.28
_ORGAN_COLOR = "#f0e442"
_EARLIER_COLOR = "#56b4e9"
_SCAN_TITLES = {"image": "", "hu": "", "adc": ", ADC"}


class Side(NamedTuple):
    title: str
    view: CaseView
    organ: Mask
    other_organ: Mask | None = None
    """The other exam's, after registration."""


class Spot(NamedTuple):
    """A lesion in one exam, or without a mask the place that corresponds to the other exam's."""

    position: np.ndarray
    mask: Mask | None = None
    long_axis: np.ndarray | None = None
    caption: str = ""


class FigureRow(NamedTuple):
    title: str
    spots: Sequence[Spot]
    is_lesion: bool = True


def _plane(grid: Grid, centre: np.ndarray, through: np.ndarray, side_mm: float) -> Grid:
    axial = AxialView(grid).grid
    middle = axial.indices(centre)
    middle[0] = round(axial.indices(through)[0])
    affine = axial.affine.copy()
    affine[:3, :2] *= side_mm / _PIXELS / axial.spacing[:0:-1]
    affine[:3, 3] = axial.positions(middle) - affine[:3, :2].sum(1) * (_PIXELS - 1) / 2
    return Grid((1, _PIXELS, _PIXELS), affine)


def _draw(axes: "Axes", side: Side, spot: Spot, plane: Grid, is_main: bool, is_lesion: bool) -> None:
    outlines = [(side.organ, _ORGAN_COLOR, 0.6, "-"), (side.other_organ, _EARLIER_COLOR, 0.7, "--")] if is_main else []
    for mask, color, width, style in (*outlines, (spot.mask, LESION_COLOR, 1.0, "-")):
        for line in side.view.contours(mask, plane) if mask else ():
            axes.plot(*line.T, color=color, linewidth=width, linestyle=style)
    if spot.mask is None and is_lesion:
        _, row, column = plane.indices(spot.position)
        axes.plot(column, row, "o", color="white", markersize=14, fillstyle="none", markeredgewidth=0.7)
    if is_main and spot.long_axis is not None:
        axes.plot(*plane.indices(spot.long_axis)[:, :0:-1].T, color="white", linewidth=0.5)
    if is_main:
        axes.text(0.02, 0.03, spot.caption, transform=axes.transAxes, size=7, **edged_text())


def follow_up_figure(sides: Sequence[Side], rows: Sequence[FigureRow], kinds: Sequence[str]) -> dict[str, bytes]:
    from matplotlib.lines import Line2D

    names = [name for name in _SCAN_TITLES if all(name in side.view.scans for side in sides)]
    corners = [side.view.grid.region(side.organ.box).corners() for side in sides]
    side_mm = max(60, *(np.ptp(points, axis=0)[:2].max() + 25 for points in corners))
    columns = len(names) * len(sides)
    step = min(_WIDTH_INCHES / columns, _LARGEST_INCHES)
    height = len(rows) * (step + _TITLE_INCHES)
    with new_figure(columns * step, height + _LEGEND_INCHES, laid_out=False) as figure:
        for down, row in enumerate(rows):
            top = down * (step + _TITLE_INCHES)
            title = f"({chr(ord('a') + down)}) {as_label(row.title)}"
            axes_at(figure, 0.02, top, step, _TITLE_INCHES).text(0, 0.25, title, size=8)
            for across in range(columns):
                name, at = names[across // len(sides)], across % len(sides)
                side, spot = sides[at], row.spots[at]
                plane = _plane(side.view.grid, corners[at].mean(0), spot.position, side_mm)
                axes = axes_at(figure, across * step, top + _TITLE_INCHES, step - _GAP_INCHES, step - _GAP_INCHES)
                axes.imshow(side.view.pictures(name, [plane])[0], cmap="gray", vmin=0, vmax=1, interpolation="none")
                axes.autoscale(False)
                _draw(axes, side, spot, plane, name == names[0], row.is_lesion)
                mark_sides_and_scale(axes, plane, side.title + _SCAN_TITLES[name])
                for text in axes.texts if len(names) > 1 else ():
                    text.set_fontsize(6)
        keys: dict[str, Any] = {"Organ": (_ORGAN_COLOR, "-"), "Earlier organ, registered": (_EARLIER_COLOR, "--")}
        keys |= {"Lesion": (LESION_COLOR, "-")} if rows[0].is_lesion else {}
        lines = [Line2D([], [], color=color, linestyle=style, linewidth=1.6) for color, style in keys.values()]
        axes_at(figure, 0, height, columns * step, _LEGEND_INCHES).legend(lines, keys, loc="center", ncols=len(keys))
        return {kind: render(figure, kind, dpi=300) for kind in kinds}
