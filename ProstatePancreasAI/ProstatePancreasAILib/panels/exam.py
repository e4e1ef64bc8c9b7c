"""Keeps every tab on one exam: a loaded scan is chosen, and nothing of the patient before stays selected."""

from typing import Any

import qt
import slicer
import vtk

from prostate_pancreas_ai.anatomy.targets import PANCREAS, PROSTATE
from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL, DEFAULT_PANCREAS_CLASSIFIER, TISSUE_MAPS
from prostate_pancreas_ai.models.defaults import LESIONS, defaults_by_role

from ..scene.case import ADC, HIGH_B, MASK, SCAN
from ..scene.exams import examOf, mainScanAmong, newestWithRole, sequenceBeside
from ..scene.grey_levels import isCt, showSoftTissue
from ..scene.layouts import leaveSideBySide
from ..scene.views import clearOtherOverlays
from .form import VOLUMES
from .settings import Settings

_SEQUENCES = {ADC: "ADC", HIGH_B: "diffusion"}
_MARKUPS = ("Segment.Roi", "Classify.Findings")
_NODES_OF_AN_EXAM = (
    *_SEQUENCES,
    *_MARKUPS,
    *(f"Classify.{name}" for name in TISSUE_MAPS),
    MASK,
    "Compare.Prediction",
    "Segment.Mask",
    "Compare.Reference",
    "Bias.Mask",
)
_TEXTS_OF_AN_EXAM = ("Classify.Psa", "Segment.Series", "Measure.Folder")
_OURS = (PROSTATE.default_model, PANCREAS.default_model, DEFAULT_FINDINGS_MODEL)
# A volume enters the scene before its voxels do, and a study's series arrive one by one.
_SETTLE_MS = 200


def _usualModels() -> dict[str, tuple[str, str]]:
    """For an MRI, and for a CT."""
    defaults = defaults_by_role()
    return {
        "Segment.Model": (defaults[PROSTATE.name], defaults[PANCREAS.name]),
        "Classify.Model": (defaults[LESIONS], DEFAULT_PANCREAS_CLASSIFIER),
    }


class ExamFollower:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._arrived = settings, self._volumes()
        self._volume: Any = None
        self._exam: str | None = None
        self.timer = qt.QTimer()
        self.timer.interval = _SETTLE_MS
        self.timer.connect("timeout()", self._takeArrivals)
        scene = slicer.mrmlScene
        settings.addObserver(scene, scene.NodeAddedEvent, self._nodeAdded)
        settings.onNewScene.append(self._adoptScene)
        settings.onNodeChosen.append(self._nodeChosen)
        self._adoptScene()

    def _volumes(self) -> list[Any]:
        return [node for node in slicer.util.getNodesByClass(VOLUMES[0]) if node.GetClassName() in VOLUMES]

    def _adoptScene(self) -> None:
        """A saved scene's own choices stand."""
        self._volume = self._settings.nodeOf(SCAN)
        self._exam, self._arrived = examOf(self._volume), [] if self._volume else self._volumes()
        self._takeArrivals()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _nodeAdded(self, scene: Any, _: str, node: Any) -> None:
        if node.GetClassName() in VOLUMES and not scene.IsImporting():
            self._arrived.append(node)
            self.timer.start()

    def _takeArrivals(self) -> None:
        self.timer.stop()
        present = [node for node in self._arrived if slicer.mrmlScene.IsNodePresent(node)]
        self._arrived = [node for node in present if node.GetImageData() is None]
        loaded = [node for node in present if node not in self._arrived]
        if scan := mainScanAmong(loaded, self._settings.nodeOf(SCAN)):
            leaveSideBySide()
            self._settings.setNode(SCAN, scan)
        if loaded:
            self._chooseSequences()

    def _nodeChosen(self, key: str) -> None:
        volume = self._settings.nodeOf(SCAN)
        if key != SCAN or volume in (None, self._volume):
            return
        before, self._volume, self._exam = self._exam, volume, examOf(volume)
        if before not in (None, self._exam):
            self._forgetOtherExams()
            self._returnToExam(volume)
        showSoftTissue(volume)
        self._chooseSequences()
        self._chooseModels(volume)

    def _chooseModels(self, scan: Any) -> None:
        """Only between the usual ones, so that a model which the user picked stays."""
        for key, usual in _usualModels().items():
            if (self._settings.node.GetParameter(key) or usual[0]) in (*usual, *_OURS):
                self._settings.node.SetParameter(key, usual[isCt(scan)])

    def _forgetOtherExams(self) -> None:
        for key in _NODES_OF_AN_EXAM:
            node = self._settings.nodeOf(key)
            if node is not None and examOf(node) != self._exam:
                self._settings.setNode(key, None)
                if key in _MARKUPS or node.IsA("vtkMRMLSegmentationNode"):
                    node.SetDisplayVisibility(False)
        for key in _TEXTS_OF_AN_EXAM:
            self._settings.node.UnsetParameter(key)
        for forget in self._settings.onNewExam:
            forget()

    def _returnToExam(self, scan: Any) -> None:
        """What was worked on there comes back, and nothing of another patient stays drawn over it."""
        if self._settings.case.mask is None:
            self._settings.setNode(MASK, newestWithRole("mask", scan))
        self._settings.case.showMasks()
        clearOtherOverlays(scan)

    def _chooseSequences(self) -> None:
        scan = self._settings.nodeOf(SCAN)
        for key, sequence in _SEQUENCES.items() if scan else ():
            if self._settings.nodeOf(key) is None:
                self._settings.setNode(key, sequenceBeside(scan, sequence, self._volumes()))

    def cleanup(self) -> None:
        self.timer.stop()
        self.timer.disconnect("timeout()")
