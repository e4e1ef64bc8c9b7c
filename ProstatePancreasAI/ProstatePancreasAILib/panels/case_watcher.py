"""Tells the tabs when the case's masks are edited, or another segment is selected, by any tool."""

from typing import Any

import qt
import slicer
import vtk

from ..scene.editor import editorNode
from ..scene.modules import moduleIsOpen
from ..scene.segmentations import EDIT_EVENTS
from .settings import Settings

_SETTLE_MS = 100


class CaseWatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._watched: list[Any] = []
        self.timer = qt.QTimer()
        self.timer.interval = _SETTLE_MS
        self.timer.connect("timeout()", self._settled)
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            settings.addObserver(slicer.mrmlScene, event, self._sceneChanged)
        settings.onCaseChanged.append(self._watch)
        settings.onChange.append(self._noticeOtherNodes)
        self._watch()

    def _nodes(self) -> list[Any]:
        return [editorNode(), self._settings.case.scan, *self._settings.case.editable]

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _sceneChanged(self, scene: Any, _: str, node: Any) -> None:
        if node.IsA("vtkMRMLSegmentationNode"):
            self.timer.start()

    def _noticeOtherNodes(self) -> None:
        if self._nodes() != self._watched:
            self._settings.caseChanged()

    def _watch(self) -> None:
        self.timer.stop()
        if self._nodes() == self._watched:
            return
        self._watched = editor, _, *masks = self._nodes()
        self._settings.removeObservers(self._edited)
        self._settings.addObserver(editor, vtk.vtkCommand.ModifiedEvent, self._edited)
        for node in masks:
            for event in EDIT_EVENTS:
                self._settings.addObserver(node, event, self._edited)

    def _edited(self, *_: Any) -> None:
        self.timer.start()

    def _settled(self) -> None:
        """While someone paints in the Segment Editor, the tabs wait until they are looked at again."""
        self.timer.stop()
        if moduleIsOpen():
            self._settings.caseChanged()

    def cleanup(self) -> None:
        self.timer.stop()
        self.timer.disconnect("timeout()")
