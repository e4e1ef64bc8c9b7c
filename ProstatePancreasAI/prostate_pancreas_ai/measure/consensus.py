"""One mask from those of several readers: STAPLE for three or more, and the outline halfway between two."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from ..core.structures import ORGANS, STRUCTURES
from ..imaging.alignment import on_lattice, on_own_region
from ..imaging.segments import Mask, Segment, Segmentation, enclosing_box
from ..imaging.volume import Box, Grid
from .lesions import find_lesions
from .meaning import mask_of
from .overlap import Overlap, shared_voxels
from .pairing import pair_structures
from .pairs import WHOLE
from .placement import check_same_place
from .reader_lesions import ReadLesion, lesion_segment, lesions_in, shared_lesions

Drawn = dict[str, dict[int, Mask]]
"""By structure, and then by the reader's place in the list."""
# STAPLE's specificity depends on how much background it sees, so every grid gives it the same margin.
_MARGIN = 5
_NOTHING = Mask.union([])


def _around(masks: Sequence[Mask]) -> Box:
    return tuple(slice(part.start - _MARGIN, part.stop + _MARGIN) for part in enclosing_box(one.box for one in masks))


def staple(masks: Sequence[Mask]) -> Mask:
    box = _around(masks)
    images = [sitk.GetImageFromArray(mask.over(box).view(np.uint8)) for mask in masks]
    return Mask.of(sitk.GetArrayFromImage(sitk.STAPLE(images, 1.0, 1, 200)) > 0.5, box)


def _depth(masks: Sequence[Mask], box: Box, grid: Grid) -> np.ndarray:
    """How far inside these masks each voxel lies, summed. Smoothing settles the many ties between whole voxels."""
    from scipy import ndimage  # slow to import

    total: np.ndarray = np.zeros(masks[0].over(box).shape, np.float32)
    for inside in (mask.over(box) for mask in masks if mask.count):
        total += ndimage.distance_transform_edt(inside, grid.spacing)
        total -= ndimage.distance_transform_edt(~inside, grid.spacing)
    return ndimage.gaussian_filter(total, 1)


def halfway(first: Mask, second: Mask, grid: Grid) -> Mask:
    """What both drew, and the deeper half of what only one drew, so that its volume is the mean of the two."""
    if not shared_voxels(first, second):
        return _NOTHING
    box = _around([first, second])
    both, disputed = first.over(box) & second.over(box), first.over(box) ^ second.over(box)
    if disputed.any():
        depth = _depth([first, second], box, grid)
        both |= disputed & (depth > np.median(depth[disputed]))
    return Mask.of(both, box)


def _zones_of_two(drawn: Drawn, grid: Grid) -> dict[str, Mask]:
    """The gland is settled first and then shared out, so that the zones neither overlap nor leave a gap."""
    prostate = ORGANS["prostate"]
    gland = halfway(drawn[prostate.whole][0], drawn[prostate.whole][1], grid)
    box = _around([mask for zone in prostate.parts for mask in drawn[zone].values()])
    votes = [sum(mask.over(box).astype(np.int8) for mask in drawn[zone].values()) for zone in prostate.parts]
    depths = [_depth(list(drawn[zone].values()), box, grid) for zone in prostate.parts]
    is_first = np.where(votes[0] == votes[1], depths[0] > depths[1], votes[0] > votes[1])
    zones = (Mask.of(gland.over(box) & inside, box) for inside in (is_first, ~is_first))
    return dict(zip(prostate.parts, zones, strict=True))


