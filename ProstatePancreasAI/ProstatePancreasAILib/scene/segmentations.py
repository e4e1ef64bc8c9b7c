"""Segmentation nodes to and from the engine, segment by segment, so that names and overlap survive."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util import numpy_support

from prostate_pancreas_ai.anatomy.structures import key_for
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.alignment import on_lattice, on_own_region
from prostate_pancreas_ai.imaging.decisions import DECISION_TAG, is_left_out, only_kept
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels, write_segmentation
from prostate_pancreas_ai.imaging.segments import (
    ASSISTED_TAG,
    DRAWN_TAG,
    FINGERPRINT_TAG,
    FIXED_TAG,
    PIRADS_TAG,
    PROBABILITY_TAG,
    PROVENANCE_TAG,
    Mask,
    Segment,
    Segmentation,
)
from prostate_pancreas_ai.imaging.volume import Grid, swap_lps_ras

from .frames import WORLD, Frame, addNode, matrixFrom
from .volumes import volumeFromNode

LABELMAP = "Binary labelmap"
EDIT_EVENTS = tuple(
    getattr(slicer.vtkSegmentation, name)
    for name in ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved", "SegmentModified")
)
LIGHT_FILL = 0.15
_SEE_THROUGH = 0.45
_TERMINOLOGY_TAG = "TerminologyEntry"
_KEPT_TAGS = (
    PROVENANCE_TAG,
    PROBABILITY_TAG,
    ASSISTED_TAG,
    DRAWN_TAG,
    FINGERPRINT_TAG,
    PIRADS_TAG,
    FIXED_TAG,
    DECISION_TAG,
)


def tagOf(segment: Any, name: str) -> str:
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else ""


def keyOf(segment: Any) -> str | None:
    return key_for(segment.GetName(), tagOf(segment, _TERMINOLOGY_TAG))


def referenceVolume(node: Any) -> Any:
    return node.GetNodeReference(slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole())


def imageOfMask(mask: Mask, ijkToRas: Any) -> Any:
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(ijkToRas)
    image.SetExtent([end for part in mask.box[::-1] for end in (part.start, part.stop - 1)])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(mask.voxels.astype(np.uint8).ravel(), deep=True))
    return image


def addEmptySegmentationNode(name: str, volume: Any, frame: Frame | None = None) -> Any:
    node = addNode("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(LIGHT_FILL)
    node.GetDisplayNode().SetSliceIntersectionThickness(2)
    (frame or Frame.of(volume)).adopt(node)
    if volume is not None:
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


def addSegment(node: Any, drawn: Segment, ijkToRas: Any) -> None:
    segment = slicer.vtkSegment()
    segment.SetName(drawn.label)
    if drawn.color:
        segment.SetColor(*drawn.color)
    for tag, value in {**drawn.tags, _TERMINOLOGY_TAG: drawn.terminology}.items():
        if value:
            segment.SetTag(tag, value)
    segment.AddRepresentation(LABELMAP, imageOfMask(drawn.mask, ijkToRas))
    segments = node.GetSegmentation()
    segments.AddSegment(segment, drawn.key if drawn.key and not segments.GetSegment(drawn.key) else "")
    segmentId = segments.GetSegmentIdBySegment(segment)
    node.GetDisplayNode().SetSegmentVisibility(segmentId, not is_left_out(drawn.tags.get(DECISION_TAG, "")))
    # In 3D, a tumor must show inside its organ.
    node.GetDisplayNode().SetSegmentOpacity3D(segmentId, 1.0 if drawn.key == "tumor" else _SEE_THROUGH)


def addSegmentationNode(
    segmentation: Segmentation, name: str, volume: Any = None, frame: Frame = WORLD, surface: bool = True
) -> Any:
    node = addEmptySegmentationNode(name, volume, frame)
    try:
        ijkToRas = frame.ijkToRas(segmentation.grid.affine)
        for drawn in segmentation.segments:
            addSegment(node, drawn, ijkToRas)
        # On one layer, painting a zone takes the voxels from its neighbour, as editors expect.
        node.GetSegmentation().CollapseBinaryLabelmaps(False)
        if surface:
            node.CreateClosedSurfaceRepresentation()
    except BaseException:
        slicer.mrmlScene.RemoveNode(node)
        raise
    return node


def _maskOf(segment: Any, toEngine: np.ndarray) -> tuple[Mask, Grid] | None:
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return None
    labels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    extent = image.GetExtent()
    lattice = Grid(labels.shape, swap_lps_ras(toEngine @ matrixFrom(image.GetImageToWorldMatrix)))
    grid = lattice.region(tuple(slice(extent[at], extent[at + 1] + 1) for at in (4, 2, 0)))
    return Mask.of(labels == segment.GetLabelValue()), grid


def _copyAsLabelmaps(node: Any) -> Any:
    """A copy, so that converting or warping it leaves the user's node alone."""
    copy = slicer.vtkSegmentation()
    if node.IsA("vtkMRMLSegmentationNode"):
        copy.DeepCopy(node.GetSegmentation())
        if copy.GetNumberOfSegments() and not copy.CreateRepresentation(LABELMAP):
            raise InputError(f"{node.GetName()} cannot be turned into voxels. Convert it in the Segmentations module.")
        return copy
    labels = segmentation_of_labels(volumeFromNode(node, WORLD), node.GetName())
    for drawn in labels.segments:
        segment = slicer.vtkSegment()
        segment.SetName(drawn.label)
        segment.AddRepresentation(LABELMAP, imageOfMask(drawn.mask, WORLD.ijkToRas(labels.grid.affine)))
        copy.AddSegment(segment)
    return copy


