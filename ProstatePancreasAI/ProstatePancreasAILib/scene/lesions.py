"""A case's one list of lesions: the AI's candidates and the reader's own.

Lesions that lie on top of zones have a node of their own, so that painting one never cuts a zone. A tumor that is a
segment of the mask itself is listed too. A discarded lesion stays in its node, hidden, and nothing else sees it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from prostate_pancreas_ai.anatomy.structures import STRUCTURES
from prostate_pancreas_ai.imaging.alignment import on_lattice, on_own_region
from prostate_pancreas_ai.imaging.authorship import Author, segment_origin
from prostate_pancreas_ai.imaging.decisions import DECISION_TAG, DISCARDED, KEPT, UNDER_THRESHOLD, is_left_out
from prostate_pancreas_ai.imaging.segments import PIRADS_TAG, PROBABILITY_TAG, Mask, Segment, Segmentation
from prostate_pancreas_ai.measure.lesions import Lesion, pair_lesions
from prostate_pancreas_ai.measure.reader_lesions import pirads_in, with_lesions

from .exams import newestWithRole, setRole
from .frames import WORLD, Frame
from .segmentations import addEmptySegmentationNode, addSegment, keptFromNode, keyOf, segmentationFromNode

TUMOR = STRUCTURES["tumor"]
_ROLE = "lesions"


class ListedLesion(NamedTuple):
    node: Any
    segmentId: str
    lesion: Lesion
    pirads: int | None
    decision: str
    isUntouched: bool
    """A model drew it, and no reader has edited, scored, kept or discarded it."""

    @property
    def isKept(self) -> bool:
        return not is_left_out(self.decision)


def lesionsOf(scan: Any) -> Any:
    """The node of the exam's lesions. There is none until they have been looked for."""
    return newestWithRole(_ROLE, scan)


def makeLesionsOf(node: Any) -> None:
    setRole(node, _ROLE)


def ensureLesionsOf(scan: Any) -> Any:
    if (node := lesionsOf(scan)) is None:
        node = addEmptySegmentationNode(f"{scan.GetName()} lesions", scan)
        makeLesionsOf(node)
    return node


def _asLesion(segment: Segment) -> Segment:
    """Whatever is drawn in the lesions' node is a lesion, however it is named."""
    return segment if segment.key == TUMOR.key else replace(segment, terminology=TUMOR.terminology)


def _listed(node: Any, segmentId: str, frame: Frame) -> ListedLesion:
    drawn = segmentationFromNode(node, frame, only=segmentId)
    (segment,) = drawn.segments
    score = float(segment.tags[PROBABILITY_TAG]) if segment.tags.get(PROBABILITY_TAG) else None
    pirads = pirads_in(segment.tags.get(PIRADS_TAG, ""))
    decision = segment.tags.get(DECISION_TAG, "")
    isDraft = segment_origin(segment, drawn.grid).author is Author.MODEL
    isUntouched = isDraft and pirads is None and decision in ("", UNDER_THRESHOLD)
    lesion = Lesion(segment.mask, drawn.grid, score, segment.name)
    return ListedLesion(node, segmentId, lesion, pirads, decision, isUntouched)


def listLesions(mask: Any, lesions: Any, frame: Frame = WORLD) -> list[ListedLesion]:
    """Either node may be None. The mask's empty tumor segment only says that none was found."""
    segments = mask.GetSegmentation() if mask is not None and mask is not lesions else None
    inMask = (
        [one for one in segments.GetSegmentIDs() if keyOf(segments.GetSegment(one)) == TUMOR.key] if segments else []
    )
    listed = [_listed(mask, segmentId, frame) for segmentId in inMask]
    listed = [entry for entry in listed if entry.lesion.mask.count or entry.decision]
    own = lesions.GetSegmentation().GetSegmentIDs() if lesions else ()
    return listed + [_listed(lesions, segmentId, frame) for segmentId in own]


def _freeName(taken: Iterable[str]) -> str:
    taken = set(taken)
    return next(name for number in count(1) if (name := f"Lesion {number}") not in taken)