def _of_two(drawn: Drawn, names: list[str], grid: Grid) -> dict[str, Mask]:
    settled: dict[str, Mask] = {}
    if all(zone in names and any(one.count for one in drawn[zone].values()) for zone in ORGANS["prostate"].parts):
        settled |= _zones_of_two(drawn, grid)
    if "tumor" in names:
        pieces = ([ReadLesion(one, None) for one in find_lesions(mask, grid)] for mask in drawn["tumor"].values())
        pairs = shared_lesions(*pieces)
        settled["tumor"] = Mask.union(halfway(left.lesion.mask, right.lesion.mask, grid) for left, right in pairs)
    if "pancreas" in names and "organ" in drawn:
        whole = halfway(drawn["organ"][0], drawn["organ"][1], grid)
        settled["pancreas"] = Mask.of(whole.voxels & ~settled.get("tumor", _NOTHING).over(whole.box), whole.box)
    return {name: settled.get(name) or halfway(drawn[name][0], drawn[name][1], grid) for name in names}


def drawn_by_each(masks: Sequence[Segmentation], organ: str | None = None) -> Drawn:
    """On the first reader's lattice."""
    first, drawn = masks[0], Drawn()
    for index, other in enumerate(masks[1:], 1):
        check_same_place(first, other)
        moved = on_lattice(other, first.grid)
        for pair in pair_structures(first, moved, organ=organ):
            by_reader = drawn.setdefault(pair.name, {})
            by_reader[0], by_reader[index] = mask_of(first, pair.reference), mask_of(moved, pair.prediction)
    return drawn


def lowest_dice(masks: Sequence[Segmentation], organ: str | None = None) -> tuple[str, float]:
    """The structure on which two of the readers agree least, and their Dice there."""
    scores = [
        (dice, name)
        for start in range(len(masks) - 1)
        for name, by_reader in drawn_by_each(masks[start:], organ).items()
        for index, mask in by_reader.items()
        if index and (dice := Overlap.of_masks(by_reader[0], mask).dice) is not None
    ]
    dice, name = min(scores, default=(1.0, ""))
    return name, dice


def _names_to_settle(drawn: Drawn, readers: int) -> list[str]:
    left_out = {WHOLE, "transition_zone", *(key for key, structure in STRUCTURES.items() if structure.part_of)}
    for organ in ORGANS.values():
        parts = set(organ.parts) - {"tumor"}
        all_drew_parts = any(len(drawn.get(part, ())) == readers for part in parts)
        left_out |= {organ.whole} if all_drew_parts else parts
    return [name for name in drawn if name not in left_out]


def _scored_lesions(tumor: Mask, masks: Sequence[Segmentation]) -> list[Segment]:
    """A lesion keeps the PI-RADS that most of the readers gave it, and has none otherwise."""
    grid = masks[0].grid
    read = [lesions_in(on_lattice(mask, grid)) for mask in masks]
    segments = []
    for number, piece in enumerate(find_lesions(tumor, grid), 1):
        given = ({one.pirads for one in own if shared_voxels(one.lesion.mask, piece.mask)} for own in read)
        votes = Counter(score for scores in given for score in scores)
        score = next((score for score, count in votes.items() if count > len(masks) / 2), None)
        segments.append(lesion_segment(number, piece.mask, score))
    return segments


def consensus_of(masks: Sequence[Segmentation], organ: str | None = None) -> Segmentation:
    """A reader who left a structure out votes against it; one who outlined only the whole organ has no say in parts."""
    drawn, grid = drawn_by_each(masks, organ), masks[0].grid
    names = _names_to_settle(drawn, len(masks))
    if len(masks) == 2:
        settled = _of_two(drawn, names, grid)
    else:
        settled = {name: staple([drawn[name].get(index, _NOTHING) for index in range(len(masks))]) for name in names}
    segments = []
    for value, (name, mask) in enumerate(settled.items(), 1):
        if name == "tumor" and mask.count and ORGANS["prostate"].whole in drawn:
            segments += _scored_lesions(mask, masks)
        elif name in STRUCTURES:
            segments.append(Segment.known(name, mask, value))
        else:
            segments.append(Segment(name, mask, int(name) if name.isdecimal() else value))
    return on_own_region(Segmentation(grid, tuple(segments)))
