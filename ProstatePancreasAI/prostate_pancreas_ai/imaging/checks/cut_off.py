"""Whether an organ runs into the edge of what was scanned."""

import numpy as np

from ...anatomy.targets import target_of
from ..segments import Mask, Segmentation
from ..volume import AxialView, Volume

_SIDES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))
# A model's mask often stops a little short of the edge that cuts the organ.
_NEAR_MM = 3.0
# Twice as far in, no organ that ends by itself is this wide yet.
_WIDE_SHARE = 0.65
_LEAST_ROOM_MM = 20
_AIR_HU = -1000


def _scanned_slices(column: np.ndarray, around_organ: np.ndarray) -> np.ndarray:
    """All but the padding. Where the organ's surroundings are blank too, as in a masked image, there is no telling."""

    def is_blank(values: np.ndarray) -> np.ndarray:
        return (values == 0) | (values <= max(column.min(), _AIR_HU))

    if np.count_nonzero(is_blank(around_organ)) > around_organ.size / 2:
        return np.arange(len(column))
    highest = column.max((1, 2))
    return np.flatnonzero((highest > column.min((1, 2))) | ~is_blank(highest))


def cut_sides(mask: Mask, scan: Volume, organ: str) -> list[str]:
    """The patient's sides at which the mask meets the end of the scan, or its padding. `scan` is in axial order."""
    if not mask.count:
        return []
    sides = []
    around_organ = scan.array[mask.box][~mask.voxels]
    for axis, names in enumerate(_SIDES):
        others = tuple(other for other in range(3) if other != axis)
        areas = np.zeros(scan.array.shape[axis])
        areas[mask.box[axis]] = mask.voxels.sum(others)
        column = np.moveaxis(scan.array[(*mask.box[:axis], slice(None), *mask.box[axis + 1 :])], axis, 0)
        scanned = _scanned_slices(column, around_organ)
        if not scanned.size:
            continue
        depth = max(round(_NEAR_MM / scan.grid.spacing[axis]), 1)
        shares = areas / areas.max()
        inwards = shares[scanned[0] :], shares[: scanned[-1] + 1][::-1]
        for name, from_edge in zip(names, inwards, strict=True):
            if from_edge[:depth].max() > target_of(organ).cut_share or from_edge[: 2 * depth].max() > _WIDE_SHARE:
                sides.append(name)
    return sides


def cut_ends(mask: Mask, segmentation: Segmentation, organ: str) -> list[str]:
    """Without the scan: the ends at which the organ runs into its file's first or last slice.

    That says nothing of a file that was cropped to its segments, which leaves little room beside them.
    """
    grid = AxialView(segmentation.grid).grid
    drawn = grid.box_around(segmentation.grid.region(segmentation.mask().box).corners())
    room_mm = [min(drawn[axis].start, grid.shape[axis] - drawn[axis].stop) * grid.spacing[axis] for axis in (1, 2)]
    if min(room_mm) < _LEAST_ROOM_MM:
        return []
    own = AxialView(segmentation.grid.region(mask.box))
    slices = grid.box_around(own.grid.corners())[0]
    areas = own.apply(mask.voxels).sum((1, 2))
    at_edge = (slices.start == 0, slices.stop == grid.shape[0])
    ends = zip(_SIDES[0], at_edge, areas[[0, -1]] / areas.max(), strict=True)
    return [name for name, is_at_edge, share in ends if is_at_edge and share > target_of(organ).cut_share]


def cut_off_notes(organ: str, sides: list[str]) -> list[str]:
    if not sides:
        return []
    title = target_of(organ).first_title
    return [f"The {title} is cut by the edge of the scan ({', '.join(sides)}), so its volume may be too small."]
