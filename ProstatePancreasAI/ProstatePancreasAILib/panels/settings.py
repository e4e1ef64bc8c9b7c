"""Keeps controls and the scene's parameter node in step. Controls that share a key share their value."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk
from slicer.util import VTKObservationMixin

_FORMAT_VERSION = "1"


class Settings(VTKObservationMixin):
    def __init__(self, parameterNode: Callable[[], Any]) -> None:
        VTKObservationMixin.__init__(self)
        self._parameterNode = parameterNode
        self._showers: list[Callable[[], None]] = []
        self._showing = False
        self.onChange: list[Callable[[], None]] = []
        self.onNewModels: list[Callable[[], None]] = []
        self._attach()
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            self.addObserver(slicer.mrmlScene, event, self._attach)

    def _attach(self, *_: Any) -> None:
        self.removeObservers(self.refresh)
        self.node = self._parameterNode()
        if not self.node.GetParameter("FormatVersion"):
            self.node.SetParameter("FormatVersion", _FORMAT_VERSION)
        self.addObserver(self.node, vtk.vtkCommand.ModifiedEvent, self.refresh)
        self.refresh()

    @property
    def _busy(self) -> bool:
        return self._showing or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting()

    def refresh(self, *_: Any) -> None:
        if self._busy:
            return
        self._showing = True
        try:
            for show in (*self._showers, *self.onChange):
                show()
        finally:
            self._showing = False

    def modelsChanged(self) -> None:
        for relist in self.onNewModels:
            relist()
        self.refresh()

    def bindText(
        self, key: str, widget: Any, signal: str, read: Callable[[], Any], write: Callable[[str], None]
    ) -> None:
        default = str(read())

        def show() -> None:
            stored = self.node.GetParameter(key) if key in self.node.GetParameterNames() else default
            if stored != str(read()):
                write(stored)

        def store() -> None:
            if not self._busy:
                self.node.SetParameter(key, str(read()))

        self._showers.append(show)
        widget.connect(signal, store)
        show()

    def bindNode(self, key: str, selector: Any) -> None:
        def show() -> None:
            stored = self.node.GetNodeReference(key)
            if stored is not None or selector.noneEnabled:
                selector.setCurrentNode(stored)

        def store() -> None:
            if not self._busy:
                self.setNode(key, selector.currentNode())
                self.refresh()

        self._showers.append(show)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", store)
        show()

    def setNode(self, key: str, node: Any) -> None:
        self.node.SetNodeReferenceID(key, node.GetID() if node else None)

    def cleanup(self) -> None:
        self.removeObservers()
        self._showing = True
