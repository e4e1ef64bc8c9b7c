"""A 3D box that fits the prostate or the pancreas is better served by the models that know those organs."""

import numpy as np

from ...anatomy.targets import preset_for
from ...core.errors import PpaiError
from ...imaging.segments import Mask, box_shape
from ...imaging.volume import Box, Volume
from ..base import Request
from ..joined import chosen_stages
from ..registry import open_segmenter

_LEAST_INSIDE = 0.8
_LARGEST_BOX_ML = 3000
_SEARCH_MARGIN_MM = 15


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
    target = preset_for("CT" if is_ct else "MR")
    pipeline = chosen_stages(open_segmenter(target.name), located=True, refine=False)
    around = scan.grid.box_within(scan.grid.region(box).corners(), _SEARCH_MARGIN_MM)
    region = Volume(np.ones(box_shape(around), bool), scan.grid.region(around).affine)
    try:
        found = pipeline.run(Request([scan], region, vouched=True)).mask()
    except PpaiError:
        return None
    if _fill(found, box) < target.least_box_fill:
        return None
    return Mask.of(found.over(box), box), pipeline.identities[0]
