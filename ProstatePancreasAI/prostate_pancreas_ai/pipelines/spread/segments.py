"""Spread over a whole segmentation: which segments were edited, which go together, and who gets a shared border."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import mode

from ...anatomy.targets import PRESETS
from ...core.errors import InputError
from ...imaging.segments import Mask, Segment, box_shape, shared_box
from ...imaging.slices import Slice, changed_slices, fixed_slices
from ...measure.overlap import are_apart, shared_voxels
from .fixed import SURE, Belief, most_worth_fixing, presumed_draft, spread, spread_zones
from .marks import remembered_marks
from .network import Spreader

_SAME_DICE = 0.5


@dataclass(frozen=True)
class Spread:
    masks: dict[Segment, Mask]
    """Of the segments that were spread."""
    fixed: dict[Segment, set[Slice]]
    next_slice: Slice | None


def _is_named_alike(segment: Segment, other: Segment) -> bool:
    return not segment.is_unnamed and segment.structure == other.structure


def _lies_alike(segment: Segment, other: Segment) -> bool:
    return 2 * shared_voxels(segment.mask, other.mask) > _SAME_DICE * (segment.mask.count + other.mask.count)


def _is_numbered_alike(segment: Segment, other: Segment) -> bool:
    return (segment.is_unnamed or other.is_unnamed) and segment.number == other.number


def drafts_of(segments: Sequence[Segment], before: Sequence[Segment]) -> dict[Segment, Segment]:
    """By name, or else by place, since another program may rename and renumber. What has no draft was empty.

    Several lesions are one structure, so their own names come first.
    """
    left = list(before)
    drafts = {}
    for matches in (lambda one, other: one.label == other.label, _is_named_alike, _lies_alike, _is_numbered_alike):
        for segment in (segment for segment in segments if segment not in drafts):
            if draft := next((other for other in left if matches(segment, other)), None):
                drafts[segment] = draft
                left.remove(draft)
    return {segment: drafts.get(segment) or Segment(segment.name, Mask.union([])) for segment in segments}


def groups_of(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """An organ's zones together, and every other segment alone."""
    left = list(segments)
    for zones in (preset.parts for preset in PRESETS.values() if preset.has_zones):
        together = [segment for segment in segments if segment.key in zones]
        if len(together) > 1:
            yield together
            left = [segment for segment in left if segment not in together]
    yield from ([segment] for segment in left)


def _fill_one_organ(segments: Sequence[Segment]) -> bool:
    """Two zones, or a pancreas and its tumor: by name, or by our values 1 and 2."""
    parts = sorted(str(segment.number if segment.is_unnamed else segment.key) for segment in segments)
    is_known = parts in (["1", "2"], *(sorted(preset.parts) for preset in PRESETS.values()))
    if not is_known or not all(box_shape(shared_box(segments[0].mask.box, segments[1].mask.box))):
        return False
    return are_apart(segments[0].mask, segments[1].mask)


def _without_overlap(segment: Segment, beliefs: dict[Segment, Belief], segments: Sequence[Segment]) -> Mask:
    """Segments that did not overlap stay so: the likelier one gets a voxel. What a person drew stays theirs."""
    belief = beliefs[segment]
    keeps = belief.values > 0.5
    for other in segments:
        if other is not segment and are_apart(segment.mask, other.mask):
            rival = beliefs.get(other) or Belief.sure_of(other.mask.cut_to(belief.box))
            keeps &= (belief.values > rival.over(belief.box)) | (belief.values >= SURE)
    return Mask.of(keeps, belief.box)


def spread_segments(
    spreader: Spreader,
    segments: Sequence[Segment],
    before: Sequence[Segment] | None,
    right: Collection[Slice],
    chosen: Collection[Segment],
) -> Spread:
    """The `chosen` segments, or else those that were edited, or else all. Without `before`, only `right` is fixed."""
    grid = spreader.grid
    drafts = drafts_of(segments, segments if before is None else before)
    edited = {segment: changed_slices(drafts[segment].mask, segment.mask, grid) for segment in segments}
    wanted = chosen or [segment for segment in segments if edited[segment]] or segments
    beliefs: dict[Segment, Belief] = {}
    fixed: dict[Segment, set[Slice]] = {}
    is_one_organ = before is None and not chosen and _fill_one_organ(segments)
    for group in [list(segments)] if is_one_organ else groups_of(segments):
        slices = set(right)
        for segment in group:
            slices |= edited[segment] | fixed_slices(segment, grid) | fixed_slices(drafts[segment], grid)
        if not slices or not any(segment in wanted for segment in group):
            continue
        earlier, now = [drafts[segment].mask for segment in group], [segment.mask for segment in group]
        if before is None:
            earlier = [presumed_draft(mask, right, grid) for mask in now]
        marks = [remembered_marks(segment, grid) for segment in group]
        if len(group) > 1:
            beliefs |= zip(group, spread_zones(spreader, earlier, now, slices, marks), strict=True)
        else:
            beliefs[group[0]] = spread(spreader, earlier[0], now[0], slices, marks[0])
        fixed |= dict.fromkeys(group, slices)
    if not beliefs:
        raise InputError("No slice differs from the draft. Correct a slice, or mark one as right, and spread again.")

    every_fixed = sorted(set().union(*fixed.values()))
    view = mode(one.view for one in every_fixed)
    masks = {segment: _without_overlap(segment, beliefs, segments) for segment in beliefs}
    return Spread(masks, fixed, most_worth_fixing(list(beliefs.values()), every_fixed, view, grid))
