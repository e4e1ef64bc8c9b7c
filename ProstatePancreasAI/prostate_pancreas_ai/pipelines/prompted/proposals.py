"""A 3D box that fits the prostate or the pancreas is better served by the models that know those organs."""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...core.errors import PpaiError
from ...core.structures import ORGANS
from ...imaging.segments import Mask, box_shape
from ...imaging.volume import Box, Volume
from ...models.runner import load_model
from ..pancreas_organ import segment_organ
from ..prostate_zones import segment_prostate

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
    model = load_model(ORGANS[organ].default_model)
    around = scan.grid.box_within(scan.grid.region(box).corners(), _SEARCH_MARGIN_MM)
    allowed = Volume(np.ones(box_shape(around), bool), scan.grid.region(around).affine)
    doubts = {"min_confidence": 0, "min_mean_hu": -1000} if is_ct else {}
    lenient: Any = SimpleNamespace(
        card=replace(model.card, plausibility=model.card.plausibility | doubts), run=model.run
    )
    candidates = []
    for lift in _LIFTS_HU if is_ct else (0,):
        with suppress(PpaiError):
            lifted = scan.with_array(scan.array + lift) if lift else scan
            found = (segment_organ if is_ct else segment_prostate)(lifted, lenient, model.card.threshold, allowed)
            mask = Mask.of(found.labels, found.box)
            if (fill := _fill(mask, box)) >= _LEAST_FILL[organ]:
                candidates.append((found.confidence * fill ** (1 / 3), Mask.of(mask.over(box), box)))
                if candidates[-1][0] >= _GOOD_ENOUGH:
                    break
    return (max(candidates, key=lambda one: one[0])[1], model.card.identity) if candidates else None
