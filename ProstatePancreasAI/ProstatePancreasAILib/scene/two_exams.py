"""Two exams side by side. Each stays where it is in the scene, and the views follow each other instead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import slicer
import vtk
from slicer.util import VTKObservationMixin

from prostate_pancreas_ai.imaging.volume import swap_lps_ras

from .grey_levels import showSoftTissue
from .layouts import TWO_EXAMS, TWO_EXAMS_VIEWS, leavePlot, registerLayouts
from .measurements import linesOf
from .views import nearestVoxelCentre

_LPS_TO_RAS = np.array([-1, -1, 1])


class ExamNodes(NamedTuple):
    scan: Any
    mask: Any
    lesions: Any = None
    """A node that holds them beside the mask."""
    adc: Any = None


def _layoutNode() -> Any:
    return slicer.app.layoutManager().layoutLogic().GetLayoutNode()


def _centreOn(view: Any, ras: np.ndarray, scan: Any) -> None:
    """On the middle of one of the scan's own slices, where an outline is as it was drawn."""
    view.JumpSliceByCentering(*nearestVoxelCentre(scan, ras.tolist()))


class LinkedExams(VTKObservationMixin):
    """It lets go when another layout is chosen."""

    def __init__(self) -> None:
        VTKObservationMixin.__init__(self)
        self._exams: Sequence[ExamNodes] = ()
        self._views: list[Any] = []
        self._toOther: list[np.ndarray] = []
        self._restricted: list[tuple[Any, tuple[str, ...], bool]] = []
        self._layoutBefore = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        self._isMoving = False

    @property
    def isShown(self) -> bool:
        return bool(self._views)

    def show(self, exams: Sequence[ExamNodes], transformLps: Sequence[Sequence[float]], sizeMm: float) -> None:
        """The transform leads from the earlier exam to the later one."""
        manager = slicer.app.layoutManager()
        if manager is None:
            return
        self._release()
        leavePlot()
        if manager.layout != TWO_EXAMS:
            self._layoutBefore = manager.layout
        registerLayouts()
        manager.setLayout(TWO_EXAMS)
        # New views take their size only now.
        slicer.app.sendPostedEvents()
        forward = swap_lps_ras(swap_lps_ras(np.array(transformLps)).T).T
        self._exams = exams
        self._toOther = [forward, np.linalg.inv(forward)]
        widgets = [manager.sliceWidget(name) for name in TWO_EXAMS_VIEWS]
        self._views = [widget.mrmlSliceNode() for widget in widgets]
        for exam, widget, view, other in zip(exams, widgets, self._views, self._views[::-1], strict=True):
            self._fill(exam, widget.mrmlSliceCompositeNode(), other)
            view.SetOrientationToAxial()
            view.RotateToVolumePlane(exam.scan)
            width, height, depth = view.GetFieldOfView()
            view.SetFieldOfView(*(side * sizeMm / min(width, height) for side in (width, height)), depth)
        for view in self._views:
            self.addObserver(view, vtk.vtkCommand.ModifiedEvent, self._moved)
        self.addObserver(_layoutNode(), vtk.vtkCommand.ModifiedEvent, self._layoutChanged)
        # A saved scene must not keep its masks out of some views.
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartSaveEvent, self._release)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.leave, priority=1.0)

    def _fill(self, exam: ExamNodes, layers: Any, otherView: Any) -> None:
        isLabelMap = exam.mask.IsA("vtkMRMLLabelMapVolumeNode")
        showSoftTissue(exam.scan)
        layers.SetLinkedControl(False)
        layers.SetBackgroundVolumeID(exam.scan.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(exam.mask.GetID() if isLabelMap else None)
        views = [view for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if view is not otherView]
        lines = [line for line in linesOf(exam.mask) if line.GetDisplayVisibility()]
        for node in dict.fromkeys(filter(None, (None if isLabelMap else exam.mask, exam.lesions, *lines))):
            node.CreateDefaultDisplayNodes()
            display = node.GetDisplayNode()
            self._restricted.append((display, tuple(display.GetViewNodeIDs()), bool(display.GetVisibility())))
            display.SetViewNodeIDs([view.GetID() for view in views])
            display.SetVisibility(True)

    def _moved(self, view: Any, *_: Any) -> None:
        if self._isMoving or not all(slicer.mrmlScene.IsNodePresent(exam.scan) for exam in self._exams):
            return
        at = self._views.index(view)
        other = self._views[1 - at]
        centre = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:, 3]
        self._isMoving = True
        try:
            _centreOn(other, (self._toOther[at] @ centre)[:3], self._exams[1 - at].scan)
            other.SetSliceOrigin(*view.GetXYZOrigin())
            width, height, depth = other.GetFieldOfView()
            other.SetFieldOfView(view.GetFieldOfView()[0], view.GetFieldOfView()[0] * height / width, depth)
        finally:
            self._isMoving = False

    def jumpTo(self, *positionsLps: Sequence[float]) -> None:
        """To one place in each exam. They need not correspond exactly."""
        self._isMoving = True
        try:
            for view, exam, position in zip(self._views, self._exams, positionsLps, strict=False):
                _centreOn(view, _LPS_TO_RAS * position, exam.scan)
        finally:
            self._isMoving = False

    def _layoutChanged(self, node: Any, *_: Any) -> None:
        if node.GetViewArrangement() != TWO_EXAMS:
            self._release()

    def _release(self, *_: Any) -> None:
        self.removeObservers()
        for display, viewIds, isVisible in reversed(self._restricted):
            display.SetViewNodeIDs(viewIds)
            display.SetVisibility(isVisible)
        self._restricted = []
        self._views = []

    def leave(self, *_: Any) -> None:
        self._release()
        if (manager := slicer.app.layoutManager()) and manager.layout == TWO_EXAMS:
            manager.setLayout(self._layoutBefore)
