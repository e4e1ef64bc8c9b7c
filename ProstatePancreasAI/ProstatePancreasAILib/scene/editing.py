"""Change segments, as one step of the Segment Editor's undo."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import slicer
import vtk
from vtkmodules.util import numpy_support

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.segments import ASSISTED_TAG, FIXED_TAG, Mask, Segment

from .editor import editorNode, selectInEditor
from .frames import Frame
from .segmentations import LABELMAP, imageOfMask
from .volumes import gridOf


class Change(NamedTuple):
    """On the scan's grid."""

    added: Mask
    removed: Mask
    tags: Mapping[str, str]
    replaces: bool = False
    """All else of the segment goes, also beyond the scan."""

    @classmethod
    def between(cls, before: Segment, after: Segment) -> "Change":
        """Only what a model changed, so that whatever was painted while it ran stays."""
        tags = {name: after.tags[name] for name in (ASSISTED_TAG, FIXED_TAG) if name in after.tags}
        return cls(after.mask.without(before.mask), before.mask.without(after.mask), tags)

    @classmethod
    def of(cls, operation: str, drawn: Segment) -> "Change":
        """`operation` is add, subtract or replace."""
        nothing, tags = Mask.union([]), {ASSISTED_TAG: drawn.tags[ASSISTED_TAG]}
        if operation == "subtract":
            return cls(nothing, drawn.mask, tags)
        if operation == "add":
            return cls(drawn.mask, nothing, tags)
        return cls(drawn.mask, nothing, {**tags, FIXED_TAG: ""}, replaces=True)


def _voxelsUnder(node: Any, mask: Mask, scan: Any) -> Any:
    """The mask as an image in the space of `node`."""
    image, between = imageOfMask(mask, Frame.of(scan).ijkToRas(gridOf(scan).affine)), vtk.vtkGeneralTransform()
    if scan.GetParentTransformNode() is not node.GetParentTransformNode():
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            scan.GetParentTransformNode(), node.GetParentTransformNode(), between
        )
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, between)
    return image


def _setTags(segment: Any, tags: Mapping[str, str]) -> None:
    for name, value in tags.items():
        segment.SetTag(name, value)


def changeSelectedSegment(effect: Any, change: Change, scan: Any) -> None:
    """As every effect does it, under the editor's masking and its rule for overlap."""
    editor, modes = effect.parameterSetNode(), slicer.qSlicerSegmentEditorAbstractEffect
    node = editor.GetSegmentationNode()
    if not effect.confirmCurrentSegmentVisible():
        raise InputError("The selected segment is hidden, and was not changed.")
    effect.saveStateForUndo()
    _setTags(node.GetSegmentation().GetSegment(editor.GetSelectedSegmentID()), change.tags)
    adding = modes.ModificationModeSet if change.replaces else modes.ModificationModeAdd
    for mask, mode in ((change.removed, modes.ModificationModeRemove), (change.added, adding)):
        if mask.count:
            image = slicer.vtkOrientedImageData()
            slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
                _voxelsUnder(node, mask, scan), effect.defaultModifierLabelmap(), image
            )
            effect.modifySelectedSegmentByLabelmap(image, mode)


def _changeAlone(node: Any, segmentId: str, change: Change, scan: Any) -> None:
    logic, segments = slicer.vtkSlicerSegmentationsModuleLogic, node.GetSegmentation()
    # On a shared layer, a voxel given to this segment would be taken from another.
    segments.SeparateSegmentLabelmap(segmentId)
    segment = segments.GetSegment(segmentId)
    _setTags(segment, change.tags)
    adding = logic.MODE_REPLACE if change.replaces else logic.MODE_MERGE_MAX
    for mask, mode in ((change.removed, logic.MODE_MERGE_MIN), (change.added, adding)):
        if mask.count:
            image = _voxelsUnder(node, mask, scan)
            voxels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
            voxels[:] = ((voxels != 0) == (mode == adding)) * segment.GetLabelValue()
            logic.SetBinaryLabelmapToSegment(image, node, segmentId, mode)


def changeSegments(node: Any, changes: Mapping[str, Change], scan: Any) -> None:
    """By their IDs. Every other segment stays as it was."""
    segments = node.GetSegmentation()
    if missing := [segmentId for segmentId in changes if segments.GetSegment(segmentId) is None]:
        raise InputError(f"{node.GetName()} has no segment {missing[0]}.")
    if segments.GetSourceRepresentationName() != LABELMAP:
        raise InputError(
            f"{node.GetName()} is held as a surface. Convert it to a labelmap in the Segment Editor first."
        )
    isInEditor = editorNode().GetSegmentationNode() is node
    selectInEditor(node, "" if isInEditor else next(iter(changes)), scan).saveStateForUndo()
    for segmentId, change in changes.items():
        _changeAlone(node, segmentId, change, scan)
