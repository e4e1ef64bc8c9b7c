"""Change one segment, as one undo step."""

from typing import Any

import slicer
import vtk
from vtkmodules.util import numpy_support

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.segments import ASSISTED_TAG

from .editor import selectInEditor
from .segmentations import LABELMAP, tagOf


def _voxelsUnder(node: Any, source: Any) -> Any:
    """A copy of the one segment of `source`, in the space of `node`."""
    image, between = slicer.vtkOrientedImageData(), vtk.vtkGeneralTransform()
    image.DeepCopy(source.GetSegmentation().GetNthSegment(0).GetRepresentation(LABELMAP))
    if source.GetParentTransformNode() is not node.GetParentTransformNode():
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            source.GetParentTransformNode(), node.GetParentTransformNode(), between
        )
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, between)
    return image


def changeSelectedSegment(effect: Any, source: Any, operation: str) -> None:
    """As every effect does it, under the editor's masking and its rule for overlap."""
    editor, modes = effect.parameterSetNode(), slicer.qSlicerSegmentEditorAbstractEffect
    node = editor.GetSegmentationNode()
    segment = node.GetSegmentation().GetSegment(editor.GetSelectedSegmentID() or "")
    if segment is None:
        raise InputError("Select the segment to change.")
    image = slicer.vtkOrientedImageData()
    slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        _voxelsUnder(node, source), effect.defaultModifierLabelmap(), image
    )
    mode = {"add": modes.ModificationModeAdd, "subtract": modes.ModificationModeRemove}
    effect.saveStateForUndo()
    segment.SetTag(ASSISTED_TAG, tagOf(source.GetSegmentation().GetNthSegment(0), ASSISTED_TAG))
    effect.modifySelectedSegmentByLabelmap(image, mode.get(operation, modes.ModificationModeSet))


def changeSegment(node: Any, segmentId: str, source: Any, operation: str, volume: Any) -> str:
    """`source` is a segmentation node with one segment. Every other segment stays as it was."""
    logic, segmentation = slicer.vtkSlicerSegmentationsModuleLogic, node.GetSegmentation()
    if segmentId and segmentation.GetSegment(segmentId) is None:
        raise InputError(f"{node.GetName()} has no segment {segmentId}.")
    if segmentation.GetSourceRepresentationName() != LABELMAP:
        raise InputError(
            f"{node.GetName()} is held as a surface. Convert it to a labelmap in the Segment Editor first."
        )
    drawn, image = source.GetSegmentation().GetNthSegment(0), _voxelsUnder(node, source)

    selectInEditor(node, segmentId, volume).saveStateForUndo()
    segmentId = segmentId or segmentation.AddEmptySegment()
    # On a shared layer, a voxel given to this segment would be taken from another.
    segmentation.SeparateSegmentLabelmap(segmentId)
    segment = segmentation.GetSegment(segmentId)
    voxels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    voxels[:] = ((voxels == 0) if operation == "subtract" else (voxels != 0)) * segment.GetLabelValue()
    mode = {"add": logic.MODE_MERGE_MAX, "subtract": logic.MODE_MERGE_MIN, "replace": logic.MODE_REPLACE}[operation]
    segment.SetTag(ASSISTED_TAG, tagOf(drawn, ASSISTED_TAG))
    logic.SetBinaryLabelmapToSegment(image, node, segmentId, mode)
    return segmentId
