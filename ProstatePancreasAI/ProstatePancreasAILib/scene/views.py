"""Showing results in Slicer's views and modules."""

from collections.abc import Sequence
from typing import Any

import slicer

from .segmentations import referenceVolume


def _centreSlices(ras: Sequence[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*ras)


def jumpSlices(lps: Sequence[float]) -> None:
    _centreSlices((-lps[0], -lps[1], lps[2]))


def showCase(volume: Any, segmentation: Any = None, overlay: Any = None) -> None:
    hasViews = slicer.app.layoutManager() is not None
    slicer.util.setSliceViewerLayers(
        background=volume, foreground=overlay, foregroundOpacity=0.5, fit=hasViews, rotateToVolumePlane=hasViews
    )
    if segmentation is not None:
        bounds = [0.0] * 6
        segmentation.GetRASBounds(bounds)
        if bounds[0] < bounds[1]:
            _centreSlices([(bounds[at] + bounds[at + 1]) / 2 for at in (0, 2, 4)])


def showPlot(chart: Any) -> None:
    if slicer.app.layoutManager() is not None:
        slicer.modules.plots.logic().ShowChartInLayout(chart)


def segmentEditor(segmentation: Any, volume: Any) -> Any:
    """The Segment Editor module's own editor, set to these nodes."""
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    return editor


def openInSegmentEditor(segmentation: Any, volume: Any = None) -> None:
    slicer.util.selectModule("SegmentEditor")
    segmentEditor(segmentation, volume or referenceVolume(segmentation))