def segmentationFromNode(node: Any, frame: Frame = WORLD, grid: Grid | None = None, only: str = "") -> Segmentation:
    """A segmentation or labelmap node where it appears, parent transforms included. Nothing outside `grid` is
    cut off.
    """
    transform, linear = frame.transformFrom(node.GetParentTransformNode()), vtk.vtkTransform()
    isLinear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear)
    hasVoxels = node.IsA("vtkMRMLSegmentationNode") and node.GetSegmentation().GetSourceRepresentationName() == LABELMAP
    held = node.GetSegmentation() if isLinear and hasVoxels else _copyAsLabelmaps(node)
    if not isLinear:
        held.ApplyNonLinearTransform(transform)
        linear.Identity()
    toEngine = slicer.util.arrayFromVTKMatrix(linear.GetMatrix())
    sources = [held.GetSegment(segmentId) for segmentId in ([only] if only else held.GetSegmentIDs())]
    masks = [_maskOf(source, toEngine) for source in sources]
    grid = grid or next((found[1] for found in masks if found and found[0].count), Grid((1, 1, 1), np.eye(4)))
    segments = []
    for source, found in zip(sources, masks, strict=True):
        tags = {name: tagOf(source, name) for name in _KEPT_TAGS if source.HasTag(name)}
        segment = Segment(
            source.GetName(), Mask.union([]), None, tagOf(source, _TERMINOLOGY_TAG), source.GetColor(), tags
        )
        if found:
            segment = on_lattice(Segmentation(found[1], (replace(segment, mask=found[0]),)), grid).segments[0]
        segments.append(segment)
    return on_own_region(Segmentation(grid, tuple(segments)))


def keptFromNode(node: Any, frame: Frame = WORLD, grid: Grid | None = None) -> Segmentation:
    """Without the lesions that were discarded."""
    return only_kept(segmentationFromNode(node, frame, grid))


def exportSegmentation(node: Any, path: Path, frame: Frame = WORLD) -> Path:
    write_segmentation(keptFromNode(node, frame), path)
    return path


def showOnlySegments(node: Any, namePrefix: str) -> None:
    if node.GetDisplayNode():
        for segmentId in node.GetSegmentation().GetSegmentIDs():
            name = node.GetSegmentation().GetSegment(segmentId).GetName()
            node.GetDisplayNode().SetSegmentVisibility(segmentId, name.startswith(namePrefix))
