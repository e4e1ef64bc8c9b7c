"""A 3D box that fits the prostate or the pancreas is better served by the models that know those organs."""

import numpy as np

from ...core.errors import PpaiError
from ...imaging.segments import Mask, box_shape
from ...imaging.volume import Box, Volume
from ..base import Request
from ..joined import Cascade
from ..registry import open_segmenter

_LEAST_INSIDE, _LARGEST_BOX_ML = 0.8, 3000
# The share of the box that the organ's own box must fill. SAM cannot follow a pancreas from a box alone, so there
# even a part that the organ model finds is the better start.
_LEAST_FILL = {"prostate": 0.33, "pancreas": 0.12}
_GOOD_ENOUGH = 0.72
_SEARCH_MARGIN_MM = 15
# A fatty or unenhanced pancreas falls below the model's window until the whole scan is lifted.
_LIFTS_HU = (0, 40, 80)


def _fill(mask: Mask, box: Box) -> float:
    """The box is the evidence: the organ must lie inside it and reach across it."""
    inside = Mask.of(mask.over(box), box)
    return (
        float(np.divide(box_shape(inside.box), box_shape(box)).prod())
        if inside.count >= _LEAST_INSIDE * mask.count
        else 0.0
    )


def organ_in_box(scan: Volume, box: Box, is_ct: bool) -> tuple[Mask, dict[str, str]] | None:
    """The organ and the model that found it, or None if the box holds something else."""
    if np.prod(box_shape(box)) * scan.grid.voxel_ml > _LARGEST_BOX_ML:
        return None
    organ = "pancreas" if is_ct else "prostate"
    pipeline = open_segmenter(organ, located=True)
    if isinstance(pipeline, Cascade):
        pipeline = pipeline.organ_only()
    around = scan.grid.box_within(scan.grid.region(box).corners(), _SEARCH_MARGIN_MM)
    region = Volume(np.ones(box_shape(around), bool), scan.grid.region(around).affine)
    best, best_merit = None, -1.0
    for lift in _LIFTS_HU if is_ct else (0,):
        lifted = scan.with_array(scan.array + lift) if lift else scan
        try:
            found = pipeline.run(Request([lifted], region, vouched=True))
        except PpaiError:
            continue
        fill = _fill(found.mask(), box)
        merit = (found.confidence or 0) * fill ** (1 / 3)
        if fill >= _LEAST_FILL[organ] and merit > best_merit:
            best, best_merit = Mask.of(found.mask().over(box), box), merit
        if best_merit >= _GOOD_ENOUGH:
            break
    return None if best is None else (best, pipeline.identities[0])
