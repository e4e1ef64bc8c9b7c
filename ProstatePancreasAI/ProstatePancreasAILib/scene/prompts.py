"""Assist's prompts in the views: a box, clicks, scribbles and lassos, in the order in which they were given."""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import slicer
import vtk
from slicer.util import VTKObservationMixin

from prostate_pancreas_ai.imaging.formats.markups import Curve, Markups, Point

from .frames import Frame
from .markups import addMarkupsNode, isPlacing, markupsFromNodes, startPlacing, stopPlacing, toEngine
from .strokes import StrokeCatcher, backgroundOf, viewUnderMouse

_KINDS = {
    "box": ("vtkMRMLMarkupsROINode", (1.0, 0.85, 0.2)),
    "include": ("vtkMRMLMarkupsFiducialNode", (0.0, 0.8, 0.4)),
    "exclude": ("vtkMRMLMarkupsFiducialNode", (0.9, 0.2, 0.2)),
}
# A stroke is a lasso if the gap between its ends is less than this share of its size.
_LOOP_GAP = 0.35


class Prompt(NamedTuple):
    kind: str
    node: Any
    pointId: str
    """Of a click. A box and a stroke are the whole node."""
    image: Any
    """The volume that it was drawn on."""


def _isLoop(positions: np.ndarray) -> bool:
    return bool(np.linalg.norm(positions[-1] - positions[0]) < _LOOP_GAP * np.linalg.norm(np.ptp(positions, axis=0)))


def _definedPoints(node: Any) -> list[str]:
    indices = range(node.GetNumberOfControlPoints())
    return [
        node.GetNthControlPointID(at)
        for at in indices
        if node.GetNthControlPointPositionStatus(at) == node.PositionDefined
    ]


class Prompts(VTKObservationMixin):
    def __init__(self, changed: Callable[[], None]) -> None:
        VTKObservationMixin.__init__(self)
        self.nodes: dict[str, Any] = {}
        """The box and the two lists of clicks, by their kind."""
        self._given: list[Prompt] = []
        self._changed = changed
        self._stroke: Any = None
        self._strokes = StrokeCatcher(lambda: self._placing() is not None, self._stroked)

    def _placing(self) -> str | None:
        return next((kind for kind, node in self.nodes.items() if kind != "box" and isPlacing(node)), None)

    def _newNode(self, className: str, kind: str) -> Any:
        node = addMarkupsNode(className, f"Assist {kind}", _KINDS[kind][1])
        node.SetSaveWithScene(False)
        node.GetDisplayNode().SetTextScale(0)
        return node

    def place(self, kind: str) -> None:
        """The user's next clicks and strokes are of this kind. There is one box at a time."""
        if kind == "box" and kind in self.nodes:
            self._remove(self.nodes.pop(kind))
        if kind not in self.nodes or not slicer.mrmlScene.IsNodePresent(self.nodes[kind]):
            node = self.nodes[kind] = self._newNode(_KINDS[kind][0], kind)
            events = (node.PointPositionDefinedEvent, node.PointModifiedEvent, node.PointRemovedEvent)
            for event in (*events, vtk.vtkCommand.ModifiedEvent):
                self.addObserver(node, event, self._nodeChanged)
        startPlacing(self.nodes[kind], keepPlacing=kind != "box")
        self._strokes.start()

    def stopPlacing(self) -> None:
        self._strokes.stop()
        for node in self.nodes.values():
            stopPlacing(node)

    def _nodeChanged(self, node: Any, _: str) -> None:
        """A mouse that moves over a view changes the node too, with a point that is not yet placed."""
        kind = next((kind for kind, one in self.nodes.items() if one is node), None)
        known = {prompt.pointId for prompt in self._given if prompt.node is node}
        isDrawn = kind == "box" and np.count_nonzero(node.GetSize()) >= 2
        for pointId in ([""] if isDrawn else []) if kind == "box" else _definedPoints(node):
            if kind and pointId not in known:
                self._given.append(Prompt(kind, node, pointId, backgroundOf(viewUnderMouse())))
        self._changed()

    def _stroked(self, positions: np.ndarray, view: Any, hasEnded: bool) -> None:
        kind = self._placing() or "include"
        if self._stroke is None:
            self._stroke = self._newNode("vtkMRMLMarkupsCurveNode", kind)
            # Markups makes each new node the one that is being placed.
            startPlacing(self.nodes[kind], keepPlacing=True)
            self._stroke.SetCurveTypeToLinear()
            self._stroke.SetNumberOfPointsPerInterpolatingSegment(1)
            self._stroke.SetLocked(True)
            self._stroke.GetDisplayNode().SetGlyphScale(0.6)
            self._stroke.GetDisplayNode().SetLineThickness(1.0)
        closing = positions[:1] if hasEnded and _isLoop(positions) else positions[:0]
        slicer.util.updateMarkupsControlPointsFromArray(self._stroke, np.vstack([positions, closing]), True)
        if hasEnded:
            self._given.append(Prompt(kind, self._stroke, "", backgroundOf(view)))
            self._stroke = None
            self._changed()

    @property
    def given(self) -> list[Prompt]:
        """Without those that the user has deleted."""
        self._given = [
            prompt
            for prompt in self._given
            if slicer.mrmlScene.IsNodePresent(prompt.node)
            and (not prompt.pointId or prompt.node.GetControlPointIndexByID(prompt.pointId) >= 0)
        ]
        return self._given

    def _markups(self, prompts: list[Prompt], frame: Frame) -> Markups:
        boxes = markupsFromNodes(frame, [prompt.node for prompt in prompts if prompt.kind == "box"]).boxes
        points, curves = [], []
        for kind, node, pointId, _ in (prompt for prompt in prompts if prompt.kind != "box"):
            if pointId:
                world = node.GetNthControlPointPositionWorld(node.GetControlPointIndexByID(pointId))
                points.append(Point("", toEngine(frame, world), kind == "include"))
            else:
                positions = np.array(
                    [toEngine(frame, one) for one in slicer.util.arrayFromMarkupsControlPoints(node, True)]
                )
                isClosed = bool(np.allclose(positions[0], positions[-1]))
                curves.append(Curve(positions[: len(positions) - isClosed], isClosed, kind == "include"))
        return Markups(boxes, tuple(points), tuple(curves))

    def byImage(self, frame: Frame, usable: Callable[[Any], Any]) -> list[tuple[Any, Markups]]:
        """Runs of prompts on one image. `usable` gives the volume to compute on, for the one that was drawn on."""
        runs = groupby(self.given, lambda prompt: usable(prompt.image))
        found = [(image, self._markups(list(prompts), frame)) for image, prompts in runs]
        return [(image, markups) for image, markups in found if markups.boxes or markups.points or markups.curves]

    def takeBackLast(self) -> None:
        kind, node, pointId, _ = self.given.pop()
        if pointId:
            node.RemoveNthControlPoint(node.GetControlPointIndexByID(pointId))
        else:
            self._remove(self.nodes.pop(kind) if kind == "box" else node)
        self._changed()

    def _remove(self, node: Any) -> None:
        if slicer.mrmlScene.IsNodePresent(node):
            stopPlacing(node)
            slicer.mrmlScene.RemoveNode(node)

    def clear(self) -> None:
        self.removeObservers()
        self._strokes.stop()
        for node in filter(None, {*self.nodes.values(), *(prompt.node for prompt in self._given), self._stroke}):
            self._remove(node)
        self.nodes, self._given, self._stroke = {}, [], None
