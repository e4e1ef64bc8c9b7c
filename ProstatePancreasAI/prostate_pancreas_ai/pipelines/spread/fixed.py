"""From a few fixed slices to the whole structure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...imaging.segments import Mask, box_shape, enclosing_box, laid_over
from ...imaging.slices import Slice, axis_of, counts_by_slice
from ...imaging.volume import Box, Grid
from ..masks import components
from .network import Mark, Spreader

SURE = 2.0
"""Above every probability: a person drew it, or it is not being spread."""
_BLEND_MM = 1.5
_BENEFIT_MM = 4.0
_DOUBT_PER_MM = 0.015


@dataclass(frozen=True, eq=False)
class Belief:
    """How likely each voxel of a box is to belong to a structure."""

    box: Box
    values: np.ndarray

    @classmethod
    def sure_of(cls, mask: Mask) -> "Belief":
        return cls(mask.box, mask.voxels * np.float32(SURE))

    def over(self, box: Box) -> np.ndarray:
        return laid_over(self.values, self.box, box)


def on_slices(slices: Collection[Slice], box: Box, grid: Grid) -> np.ndarray:
    voxels = np.zeros(box_shape(box), bool)
    for one in slices:
        axis = one.axis(grid)
        if box[axis].start <= one.index < box[axis].stop:
            np.moveaxis(voxels, axis, 0)[one.index - box[axis].start] = True
    return voxels


def pieces_at(voxels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    pieces = components(voxels)
    is_wanted = np.zeros(pieces.max() + 1, bool)
    is_wanted[pieces[seeds & voxels]] = True
    return is_wanted[pieces]


def _before_the_ends(mask: Mask, fixed: Collection[Slice], grid: Grid) -> Box:
    """An empty slice ends the structure, on the side without a fixed outline. With none, the larger side stays."""
    box = list(grid.box)
    for view in {one.view for one in fixed}:
        axis = axis_of(view, grid)
        counts = np.zeros(grid.shape[axis], int)
        counts[mask.box[axis]] = counts_by_slice(mask.voxels, axis)
        indices = [one.index for one in fixed if one.view == view]
        outlined = [at for at in indices if counts[at]] or [int(np.searchsorted(counts.cumsum(), counts.sum() / 2))]
        below = max((at for at in indices if at < min(outlined)), default=-1)
        above = min((at for at in indices if at > max(outlined)), default=len(counts))
        box[axis] = slice(below + 1, above)
    return tuple(box)


def presumed_draft(mask: Mask, fixed: Collection[Slice], grid: Grid) -> Mask:
    """Where the draft is lost, the nearest other slices tell what the fixed ones were, and so what was corrected."""
    voxels = mask.voxels.copy()
    for view in sorted({one.view for one in fixed}):
        axis = axis_of(view, grid)
        planes = np.moveaxis(voxels, axis, 0)
        own = {one.index - mask.box[axis].start for one in fixed if one.view == view}
        others = np.setdiff1d(np.arange(-1, len(planes) + 1), list(own))
        for at in own.intersection(range(len(planes))):
            beside = [*others[others < at][-1:], *others[others > at][:1]]
            cover = sum((planes[near] for near in beside if 0 <= near < len(planes)), np.zeros(planes.shape[1:]))
            planes[at] = ndimage.gaussian_filter(cover, _BLEND_MM / np.delete(grid.spacing, axis)) > 1
    return Mask.of(voxels, mask.box)


def spread(spreader: Spreader, draft: Mask, mask: Mask, fixed: Collection[Slice], marks: Sequence[Mark] = ()) -> Belief:
    """`mask` is `draft` after the user's edits. A separate piece that no fixed slice crosses stays as it is."""
    grid = spreader.grid
    both = Mask.union([draft, mask])
    if not both.count:
        return Belief.sure_of(mask)
    concerned = Mask.of(pieces_at(both.voxels, on_slices(fixed, both.box, grid)), both.box)
    apart = mask.without(concerned)
    crossed = mask.without(apart)
    within = _before_the_ends(crossed, fixed, grid)
    standing = crossed.cut_to(within)
    if not standing.count:
        return Belief.sure_of(apart)
    # The network may well join on a piece that lies near.
    shown = mask.cut_to(within) if _lies_near(apart, standing) else standing
    answer = spreader.ask(draft, shown, fixed, [mark for mark in marks if _lies_near(mark.mask, shown)])

    box = enclosing_box([answer.box, mask.box])
    values = answer.over(box)
    for mark in marks:
        values[mark.mask.over(box)] = mark.includes
    values *= laid_over(np.broadcast_to(True, box_shape(within)), within, box)
    is_fixed = on_slices(fixed, box, grid)
    drawn = mask.over(box)
    values[is_fixed] = SURE * drawn[is_fixed]
    is_inside = values > 0.5
    values[is_inside & ~pieces_at(is_inside, standing.over(box))] = 0
    values[apart.over(box)] = SURE
    return Belief(box, values)


def _lies_near(piece: Mask, main: Mask) -> bool:
    return bool((np.array(box_shape(enclosing_box([piece.box, main.box]))) <= 2 * np.array(main.voxels.shape)).all())


def spread_zones(
    spreader: Spreader,
    drafts: Sequence[Mask],
    masks: Sequence[Mask],
    fixed: Collection[Slice],
    marks: Sequence[list[Mark]],
) -> list[Belief]:
    """The zones fill their organ between them, without overlap and without gaps."""
    whole = spread(
        spreader, Mask.union(drafts), Mask.union(masks), fixed, [mark for own in marks for mark in own if mark.includes]
    )
    zones = [spread(spreader, draft, mask, fixed, own) for draft, mask, own in zip(drafts, masks, marks, strict=True)]
    box = enclosing_box(belief.box for belief in (whole, *zones))
    own = np.stack([zone.over(box) for zone in zones])
    organ = (whole.over(box) + own.sum(0)) / 2
    is_likeliest = own.argmax(0) == np.arange(len(zones))[:, None, None, None]
    values = np.where(is_likeliest & (organ > 0.5), np.maximum(own, 0.51), np.minimum(own, 0.49))
    return [
        Belief(box, np.where(on_slices(fixed, box, spreader.grid), *pair)) for pair in zip(own, values, strict=True)
    ]


def most_worth_fixing(beliefs: Sequence[Belief], fixed: Collection[Slice], view: str, grid: Grid) -> Slice | None:
    """The slice with the most doubt on and near it, since a correction helps its neighbours too.

    The network can be sure and wrong, so all that lies far from a fixed slice is doubted a little.
    """
    axis = axis_of(view, grid)
    doubt, area = np.zeros((2, grid.shape[axis]))
    for belief in beliefs:
        doubt[belief.box[axis]] += counts_by_slice(np.minimum(belief.values, 1 - belief.values).clip(0), axis)
        area[belief.box[axis]] += counts_by_slice((belief.values > 0.5) & (belief.values < SURE), axis)
    is_open = ~np.isin(np.arange(len(area)), [one.index for one in fixed if one.view == view])
    distance_mm = ndimage.distance_transform_edt(is_open, grid.spacing[axis])
    doubt += np.sqrt(area * area.max()) * _DOUBT_PER_MM * distance_mm
    worth = ndimage.gaussian_filter1d(doubt, _BENEFIT_MM / grid.spacing[axis], mode="constant") * (doubt > 1) * is_open
    return Slice(view, int(worth.argmax())) if worth.any() else None
