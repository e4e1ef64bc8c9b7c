"""Outlines on one axial plane of a scan, as radiologists view it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..imaging.resample import resample
from ..imaging.segments import Mask, enclosing_box
from ..imaging.volume import AxialView, Grid, Volume
from .canvas import as_label, new_figure, render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Outline = tuple[Mask, Any]
"""A mask and its colour."""
_PIXELS = 400
_INCHES = 2.6
_SMALLEST_SIDE_MM = 60.0
_CT_WINDOW = (-150, 250)


def plane_around(grid: Grid, masks: list[Mask], through: np.ndarray | None = None) -> Grid:
    """A square on one of the grid's own axial slices, which may be oblique: the middle one, or that of `through`."""
    around = AxialView(grid.region(enclosing_box(mask.box for mask in masks))).grid
    middle = (np.array(around.shape) - 1) / 2
    middle[0] = round(middle[0] if through is None else around.indices(through)[0])
    side_mm = max(_SMALLEST_SIDE_MM, 1.5 * (around.spacing * around.shape)[1:].max())
    affine = around.affine.copy()
    affine[:3, :2] *= side_mm / _PIXELS / around.spacing[:0:-1]
    affine[:3, 3] = around.positions(middle) - affine[:3, :2].sum(1) * (_PIXELS - 1) / 2
    return Grid((1, _PIXELS, _PIXELS), affine)


def edged_text() -> dict[str, Any]:
    """For words on a scan, which may be bright or dark behind them."""
    from matplotlib.patheffects import withStroke

    return {"color": "white", "path_effects": [withStroke(linewidth=1.8, foreground="black")]}


def mark_sides_and_scale(axes: "Axes", plane: Grid, caption: str) -> None:
    from matplotlib.patheffects import withStroke

    side_mm = plane.shape[2] * plane.spacing[2]
    bar_mm = 10 if side_mm < 120 else 50
    axes.plot(
        [0.95 - bar_mm / side_mm, 0.95],
        [0.04, 0.04],
        transform=axes.transAxes,
        solid_capstyle="projecting",
        linewidth=1.5,
        color="white",
        path_effects=[withStroke(linewidth=2.7, foreground="black")],
    )
    words = (
        (0.02, 0.5, "R", "left"),
        (0.98, 0.5, "L", "right"),
        (0.95 - bar_mm / side_mm / 2, 0.085, f"{bar_mm} mm", "center"),
        (0.02, 0.95, as_label(caption), "left"),
    )
    for x, y, text, side in words:
        axes.text(x, y, text, transform=axes.transAxes, ha=side, va="center", size=8, **edged_text())


def draw_plane(
    axes: "Axes", plane: Grid, scan: Volume | None, grid: Grid, outlines: Sequence[Outline], caption: str = ""
) -> None:
    """The outlines lie on `grid`."""
    picture = resample(scan, plane, fill=float(scan.array.min()))[0] if scan else np.zeros(plane.shape[1:])
    is_ct = float(picture.min()) < -40
    low, high = _CT_WINDOW if is_ct else (0, max(float(np.percentile(picture, 99.5)), 1e-6))
    axes.imshow(picture, cmap="gray", vmin=low, vmax=high, interpolation="bilinear")
    for index, (mask, color) in enumerate(outlines):
        if not mask.count:
            continue
        shown = resample(Volume(mask.voxels, grid.region(mask.box).affine), plane)[0]
        if shown.any():
            # The first is wider, so that it still shows where the others follow it.
            axes.contour(shown.view(np.uint8), [0.5], colors=[color], linewidths=0.8 if index else 1.4)
    mark_sides_and_scale(axes, plane, caption)
    axes.set_axis_off()


def overlay(
    scan: Volume | None,
    grid: Grid,
    outlines: Sequence[Outline],
    through: np.ndarray | None = None,
    caption: str = "",
    kind: str = "png",
) -> bytes:
    plane = plane_around(grid, [mask for mask, _ in outlines], through)
    with new_figure(_INCHES, _INCHES) as figure:
        figure.set_layout_engine("none")
        draw_plane(figure.add_axes((0, 0, 1, 1)), plane, scan, grid, outlines, caption)
        return render(figure, kind)
