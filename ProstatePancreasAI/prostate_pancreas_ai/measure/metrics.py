"""Every figure for one pair of masks on one grid. What is undefined is None."""

from typing import Any

import numpy as np

from ..imaging.volume import AxialView, Grid
from .surface import SurfaceDistances

THIRDS = ("apex", "middle", "base")


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def added_path_length_mm(reference: np.ndarray, prediction: np.ndarray, spacing: np.ndarray) -> float:
    """The length of the reference's outline, slice by slice, that the prediction's outline lacks."""
    length = 0.0
    for axis, edge_mm in ((1, spacing[2]), (2, spacing[1])):
        wanted, drawn = (
            np.diff(mask.view(np.int8), axis=axis, prepend=0, append=0) for mask in (reference, prediction)
        )
        length += np.count_nonzero((wanted != 0) & (wanted != drawn)) * edge_mm
    return float(length)


def _dice_by_third(both: np.ndarray, total: np.ndarray, gland_slices: np.ndarray) -> dict[str, float | None]:
    """The gland's slices are cut in three; what lies beyond an end counts towards that end."""
    filled = np.flatnonzero(gland_slices)
    third = np.clip((np.arange(len(both)) - filled[0] + 0.5) * 3 // (filled[-1] - filled[0] + 1), 0, 2)
    return {
        f"dice_{name}": _ratio(2 * both[third == at].sum(), total[third == at].sum()) for at, name in enumerate(THIRDS)
    }


def measure_pair(
    reference: np.ndarray,
    prediction: np.ndarray,
    grid: Grid,
    tolerance_mm: float,
    percentile: float,
    gland: np.ndarray | None = None,
) -> dict[str, Any]:
    """`gland` is the reference prostate, which sets the apex, middle and base."""
    view = AxialView(grid)
    manual, predicted = view.apply(reference), view.apply(prediction)
    per_slice = [np.count_nonzero(mask, axis=(1, 2)) for mask in (manual, predicted, manual & predicted)]
    in_reference, in_prediction, in_both = (int(counts.sum()) for counts in per_slice)
    status = ("both_empty", "spurious", "missed", "ok")[2 * bool(in_reference) + bool(in_prediction)]
    figures: dict[str, Any] = {
        "status": status,
        "dice": _ratio(2 * in_both, in_reference + in_prediction),
        "iou": _ratio(in_both, in_reference + in_prediction - in_both),
        "precision": _ratio(in_both, in_prediction),
        "recall": _ratio(in_both, in_reference),
        **dict.fromkeys(("hd_mm", "hd95_mm", "hd_percentile_mm", "assd_mm", "surface_dice", "worst_position_lps")),
        "added_path_length_mm": added_path_length_mm(manual, predicted, view.grid.spacing),
    }
    if status == "ok":
        surfaces = SurfaceDistances.between(reference, prediction, grid)
        figures |= {
            "hd_mm": surfaces.hausdorff_mm(100),
            "hd95_mm": surfaces.hausdorff_mm(95),
            "hd_percentile_mm": surfaces.hausdorff_mm(percentile),
            "assd_mm": surfaces.mean_mm(),
            "surface_dice": surfaces.surface_dice(tolerance_mm),
            "worst_position_lps": surfaces.worst_position.tolist(),
        }
    elif status != "both_empty":
        voxels = np.argwhere(reference | prediction)
        middle = voxels[np.square(voxels - voxels.mean(0)).sum(1).argmin()]
        figures |= {"surface_dice": 0.0, "worst_position_lps": grid.positions(middle).tolist()}
    total = per_slice[0] + per_slice[1]
    if gland is not None and gland.any():
        figures |= _dice_by_third(per_slice[2], total, np.count_nonzero(view.apply(gland), axis=(1, 2)))
    middle = (np.array(view.grid.shape[1:]) - 1) / 2
    figures["slices"] = [
        {
            "superior_mm": float(view.grid.positions(np.array([at, *middle]))[2]),
            "dice": 2 * per_slice[2][at] / total[at],
        }
        for at in np.flatnonzero(total)
    ]
    return figures
