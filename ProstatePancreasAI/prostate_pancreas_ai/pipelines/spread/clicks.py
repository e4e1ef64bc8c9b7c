"""A click, a scribble or a lasso takes or drops the whole part that it lies in, and mends the edge near it."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import ndimage

from ...imaging.segments import Mask, enclosing_box
from ...imaging.slices import Slice
from ...imaging.volume import voxel_distances_mm
from .fixed import on_slices, pieces_at
from .network import Mark, Spreader

_LEANING = 0.15
_STRAY_SHARE = 0.2
_MIDDLE_DEVIATIONS = 0.6
_STEP_PIXELS, _NEAR_PIXELS = np.array([2, 1, 1]), 26
_SQUARE = np.ones((1, 3, 3), bool)


def _marked_part(change: np.ndarray, marked: np.ndarray) -> np.ndarray:
    # Slivers along the edge would join the marked part to all the others.
    solid = ndimage.binary_opening(change, _SQUARE) | marked
    own = ndimage.binary_dilation(pieces_at(solid, marked), _SQUARE, iterations=2)
    return own | (voxel_distances_mm(marked.shape, np.argwhere(marked).mean(0), _STEP_PIXELS) < _NEAR_PIXELS)


def _is_meant_whole(piece: np.ndarray, marked: np.ndarray, whole_count: int) -> bool:
    """A separate piece goes whole if it is small, or if the mark lies in its very middle."""
    voxels = np.argwhere(piece)
    if len(voxels) in (0, whole_count):
        return False
    off_centre = (np.argwhere(marked).mean(0) - voxels.mean(0)) / (voxels.std(0) + 0.5)
    return bool(len(voxels) < _STRAY_SHARE * whole_count or np.linalg.norm(off_centre) < _MIDDLE_DEVIATIONS)


def after_mark(spreader: Spreader, mask: Mask, marks: Sequence[Mark], fixed: Collection[Slice]) -> Mask:
    """The mask once the last of `marks` has acted. What the others marked stays as they said."""
    mark = marks[-1]
    # A mark on a fixed slice says that the slice was not right after all.
    fixed = [one for one in fixed if not on_slices([one], mark.mask.box, spreader.grid)[mark.mask.voxels].any()]
    answer = spreader.ask(mask, mask, fixed, marks)
    # The user has said that something is wrong here, so the benefit of the doubt is theirs.
    threshold = 0.5 - _LEANING if mark.includes else 0.5 + _LEANING
    change = ((answer.probability > threshold) == mark.includes) & (answer.draft != mark.includes)
    part = _marked_part(change, mark.on(answer.box, answer.lattice))

    box = enclosing_box([answer.box, mask.box])
    changes = (answer.over(box, part) > 0.5) & ((answer.over(box) > threshold) == mark.includes)
    voxels = mask.over(box)
    is_fixed = on_slices(fixed, box, spreader.grid)
    if not mark.includes:
        marked = mark.mask.over(box)
        piece = pieces_at(voxels, marked)
        vouched_for = is_fixed | Mask.union(one.mask for one in marks if one.includes).over(box)
        if _is_meant_whole(piece, marked, mask.count) and not vouched_for[piece].any():
            changes |= piece
    voxels[changes & ~is_fixed] = mark.includes
    for one in marks:
        voxels[one.mask.over(box)] = one.includes
    return Mask.of(voxels, box)


class Clicks:
    """Remembers its answers, so that a further mark costs one run of the network, and taking one back costs none."""

    def __init__(self, spreader: Spreader) -> None:
        self._spreader = spreader
        self.grid = spreader.grid
        self._start: object = None
        self._answered: list[tuple[Mark, Mask]] = []

    def corrected(self, start: Mask, marks: Sequence[Mark], fixed: Collection[Slice]) -> Mask:
        identity = (start.box, start.fingerprint, sorted(fixed))
        waiting = {mark.identity: mark for mark in marks}
        kept = []
        for mark, mask in self._answered if identity == self._start else ():
            if waiting.pop(mark.identity, None) is None:
                break
            kept.append((mark, mask))
        mask = kept[-1][1] if kept else start
        # With nothing drawn yet, there is nothing to exclude from.
        for mark in sorted(waiting.values(), key=lambda mark: not (mark.includes or mask.count)):
            mask = after_mark(self._spreader, mask, [*(earlier for earlier, _ in kept), mark], fixed)
            kept.append((mark, mask))
        self._start, self._answered = identity, kept
        return mask
