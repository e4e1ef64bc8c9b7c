"""One mask from those of several readers, by majority vote."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from ...anatomy.structures import STRUCTURES
from ...anatomy.targets import PRESETS, PROSTATE
from ...imaging.alignment import on_lattice, on_own_region
from ...imaging.segments import Mask, Segment, Segmentation, enclosing_box
from ...imaging.volume import Box, Grid
from ...measure.legends import named_if_clear
from ...measure.lesions import MIN_IOU, find_lesions
from ...measure.meaning import mask_of
from ...measure.overlap import Overlap, shared_voxels
from ...measure.pairing import pair_structures
from ...measure.pairs import WHOLE
from ...measure.placement import check_same_place
from ...measure.reader_lesions import SPECK_SHARE, lesion_segment, lesions_in

CONSENSUS_RULE = (
    "The consensus is what more than half of the readers drew, with its border halfway where they are evenly split."
)
Drawn = dict[str, dict[int, Mask]]
"""By structure, and then by the reader's place in the list."""
_MARGIN = 5
_NOTHING = Mask.union([])


class DroppedRow(TypedDict):
    name: str
    readers: list[str]
    volume_ml: float
    position_lps: list[float]


class Dropped(NamedTuple):
    """A lesion, or a separate piece of another structure, of which nothing is in the consensus."""

    name: str
    readers: list[int]
    """Those who drew it, by their place in the list."""
    volume_ml: float
    position_lps: list[float]

    def entry(self, reader_names: Sequence[str]) -> DroppedRow:
        readers = [reader_names[index] for index in self.readers]
        return DroppedRow(name=self.name, readers=readers, volume_ml=self.volume_ml, position_lps=self.position_lps)


@dataclass(frozen=True)
class Consensus:
    segmentation: Segmentation
    dropped: list[Dropped]


def _around(masks: Sequence[Mask]) -> Box:
    return tuple(slice(part.start - _MARGIN, part.stop + _MARGIN) for part in enclosing_box(mask.box for mask in masks))


def _votes(masks: Sequence[Mask], box: Box) -> np.ndarray:
    votes = np.zeros(masks[0].over(box).shape, np.uint16)
    for mask in masks:
        votes += mask.over(box)
    return votes


def _depth(masks: Sequence[Mask], box: Box, grid: Grid) -> np.ndarray:
    """How far inside these masks each voxel lies, summed. Smoothing settles the many ties between whole voxels."""
    from scipy import ndimage  # slow to import

    total: np.ndarray = np.zeros(masks[0].over(box).shape, np.float32)
    for inside in filter(np.any, (mask.over(box) for mask in masks)):
        total += ndimage.distance_transform_edt(inside, grid.spacing)
        total -= ndimage.distance_transform_edt(~inside, grid.spacing)
    return ndimage.gaussian_filter(total, 1)


def _settled_piece(piece: Mask, masks: Sequence[Mask], grid: Grid) -> Mask:
    """Half of the readers or more drew each voxel of `piece`. Of those with exactly half, the deeper half stay."""
    box = _around([piece])
    agreed = piece.over(box) & (2 * _votes(masks, box) > len(masks))
    # Outlines that only graze each other are not of one thing, as in the matching of lesions.
    if agreed.sum() < MIN_IOU * piece.count:
        return _NOTHING
    tied = piece.over(box) & ~agreed
    if tied.any():
        depth = _depth(masks, box, grid)
        agreed |= tied & (depth > np.median(depth[tied]))
    return Mask.of(agreed, box)


def majority(masks: Sequence[Mask], grid: Grid) -> Mask:
    if not any(mask.count for mask in masks):
        return _NOTHING
    box = _around(masks)
    at_least_half = Mask.of(2 * _votes(masks, box) >= len(masks), box)
    return Mask.union(_settled_piece(piece.mask, masks, grid) for piece in find_lesions(at_least_half, grid))


def _shared_out(whole: Mask, parts: Mapping[str, Sequence[Mask]], grid: Grid) -> dict[str, Mask]:
    """A voxel without a majority goes to the nearest part that has one, so that none overlap or leave a gap."""
    from scipy import ndimage

    owner = np.zeros(whole.voxels.shape, np.uint16)
    for number, masks in enumerate(parts.values(), 1):
        owner[2 * _votes(masks, whole.box) > len(masks)] = number
    if owner.any():
        nearest = ndimage.distance_transform_edt(owner == 0, grid.spacing, return_distances=False, return_indices=True)
        owner = owner[tuple(nearest)]
    return {name: Mask.of(whole.voxels & (owner == number), whole.box) for number, name in enumerate(parts, 1)}


