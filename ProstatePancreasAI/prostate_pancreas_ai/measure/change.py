"""How a region changed between two exams, beside what one voxel of outline would make."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid, Volume
from .dictionary import ADC_UNIT
from .intensities import sample
from .sizes import longest_axial_diameter_mm

Row = dict[str, Any]


class Quantity(NamedTuple):
    title: str
    unit: str
    digits: int


QUANTITIES = {
    "ml": Quantity("Volume", "ml", 2),
    "mm": Quantity("Long axis", "mm", 1),
    "adc": Quantity("Mean ADC", ADC_UNIT, 0),
    "hu": Quantity("Mean CT value", "HU", 0),
}


class Reading(NamedTuple):
    value: float
    margin: float
    """How much it moves when the outline moves out by one voxel."""


def _widened(mask: Mask, grid: Grid) -> Mask:
    """Within the axial slices, on which outlines are drawn."""
    from scipy import ndimage  # slow to import

    box = tuple(slice(part.start - 1, part.stop + 1) for part in mask.box)
    view = AxialView(grid.region(box))
    cross = ndimage.generate_binary_structure(2, 1)[None]
    return Mask.of(view.undo(ndimage.binary_dilation(view.apply(mask.over(box)), cross)), box)


def readings_of(mask: Mask, grid: Grid, images: Mapping[str, Volume]) -> dict[str, Reading]:
    """By the keys of QUANTITIES, on the mask's own grid."""

    def values(region: Mask) -> dict[str, float | None]:
        means = {name: sample(image, region, grid).mean for name, image in images.items() if name in QUANTITIES}
        return {"ml": region.count * grid.voxel_ml, "mm": longest_axial_diameter_mm(region, grid), **means}

    wider = values(_widened(mask, grid))
    return {
        key: Reading(value, abs(value - (wider[key] or value)))
        for key, value in values(mask).items()
        if value is not None
    }


def _percent(before: float, after: float) -> float | None:
    return 100 * (after - before) / before if before else None


def change_row(
    before: Mapping[str, Reading], after: Mapping[str, Reading], keys: Sequence[str], days: float | None
) -> Row:
    """An exam that lacks the region has no readings."""
    row: Row = {}
    for key in keys:
        first, second = before.get(key), after.get(key)
        row |= {f"before_{key}": first and first.value, f"after_{key}": second and second.value}
        row[f"change_{key}"] = second.value - first.value if first and second else None
        row[f"one_voxel_{key}"] = max(first.margin, second.margin) if first and second else None
    row |= {"change_percent": None, "exceeds_one_voxel": None, "doubling_days": None}
    if row["change_ml"] is not None:
        doublings = math.log2(row["after_ml"] / row["before_ml"])
        row["change_percent"] = _percent(row["before_ml"], row["after_ml"])
        row["exceeds_one_voxel"] = bool(abs(row["change_ml"]) > row["one_voxel_ml"])
        row["doubling_days"] = days / doublings if days and not np.isclose(doublings, 0, atol=1e-6) else None
    return row


def sums_of_diameters(lesions: Sequence[Row]) -> Row:
    """As in RECIST, the change is of the earlier exam's lesions, and new ones stand apart."""
    followed = [row for row in lesions if row["status"] in ("matched", "gone")]
    before, after = (float(sum(row[f"{side}_mm"] or 0 for row in followed)) for side in ("before", "after"))
    return {
        "before_sum_mm": before,
        "after_sum_mm": after,
        "change_sum_mm": after - before,
        "one_voxel_sum_mm": float(sum(row["one_voxel_mm"] or 0 for row in followed)),
        "change_sum_percent": _percent(before, after),
        "new_sum_mm": float(sum(row["after_mm"] for row in lesions if row["status"] == "new")),
    }
