"""The nodes of a case under review: its scans, its lesions, and others' outlines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import slicer

from prostate_pancreas_ai.anatomy.structures import STRUCTURES, Color
from prostate_pancreas_ai.imaging.segments import Segment, Segmentation
from prostate_pancreas_ai.imaging.volume import Grid, Volume

from .grey_levels import setWindowOnce
from .segmentations import addSegmentationNode, segmentationFromNode
from .volumes import addVolumeNode

TUMOR = STRUCTURES["tumor"]


def addSequenceNode(volume: Volume, sequence: str, name: str) -> Any:
    node = addVolumeNode(volume, name)
    setWindowOnce(node, sequence)
    return node


def addOutlines(mask: Segmentation, name: str, volume: Any, color: Color | None = None) -> Any:
    segments = (replace(segment, color=color or segment.color) for segment in mask.coded().segments)
    node = addSegmentationNode(replace(mask, segments=tuple(segments)), name, volume, surface=False)
    node.GetDisplayNode().SetVisibility2DFill(False)
    node.GetDisplayNode().SetSliceIntersectionThickness(2 if color else 1)
    return node


def lesionsFromNode(node: Any, grid: Grid) -> Segmentation:
    """Whatever is drawn in this node is a lesion, however it is named."""

    def asLesion(one: Segment) -> Segment:
        return one if one.key == TUMOR.key else replace(one, terminology=TUMOR.terminology)

    drawn = segmentationFromNode(node, grid=grid)
    return replace(drawn, segments=tuple(map(asLesion, drawn.segments)))


@contextmanager
def keepingScansInView() -> Iterator[None]:
    """Given a new source volume, the Segment Editor would put it into the views of the ADC and high b too."""
    shown = [(view, view.GetBackgroundVolumeID()) for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")]
    yield
    for view, volumeId in shown:
        view.SetBackgroundVolumeID(volumeId)
