"""The report's pictures, as PNG bytes."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from ..imaging.resample import resample
from ..imaging.segments import Mask, enclosing_box
from ..imaging.volume import Grid, Volume

MANUAL_COLOR, AI_COLOR = "#56b4e9", "#e69f00"
Outline = tuple[Mask, Any]


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _as_text(name: str) -> str:
    return name.replace("$", r"\$").replace("_", " ").strip()


def _dice_plot(axes: Axes, rows_by_source: dict[str, list[dict[str, Any]]]) -> None:
    for index, rows in enumerate(rows_by_source.values()):
        dice, wrong = np.array([row["dice"] for row in rows]), np.array([row["status"] != "ok" for row in rows], bool)
        spread = index + np.random.default_rng(0).uniform(-0.15, 0.15, len(rows))
        axes.boxplot(dice, positions=[index], widths=0.5, showfliers=False, medianprops={"color": "black"})
        axes.scatter(spread[~wrong], dice[~wrong], 18, f"C{index}", alpha=0.7)
        axes.scatter(spread[wrong], dice[wrong], 40, "crimson", marker="x")
    axes.set_xticks(range(len(rows_by_source)), map(_as_text, rows_by_source))
    axes.set(ylabel="Dice", ylim=(-0.04, 1.02), title="Dice for each case (x: missed or spurious)")


def _bland_altman(axes: Axes, rows_by_source: dict[str, list[dict[str, Any]]]) -> None:
    for index, rows in enumerate(rows_by_source.values()):
        means = [(row["reference_ml"] + row["prediction_ml"]) / 2 for row in rows]
        differences = np.array([row["volume_difference_ml"] for row in rows])
        axes.scatter(means, differences, 18, f"C{index}", alpha=0.7)
        if len(rows) > 1:
            for deviations, style in ((0, "-"), (-1.96, "--"), (1.96, "--")):
                axes.axhline(
                    differences.mean() + deviations * differences.std(ddof=1), color=f"C{index}", ls=style, lw=1
                )
    axes.set(xlabel="Mean volume (ml)", ylabel="Predicted - manual (ml)", title="Bland-Altman, with 95% limits")


def structure_plots(rows_by_source: dict[str, list[dict[str, Any]]]) -> bytes:
    figure = Figure(figsize=(9.5, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2)
    _dice_plot(left, rows_by_source)
    _bland_altman(right, rows_by_source)
    for axes in (left, right):
        axes.title.set_fontsize(10)
        axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)


def overlay(
    scan: Volume | None, grid: Grid, outlines: Sequence[Outline], through: np.ndarray | None = None, caption: str = ""
) -> bytes:
    """One axial plane around the masks, as radiologists view it, through their middle or the LPS point `through`."""
    corners = grid.region(enclosing_box(mask.box for mask, _ in outlines)).corners()
    centre, side_mm, pixels = corners.mean(0), max(60.0, 1.5 * np.ptp(corners, axis=0)[:2].max()), 300
    if through is not None:
        # The worst point lies on a surface, half a voxel from the disagreeing voxels; take the nearest of those.
        box = enclosing_box(mask.box for mask, _ in outlines)
        differing = np.argwhere(np.ptp([mask.over(box).view(np.uint8) for mask, _ in outlines], axis=0))
        places = grid.region(box).positions(differing)
        centre[2] = places[np.square(places - through).sum(1).argmin()][2] if len(places) else through[2]
    affine = np.diag([side_mm / pixels, side_mm / pixels, 1.0, 1.0])
    affine[:3, 3] = centre - [side_mm / 2, side_mm / 2, 0]
    plane = Grid((1, pixels, pixels), affine)
    picture = resample(scan, plane, fill=float(scan.array.min()))[0] if scan else np.zeros(plane.shape[1:])
    low, high = (-150, 250) if picture.min() < -40 else (0, max(np.percentile(picture, 99.5), 1e-6))
    figure = Figure(figsize=(3, 3))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(picture, cmap="gray", vmin=low, vmax=high)
    for mask, color in outlines:
        if mask.count and (shown := resample(Volume(mask.voxels, grid.region(mask.box).affine), plane)[0]).any():
            axes.contour(shown, [0.5], colors=[to_rgb(color)], linewidths=1.2)
    axes.text(6, 16, caption, color="white", backgroundcolor="black" if caption else "none", fontsize=9)
    axes.axis("off")
    return _png(figure)
