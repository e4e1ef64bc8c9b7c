"""Keeps controls and the scene's parameter node in step. Controls that share a key share their value."""

from collections.abc import Callable, Iterable
from typing import Any

import slicer
import vtk
from slicer.util import VTKObservationMixin

from ..migrations.scenes import upgradeScene
from ..scene.case import MASK, CurrentCase
from ..scene.exams import setRole
from ..scene.lesions import ListedLesion
from ..scene.snapshots import keepIfUnedited

# These describe a study on disk, and no scene.
_OUTLAST_A_SCENE = ("Review.", "Train.")


class Settings(VTKObservationMixin):
    def __init__(self, parameterNode: Callable[[], Any]) -> None:
        VTKObservationMixin.__init__(self)
        self._parameterNode = parameterNode
        self._showers: list[Callable[[], None]] = []
        self._showing = False
        self.onChange: list[Callable[[], None]] = []
        self.onNewModels: list[Callable[[], None]] = []
        self.onNewScene: list[Callable[[], None]] = []
        self.onNewExam: list[Callable[[], None]] = []
        self.onNodeChosen: list[Callable[[str], None]] = [self._adoptMask]
        self.onCaseChanged: list[Callable[[], None]] = []
        """For another mask, an edit of it, or another selected segment."""
        self.case = CurrentCase(self.nodeOf, self.setNodes)
        self.listedLesions: list[ListedLesion] = []
        self._carriedOver: dict[str, str] = {}
        self.isChangingScene = False
        self._attach()
        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._sceneIsChanging)
        # The selectors refill on these events too, and what they pick meanwhile is no choice of the user's.
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._attach, priority=-1.0)

    def _sceneIsChanging(self, *_: Any) -> None:
        self.isChangingScene = True
        keys = [key for key in self.node.GetParameterNames() if key.startswith(_OUTLAST_A_SCENE)]
        self._carriedOver |= {key: self.node.GetParameter(key) for key in keys}

    def _attach(self, *_: Any) -> None:
        self.removeObservers(self.refresh)
        self.node = self._parameterNode()
        upgradeScene(self.node)
        for key in self._carriedOver.keys() - set(self.node.GetParameterNames()):
            self.node.SetParameter(key, self._carriedOver[key])
        self._carriedOver = {}
        self.addObserver(self.node, vtk.vtkCommand.ModifiedEvent, self.refresh)
        self.isChangingScene = False
        for adopt in self.onNewScene:
            adopt()
        self.refresh()

    @property
    def _busy(self) -> bool:
        return self._showing or self.isChangingScene or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting()

    def refresh(self, *_: Any) -> None:
        if self._busy:
            return
        self._showing = True
        try:
            for show in (*self._showers, *self.onChange):
                show()
        finally:
            self._showing = False

    def _adoptMask(self, key: str) -> None:
        if key == MASK and (mask := self.case.segmentation):
            setRole(mask, "mask")
            keepIfUnedited(mask)

    def caseChanged(self) -> None:
        if self.isChangingScene:
            return
        self.listedLesions = self.case.listLesions()
        for show in self.onCaseChanged:
            show()

    def modelsChanged(self) -> None:
        for relist in self.onNewModels:
            relist()
        self.refresh()

    def beforeShowing(self, prepare: Callable[[], None]) -> None:
        """It runs at each refresh, ahead of the controls that are bound later."""
        self._showers.append(prepare)

    def bindChoice(self, key: str, box: Any) -> None:
        def write(value: str) -> None:
            box.setCurrentIndex(max(box.findData(value), 0))

        self.bindText(key, box, ["currentIndexChanged(int)"], lambda: box.currentData, write)

    def bindText(
        self, key: str, widget: Any, signals: Iterable[str], read: Callable[[], Any], write: Callable[[str], None]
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
        for signal in signals:
            widget.connect(signal, store)
        show()

    def bindNode(self, key: str, selector: Any) -> None:
        def show() -> None:
            selector.setCurrentNode(self.nodeOf(key))

        def store() -> None:
            if not self._busy:
                self.setNode(key, selector.currentNode())

        def release(node: Any) -> None:
            # Left alone, the selector would move to a neighbour, which may be another patient's.
            if node is selector.currentNode():
                selector.setCurrentNode(None)

        show()
        self._showers.append(show)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", store)
        selector.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", release)

    def nodeOf(self, key: str) -> Any:
        return self.node.GetNodeReference(key)

    def setNode(self, key: str, node: Any) -> None:
        self.setNodes({key: node})

    def setNodes(self, nodes: dict[str, Any]) -> None:
        """In this order, with one refresh of the tabs at the end."""
        with slicer.util.NodeModify(self.node):
            for key, node in nodes.items():
                self.node.SetNodeReferenceID(key, node.GetID() if node else None)
                for notice in self.onNodeChosen:
                    notice(key)

    def cleanup(self) -> None:
        self.removeObservers()
        self._showing = True