def addEmptyLesion(node: Any, listed: Iterable[ListedLesion]) -> str:
    """Returns its segment's ID."""
    segments = node.GetSegmentation()
    segmentId = segments.AddEmptySegment("", _freeName(entry.lesion.name for entry in listed), TUMOR.color)
    segments.GetSegment(segmentId).SetTag("TerminologyEntry", TUMOR.terminology)
    segments.GetSegment(segmentId).SetTag(DECISION_TAG, KEPT)
    return segmentId


def decideLesion(entry: ListedLesion, keep: bool) -> None:
    """One that was never drawn is simply removed."""
    if not (keep or entry.lesion.mask.count):
        entry.node.GetSegmentation().RemoveSegment(entry.segmentId)
        return
    entry.node.GetSegmentation().GetSegment(entry.segmentId).SetTag(DECISION_TAG, KEPT if keep else DISCARDED)
    entry.node.GetDisplayNode().SetSegmentVisibility(entry.segmentId, keep)


def scoreLesion(entry: ListedLesion, pirads: int | None) -> None:
    entry.node.GetSegmentation().GetSegment(entry.segmentId).SetTag(PIRADS_TAG, str(pirads or ""))


def withDecision(segment: Segment, decision: str) -> Segment:
    return replace(segment, tags={**segment.tags, DECISION_TAG: decision})


def markUnderThreshold(node: Any, summary: Mapping[str, Any]) -> None:
    """The candidates that a classification found and did not call. A finding that a reader marked is kept."""
    for row in summary.get("candidates", []):
        segmentId = node.GetSegmentation().GetSegmentIdBySegmentName(row["label"])
        if segmentId and not row["above_threshold"]:
            node.GetSegmentation().GetSegment(segmentId).SetTag(DECISION_TAG, UNDER_THRESHOLD)


def _onGridOf(found: Segmentation, lesion: Lesion) -> Lesion:
    moved = on_lattice(Segmentation(lesion.grid, (Segment("", lesion.mask),)), found.grid)
    return replace(lesion, mask=moved.segments[0].mask, grid=found.grid)


def joinLesions(scan: Any, listed: Iterable[ListedLesion], found: Segmentation, rescore: bool = True) -> None:
    """Add those of `found` that are not yet listed. One that is listed keeps its outline, and may get the score."""
    node, frame, listed = ensureLesionsOf(scan), Frame.of(scan), list(listed)
    drawn = [entry for entry in listed if entry.lesion.mask.count]
    new = [Lesion(segment.mask, found.grid) for segment in found.filled]
    known = dict(pair_lesions(new, [_onGridOf(found, entry.lesion) for entry in drawn]))
    names = [entry.lesion.name for entry in listed]
    for index, segment in enumerate(found.filled):
        if index not in known:
            names.append(_freeName(names) if segment.name in names else segment.name)
            addSegment(node, replace(_asLesion(segment), name=names[-1]), frame.ijkToRas(found.grid.affine))
        elif rescore and (score := segment.tags.get(PROBABILITY_TAG)):
            entry = drawn[known[index]]
            entry.node.GetSegmentation().GetSegment(entry.segmentId).SetTag(PROBABILITY_TAG, score)


def keptLesions(node: Any, like: Segmentation, frame: Frame = WORLD) -> tuple[Segment, ...]:
    """Those of the lesions' node that count, on the lattice of `like`."""
    drawn = on_lattice(keptFromNode(node, frame, like.grid), like.grid)
    return tuple(map(_asLesion, drawn.filled))


def withListedLesions(anatomy: Segmentation, node: Any, frame: Frame = WORLD) -> Segmentation:
    """One mask with all that a case holds. Without a node of lesions, none were looked for."""
    if node is None:
        return anatomy
    if not anatomy.filled:
        # An empty mask has no grid to speak of.
        grid = segmentationFromNode(node, frame).grid if anatomy.grid.shape == (1, 1, 1) else anatomy.grid
        anatomy = Segmentation(grid, tuple(replace(one, mask=Mask.union([])) for one in anatomy.segments))
    return on_own_region(with_lesions(anatomy, keptLesions(node, anatomy, frame)))
