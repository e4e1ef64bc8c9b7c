"""Showing results in Slicer's views and modules."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import slicer

from prostate_pancreas_ai.anatomy.structures import NEIGHBOURS

from .exams import examOf
from .frames import WORLD, Frame, matrixFrom
from .grey_levels import setWindowOnce, showSoftTissue
from .layouts import VIEW_NAMES, enterSideBySide, leavePlot, leaveSideBySide, rememberLayout
from .provenance import provenanceOf
from .segmentations import LIGHT_FILL, segmentationFromNode

_SMALLEST_ORGAN_MM = 55


def nearestVoxelCentre(volume: Any, ras: Sequence[float]) -> Sequence[float]:
    own, world = [0.0] * 3, [0.0] * 3
    volume.TransformPointFromWorld(ras, own)
    ijkToRas = matrixFrom(volume.GetIJKToRASMatrix)
    ijk = np.round(np.linalg.solve(ijkToRas, [*own, 1]))
    volume.TransformPointToWorld((ijkToRas @ ijk)[:3], world)
    return world


def _centreSlices(ras: Sequence[float], volume: Any, unpanned: Sequence[str] = ()) -> None:
    """On a voxel's centre, since a view that lies between two slices lets one stroke of Paint change both."""
    if volume is not None and volume.GetImageData() is not None:
        ras = nearestVoxelCentre(volume, ras)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        jump = view.JumpSliceByOffsetting if view.GetLayoutName() in unpanned else view.JumpSliceByCentering
        jump(*ras)


def _shownVolume() -> Any:
    shown = (view.GetBackgroundVolumeID() for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))
    return next((slicer.mrmlScene.GetNodeByID(nodeId) for nodeId in shown if nodeId), None)


def jumpSlices(lps: Sequence[float], frame: Frame = WORLD) -> None:
    """To a position that the engine gave. The narrow views side by side keep the whole gland in sight."""
    ras = frame.transformFrom(None).GetInverse().TransformPoint(-lps[0], -lps[1], lps[2])
    _centreSlices(ras, _shownVolume(), unpanned=VIEW_NAMES)


def _extent(node: Any) -> np.ndarray | None:
    """The lowest and the highest RAS corner, or None for an empty node."""
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2)).T if bounds[0] < bounds[1] else None


def _organExtent(node: Any) -> np.ndarray | None:
    """Without the pancreas's neighbours, since the aorta would draw the views up to the chest."""
    if not node.IsA("vtkMRMLSegmentationNode") or not any(map(node.GetSegmentation().GetSegment, NEIGHBOURS)):
        return _extent(node)
    drawn = segmentationFromNode(node)
    gland = drawn.mask("pancreas", "tumor")
    if not gland.count:
        return _extent(node)
    corners = drawn.grid.region(gland.box).corners() * [-1, -1, 1]
    return np.array([corners.min(0), corners.max(0)])


def _zoomTo(sizeMm: float) -> None:
    """Side by side, all get one scale, whatever widths they have at this moment."""
    views = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    linked = [view for view in views if view.GetLayoutName() in VIEW_NAMES]
    for view in views:
        pixels = min(min(one.GetDimensions()[:2]) for one in (linked if view in linked else [view]))
        width, height, _ = view.GetDimensions()
        view.SetFieldOfView(width * sizeMm / pixels, height * sizeMm / pixels, view.GetFieldOfView()[2])


def _aimCameras(extent: np.ndarray) -> None:
    """From where each already looks, near enough for the organ to fill the view."""
    centre, radius = extent.mean(0), np.linalg.norm(np.ptp(extent, axis=0)) / 2
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        direction = np.array(node.GetCamera().GetDirectionOfProjection())
        node.SetPosition(*(centre - direction * radius / np.tan(np.radians(node.GetViewAngle() / 2))))
        node.SetFocalPoint(*centre)
        node.ResetClippingRange()


def showOnlyMasks(volume: Any, shown: Iterable[Any]) -> None:
    """Hide our earlier results, and whatever was drawn on another exam."""
    shown, exam = list(shown), examOf(volume)
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node in shown:
            node.SetDisplayVisibility(True)
        elif provenanceOf(node) or (exam and examOf(node) not in (None, exam)):
            node.SetDisplayVisibility(False)


def clearOtherOverlays(volume: Any) -> None:
    """Loading a scan replaces the views' background alone, and would leave another patient's heat map over it."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        overlay = slicer.mrmlScene.GetNodeByID(view.GetForegroundVolumeID() or "")
        if overlay and provenanceOf(overlay) and examOf(overlay) != examOf(volume):
            view.SetForegroundVolumeID(None)


def showCase(volume: Any, masks: Iterable[Any] = (), overlay: Any = None, beside: Sequence[Any] = ()) -> None:
    """The views go to the first mask that holds something. `beside` is the ADC and high b, to show side by side."""
    leavePlot()
    linked = enterSideBySide() if beside else []
    if not beside:
        leaveSideBySide()
    with slicer.util.RenderBlocker():
        _fillViews(volume, [node for node in masks if node is not None], overlay, linked, beside)


def _fillMasks(masks: Iterable[Any], isFilled: bool) -> None:
    """An ADC is read by its grey, which a fill would tint. A fill that the user has set stays."""
    for display in (node.GetDisplayNode() for node in masks if node.IsA("vtkMRMLSegmentationNode")):
        if display and display.GetOpacity2DFill() in (0, LIGHT_FILL):
            display.SetOpacity2DFill(LIGHT_FILL if isFilled else 0)


def _fillViews(volume: Any, masks: list[Any], overlay: Any, linked: Sequence[Any], beside: Sequence[Any]) -> None:
    manager = slicer.app.layoutManager()
    hasViews = manager is not None
    slicer.util.setSliceViewerLayers(
        background=volume, foreground=overlay, foregroundOpacity=0.3, fit=hasViews, rotateToVolumePlane=hasViews
    )
    for view, sequence in zip(linked[1:], beside, strict=False):
        view.SetBackgroundVolumeID(sequence.GetID())
        view.SetForegroundVolumeID(None)
    if volume is not None:
        showSoftTissue(volume)
    for highB in beside[1:]:
        # Scanners store a window for it that leaves the gland nearly black.
        setWindowOnce(highB, "high_b")
    showOnlyMasks(volume, masks)
    _fillMasks(masks, isFilled=not beside)
    organ = next((extent for extent in map(_organExtent, masks) if extent is not None), None)
    if organ is not None:
        # Side by side, the views are narrow.
        _zoomTo((1.4 if beside else 2) * max(np.ptp(organ, axis=0).max(), _SMALLEST_ORGAN_MM))
    if (target := _extent(volume) if organ is None else organ) is not None:
        _centreSlices(target.mean(0), volume)
    for index in range(manager.threeDViewCount if hasViews else 0):
        manager.threeDWidget(index).threeDView().resetFocalPoint()
    if organ is not None:
        _aimCameras(organ)


def showPlot(chart: Any) -> None:
    """In a layout that has a plot view, until `leavePlot`."""
    if slicer.app.layoutManager() is not None:
        rememberLayout()
        slicer.modules.plots.logic().ShowChartInLayout(chart)


def swapPlot(chart: Any) -> None:
    """In the plot views that are there, leaving the layout alone."""
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        view.SetPlotChartNodeID(chart.GetID())
