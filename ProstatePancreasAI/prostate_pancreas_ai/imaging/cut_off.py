"""Whether an organ runs into the edge of what was scanned."""

import numpy as np

from .segments import Mask
from .volume import Volume

_SIDES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))
# A model's mask often stops a little short of the edge that cuts the organ.
_NEAR_MM = 3.0
# An organ that merely ends at the edge has a small cross-section there, against its largest. The pancreas is
# slender, so much of it can lie beyond a small one.
_CUT_SHARE = {"prostate": 0.25, "pancreas": 0.1}
# Twice as far in, no organ that ends by itself is this wide yet.
_WIDE_SHARE = 0.65


def cut_sides(mask: Mask, scan: Volume, organ: str) -> list[str]:
    """The patient's sides at which the mask meets the end of the scan, or its padding. `scan` is in axial order."""
    if not mask.count:
        return []
    sides = []
    for axis, names in enumerate(_SIDES):
        others = tuple(other for other in range(3) if other != axis)
        areas = np.zeros(scan.array.shape[axis])
        areas[mask.box[axis]] = mask.voxels.sum(others)
        column = np.moveaxis(scan.array[(*mask.box[:axis], slice(None), *mask.box[axis + 1 :])], axis, 0)
        scanned = np.flatnonzero(column.max((1, 2)) > column.min((1, 2)))
        if not scanned.size:
            continue
        depth = max(round(_NEAR_MM / scan.grid.spacing[axis]), 1)
        shares = areas / areas.max()
        inwards = shares[scanned[0] :], shares[: scanned[-1] + 1][::-1]
        for name, from_edge in zip(names, inwards, strict=True):
            if from_edge[:depth].max() > _CUT_SHARE[organ] or from_edge[: 2 * depth].max() > _WIDE_SHARE:
                sides.append(name)
    return sides


def cut_off_notes(organ: str, sides: list[str]) -> list[str]:
    note = f"The {organ} is cut by the edge of the scan ({', '.join(sides)}), so its volume may be too small."
    return [note] if sides else []
