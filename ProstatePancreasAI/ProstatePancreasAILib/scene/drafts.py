"""What a segment was before a person's latest edits. Spread takes the slices that differ from it as fixed.

The node holds the drafts, and a tag of each segment names its own. Undo restores tags, and so the draft as well.
"""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from prostate_pancreas_ai.anatomy.targets import PRESETS
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.imaging.segments import ASSISTED_TAG, FIXED_TAG, Mask, Segment, Segmentation

from .segmentations import keyOf, tagOf
from .snapshots import onScan, originalOf, packMask, unpackMask
from .volumes import gridOf

_DRAFTS = "ProstatePancreasAI.Drafts"
_DRAFT_TAG = "ProstatePancreasAI.Draft"
# For the Segment Editor's ten steps of undo, with two zones in each.
_MOST_UNUSED = 22
_MOST_SIGHTED = 50


def fellowsOf(node: Any, segmentId: str) -> list[str]:
    """The segment, with the zones that share its border."""
    segments = node.GetSegmentation()
    keys = {one: keyOf(segments.GetSegment(one)) for one in segments.GetSegmentIDs()}
    zones = next((one.parts for one in PRESETS.values() if one.has_zones and keys[segmentId] in one.parts), ())
    return [one for one, key in keys.items() if one == segmentId or key in zones]


def segmentsOnScan(node: Any, segmentIds: list[str], scan: Any) -> dict[str, Segment]:
    return {one: onScan(node, scan, one).segments[0] for one in segmentIds}


def _isSketch(mask: Mask) -> bool:
    """A few slices with nothing between them: someone has begun to draw it."""
    filled = (np.asarray(mask.voxels.any(axes)) for axes in ((1, 2), (0, 2), (0, 1)))
    return bool(mask.count) and any(2 * np.sum(slices[1:] & slices[:-1]) < np.sum(slices) for slices in filled)


def _asLoaded(node: Any, segmentId: str, scan: Any) -> Mask | None:
    """The segment in the node's file, if it has been edited since that was read."""
    file = node.GetStorageNode() and node.GetStorageNode().GetFileName()
    if not file or not node.GetModifiedSinceRead() or node.GetParentTransformNode() or scan.GetParentTransformNode():
        return None
    with suppress(InputError):
        loaded = read_segmentation(file)
        name = Segment(node.GetSegmentation().GetSegment(segmentId).GetName(), Mask.union([]))
        for one in loaded.segments:
            if one.name == name.name or (one.is_unnamed and one.number == name.number):
                return on_grid(replace(loaded, segments=(one,)), gridOf(scan)).mask()
    return None


class Drafts:
    def __init__(self) -> None:
        self._sighted: dict[tuple[str, str, str], Mask] = {}
        self._cameLate = True

    def forget(self) -> None:
        self._sighted.clear()

    def notice(self, node: Any, segmentId: str, scan: Any) -> None:
        """Call it when a segment is selected, which is before it can be painted on.

        Only the first may have been painted on before anyone was watching. Its file then shows how it was.
        """
        for one in fellowsOf(node, segmentId):
            key = (node.GetID(), one, scan.GetID())
            if key not in self._sighted:
                mask = (self._cameLate and _asLoaded(node, one, scan)) or onScan(node, scan, one).mask()
                self._sighted[key] = Mask.union([]) if _isSketch(mask) else mask
        self._cameLate = False
        self._sighted = dict(list(self._sighted.items())[-_MOST_SIGHTED:])

    def _maskOf(self, node: Any, segmentId: str, scan: Any) -> Mask:
        segment, grid = node.GetSegmentation().GetSegment(segmentId), gridOf(scan)
        stored = json.loads(node.GetAttribute(_DRAFTS) or "{}").get(tagOf(segment, _DRAFT_TAG))
        if stored and tuple(stored["shape"]) == tuple(grid.shape):
            return unpackMask(stored)
        original = None if tagOf(segment, ASSISTED_TAG) else originalOf(node)
        for drawn in original.segments if original and original.grid.matches(grid) else ():
            if drawn.name == segment.GetName():
                return drawn.mask
        self.notice(node, segmentId, scan)
        return self._sighted[node.GetID(), segmentId, scan.GetID()]

    def masksOf(self, node: Any, segmentIds: Iterable[str], scan: Any) -> dict[str, Mask]:
        return {one: self._maskOf(node, one, scan) for one in segmentIds}

    def of(self, node: Any, now: Mapping[str, Segment], scan: Any) -> Segmentation:
        """The drafts of the segments `now`, by their IDs."""
        segments = (replace(segment, mask=self._maskOf(node, one, scan)) for one, segment in now.items())
        return Segmentation(gridOf(scan), tuple(segments))

    def keep(self, node: Any, masks: Mapping[str, Mask], scan: Any) -> None:
        segments, stored = node.GetSegmentation(), json.loads(node.GetAttribute(_DRAFTS) or "{}")
        for segmentId, mask in masks.items():
            name = uuid.uuid4().hex[:12]
            stored[name] = {"shape": [*map(int, gridOf(scan).shape)], **packMask(mask)}
            segments.GetSegment(segmentId).SetTag(_DRAFT_TAG, name)
        used = {tagOf(segments.GetSegment(one), _DRAFT_TAG) for one in segments.GetSegmentIDs()}
        for name in [name for name in stored if name not in used][:-_MOST_UNUSED]:
            del stored[name]
        node.SetAttribute(_DRAFTS, json.dumps(stored))

    def startAfresh(self, node: Any, segmentId: str, scan: Any) -> None:
        """No slice counts as fixed any longer."""
        now = segmentsOnScan(node, fellowsOf(node, segmentId), scan)
        self.keep(node, {one: segment.mask for one, segment in now.items()}, scan)
        for one in now:
            node.GetSegmentation().GetSegment(one).RemoveTag(FIXED_TAG)

    @contextmanager
    def following(self, node: Any, segmentId: str, scan: Any) -> Iterator[None]:
        """For a change by a model. It goes into the draft too, unless it is the outline of a single slice."""
        before = segmentsOnScan(node, fellowsOf(node, segmentId), scan)
        drafts = self.masksOf(node, before, scan)
        yield
        masks = {}
        for one, after in segmentsOnScan(node, list(before), scan).items():
            added, removed = after.mask.without(before[one].mask), before[one].mask.without(after.mask)
            isDeep = min(Mask.union([added, removed]).voxels.shape) > 1
            masks[one] = Mask.union([drafts[one], added]).without(removed) if isDeep else drafts[one]
        self.keep(node, masks, scan)