def _wholes(parts: Mapping[str, Sequence[Mask]]) -> list[Mask]:
    """Each reader's parts together."""
    return [Mask.union(own) for own in zip(*parts.values(), strict=True)]


def _lie_apart(parts: Mapping[str, Sequence[Mask]]) -> bool:
    return sum(whole.count for whole in _wholes(parts)) == sum(mask.count for own in parts.values() for mask in own)


def _settled(drawn: Mapping[str, Sequence[Mask]], names: list[str], grid: Grid) -> dict[str, Mask]:
    """A whole is settled before its parts."""
    settled: dict[str, Mask] = {}
    unnamed = {name: drawn[name] for name in names if name not in STRUCTURES}
    if len(unnamed) > 1 and _lie_apart(unnamed):
        settled |= _shared_out(majority(_wholes(unnamed), grid), unnamed, grid)
    if set(PROSTATE.parts) <= set(names):
        zones = {zone: drawn[zone] for zone in PROSTATE.parts}
        settled |= _shared_out(majority(drawn[PROSTATE.whole], grid), zones, grid)
    if "tumor" in names:
        settled["tumor"] = majority(drawn["tumor"], grid)
    if "pancreas" in names and "organ" in drawn:
        whole = majority(drawn["organ"], grid)
        settled["pancreas"] = whole.without(settled.get("tumor", _NOTHING))
    return {name: settled[name] if name in settled else majority(drawn[name], grid) for name in names}


def _dropped(name: str, masks: Sequence[Mask], kept: Mask, grid: Grid) -> Iterator[Dropped]:
    """Every lesion counts, however small. Of other structures, the specks that a brush leaves do not."""
    lost = []
    for mask in masks:
        fewest_voxels = 0 if name == "tumor" else SPECK_SHARE * mask.count
        pieces = (piece.mask for piece in find_lesions(mask, grid) if piece.mask.count >= fewest_voxels)
        lost.append(Mask.union(piece for piece in pieces if not shared_voxels(piece, kept)))
    for piece in find_lesions(Mask.union(lost), grid):
        readers = [index for index, own in enumerate(lost) if shared_voxels(own, piece.mask)]
        yield Dropped(name, readers, piece.volume_ml, piece.position.tolist())


def drawn_by_each(masks: Sequence[Segmentation], organ: str | None = None) -> Drawn:
    """On the first reader's lattice."""
    masks = [named_if_clear(mask, organ) if organ else mask for mask in masks]
    first = masks[0]
    drawn = Drawn()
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
    for organ in PRESETS.values():
        parts = set(organ.healthy_parts)
        all_drew_parts = any(len(drawn.get(part, ())) == readers for part in parts)
        left_out |= {organ.whole} if all_drew_parts else parts
    return [name for name in drawn if name not in left_out]


def _scored_lesions(tumor: Mask, masks: Sequence[Segmentation]) -> list[Segment]:
    """A lesion keeps the PI-RADS that most of the readers gave it, and has none otherwise."""
    grid = masks[0].grid
    read = [lesions_in(on_lattice(mask, grid)) for mask in masks]
    segments = []
    for number, piece in enumerate(find_lesions(tumor, grid), 1):
        given = ({found.pirads for found in own if shared_voxels(found.lesion.mask, piece.mask)} for own in read)
        votes = Counter(score for scores in given for score in scores)
        score = next((score for score, count in votes.items() if count > len(masks) / 2), None)
        segments.append(lesion_segment(number, piece.mask, score))
    return segments


def consensus_of(masks: Sequence[Segmentation], organ: str | None = None) -> Consensus:
    """A reader who left a structure out votes against it; one who outlined only the whole organ has no say in parts."""
    drawn = drawn_by_each(masks, organ)
    grid = masks[0].grid
    by_all = {name: [own.get(index, _NOTHING) for index in range(len(masks))] for name, own in drawn.items()}
    settled = _settled(by_all, _names_to_settle(drawn, len(masks)), grid)
    is_scored_by_pirads = PROSTATE.whole in drawn or organ == PROSTATE.organ
    segments = []
    for value, (name, mask) in enumerate(settled.items(), 1):
        if name == "tumor" and mask.count and is_scored_by_pirads:
            segments += _scored_lesions(mask, masks)
        elif name in STRUCTURES:
            segments.append(Segment.known(name, mask, value))
        else:
            segments.append(Segment(name, mask, int(name) if name.isdecimal() else value))
    dropped = [piece for name, kept in settled.items() for piece in _dropped(name, by_all[name], kept, grid)]
    return Consensus(on_own_region(Segmentation(grid, tuple(segments))), dropped)
