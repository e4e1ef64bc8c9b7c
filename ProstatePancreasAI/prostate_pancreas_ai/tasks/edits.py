"""A mask that was edited in another program, held against the draft that it began as."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..imaging.authorship import Author, segment_origin
from ..imaging.segments import PROVENANCE_TAG, Segment, Segmentation
from ..imaging.slices import Slice, axis_of, changed_slices, counts_by_slice, fixed_slices, scanned_view
from ..imaging.volume import Grid
from ..pipelines.spread.segments import drafts_of

# Every slice of a small lesion may well have been corrected.
_MOST_SLICES_OF_A_SMALL_ONE = 5


def continuing(now: Segmentation, before: Segmentation) -> Segmentation:
    """A label map has lost the draft's names, and the record of who made it. They are put back."""
    segments = []
    for segment, draft in drafts_of(now.segments, before.segments).items():
        if segment.is_unnamed and not draft.is_unnamed:
            segment = replace(segment, name=draft.name, terminology=draft.terminology, color=draft.color)
        if segment_origin(segment, now.grid).author is Author.UNKNOWN:
            segment = replace(segment, tags={**draft.tags, **segment.tags})
        segments.append(segment)
    return replace(now, segments=tuple(segments))


def _outlined(segment: Segment, grid: Grid) -> set[Slice]:
    view = scanned_view(grid)
    axis = axis_of(view, grid)
    filled = np.flatnonzero(counts_by_slice(segment.mask.voxels, axis)) + segment.mask.box[axis].start
    return {Slice(view, index) for index in filled.tolist()}


def check_draft(now: Segmentation, before: Segmentation, chosen: Collection[Segment]) -> None:
    """Against a wrong draft, a model's slices would count as a person's, and be fixed for good."""
    grid = now.grid
    for segment, draft in drafts_of(now.segments, before.segments).items():
        if not segment.mask.count or (chosen and segment not in chosen):
            continue
        if fixed_slices(segment, grid) - fixed_slices(draft, grid):
            raise InputError(
                f"The segment {segment.label} has been spread before, so not every difference is yours. Give the last "
                "result, as it was before your new edits, as --draft. Or name your slices with --slices."
            )
        if PROVENANCE_TAG in segment.tags and not before.segments:
            raise InputError(
                f"A model drew {segment.label}, so not every slice is yours. Give the mask as it was before your edits "
                "as --draft. Or name your slices with --slices."
            )
        outlined = _outlined(segment, grid)
        has_no_gap = len(outlined) == max(outlined).index - min(outlined).index + 1
        if not before.segments and has_no_gap and len(outlined) > _MOST_SLICES_OF_A_SMALL_ONE:
            raise InputError(
                f"The segment {segment.label} is outlined on {len(outlined)} slices in a row, and nothing says which "
                "are yours. Name them with --slices, or give the mask as it was before your edits as --draft."
            )
        drafted = _outlined(draft, grid) & outlined
        if len(drafted) > _MOST_SLICES_OF_A_SMALL_ONE and drafted <= changed_slices(draft.mask, segment.mask, grid):
            raise InputError(
                f"The segment {segment.label} differs from the draft on all {len(drafted)} slices that both outline, "
                "so none is left to follow. Give the very mask that you began from, and the scan that you drew on."
            )
