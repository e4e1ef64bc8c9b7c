"""The report's pictures, as PNG bytes."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ..figures.charts import COLORS, SCALE, Chart, as_png, draw_charts, font
from ..imaging.resample import resample
from ..imaging.segments import Mask, enclosing_box
from ..imaging.volume import Grid, Volume

MANUAL_COLOR, AI_COLOR = "#56b4e9", "#e69f00"
Outline = tuple[Mask, Any]


def _add_dice(chart: Chart, index: int, rows: list[dict[str, Any]], color: str) -> None:
    dice, wrong = np.array([row["dice"] for row in rows]), np.array([row["status"] != "ok" for row in rows], bool)
    points = np.column_stack([index + np.random.default_rng(0).uniform(-0.15, 0.15, len(rows)), dice])
    chart.add("dots", points[~wrong], color)
    chart.add("crosses", points[wrong], "crimson")
    (low, median, high), left, right = np.percentile(dice, [25, 50, 75]), index - 0.25, index + 0.25
    chart.add("line", [(left, low), (right, low), (right, high), (left, high), (left, low)], "grey")
    chart.add("line", [(left, median), (right, median)], "black")


def structure_plots(rows_by_source: dict[str, list[dict[str, Any]]]) -> bytes:
    dice = Chart("Dice for each case, with quartiles (x: missed or spurious)", "", "Dice", (0, 1), list(rows_by_source))
    volumes = Chart("Bland-Altman, with 95% limits", "Mean volume (ml)", "Predicted - manual (ml)")
    for index, (rows, color) in enumerate(zip(rows_by_source.values(), cycle(COLORS))):
        _add_dice(dice, index, rows, color)
        means = np.array([(row["reference_ml"] + row["prediction_ml"]) / 2 for row in rows])
        differences = np.array([row["volume_difference_ml"] for row in rows])
        volumes.add("dots", np.column_stack([means, differences]), color)
        for deviations in (0, -1.96, 1.96) if len(rows) > 1 else ():
            level = differences.mean() + deviations * differences.std(ddof=1)
            volumes.add("dashes" if deviations else "line", [(means.min(), level), (means.max(), level)], color)
    return draw_charts([dice, volumes])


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
    grey = Image.fromarray((255 * (picture.clip(low, high) - low) / (high - low)).astype(np.uint8))
    drawing = grey.resize((pixels * SCALE,) * 2, Image.Resampling.BILINEAR).convert("RGB")
    for mask, color in outlines:
        if mask.count:
            shown = (
                resample(Volume(mask.voxels, grid.region(mask.box).affine), plane)[0].repeat(SCALE, 0).repeat(SCALE, 1)
            )
            edge = ndimage.binary_dilation(shown, iterations=2) & ~ndimage.binary_erosion(shown, iterations=2)
            drawing.paste(
                color if isinstance(color, str) else tuple(round(255 * part) for part in color), Image.fromarray(edge)
            )
    ImageDraw.Draw(drawing).text((15, 10), caption, "white", font(), stroke_width=5, stroke_fill="black")
    return as_png(drawing)
