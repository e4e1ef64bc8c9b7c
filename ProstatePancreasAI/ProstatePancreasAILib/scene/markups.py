"""Markups nodes as the engine's boxes and points."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, Roi, write_markups
from prostate_pancreas_ai.imaging.volume import swap_lps_ras

from .frames import Frame, addNode

_TO_LPS = swap_lps_ras(np.eye(4))[:3, :3]


def _isHalfDrawn(box: Any) -> bool:
    """Its second corner still follows the mouse."""
    states = map(box.GetNthControlPointPositionStatus, range(box.GetNumberOfControlPoints()))
    return box.PositionPreview in states


def toEngine(frame: Frame, world: Any) -> np.ndarray:
    """A position in world RAS, as the engine's LPS."""
    return _TO_LPS @ frame.transformFrom(None).TransformPoint(*world)


def markupsFromNodes(frame: Frame, nodes: Iterable[Any], excluded: Any = None) -> Markups:
    """The points of the list `excluded` count as unselected, whatever their own state."""
    placed = partial(toEngine, frame)
    boxes, points = [], []
    for node in filter(None, (*nodes, excluded)):
        if node.IsA("vtkMRMLMarkupsROINode"):
            if _isHalfDrawn(node):
                continue
            matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
            halves = [matrix[:3, axis] * size / 2 for axis, size in enumerate(node.GetSize())]
            edges = np.column_stack([placed(matrix[:3, 3] + half) - placed(matrix[:3, 3] - half) for half in halves])
            size = np.linalg.norm(edges, axis=0)
            if np.count_nonzero(size > 1e-3) >= 2:
                axes = np.where(size > 1e-3, edges / np.maximum(size, 1e-3), _TO_LPS @ matrix[:3, :3])
                boxes.append(Roi(placed(matrix[:3, 3]), axes, size))
            continue
        for index in range(node.GetNumberOfControlPoints()):
            if node.GetNthControlPointPositionStatus(index) == node.PositionDefined:
                selected = node is not excluded and node.GetNthControlPointSelected(index)
                position = placed(node.GetNthControlPointPositionWorld(index))
                points.append(Point(node.GetNthControlPointLabel(index), position, selected))
    return Markups(tuple(boxes), tuple(points))


def exportMarkups(path: Path, frame: Frame, nodes: Iterable[Any]) -> Path:
    write_markups(markupsFromNodes(frame, nodes), path)
    return path


def addMarkupsNode(className: str, name: str, color: tuple[float, float, float] = (1.0, 0.85, 0.2)) -> Any:
    node = addNode(className, name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSelectedColor(*color)
    node.GetDisplayNode().SetFillVisibility(False)
    # At their usual size, a small box's handles hide what is in it.
    node.GetDisplayNode().SetInteractionHandleScale(1.5)
    return node


def startPlacing(node: Any, keepPlacing: bool = False) -> None:
    """The user's next clicks in a view go to this node."""
    application = slicer.app.applicationLogic()
    application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(node.GetClassName())
    application.GetSelectionNode().SetActivePlaceNodeID(node.GetID())
    interaction = application.GetInteractionNode()
    interaction.SetPlaceModePersistence(keepPlacing)
    interaction.SetCurrentInteractionMode(interaction.Place)


def isPlacing(node: Any) -> bool:
    application = slicer.app.applicationLogic()
    interaction = application.GetInteractionNode()
    isActive = application.GetSelectionNode().GetActivePlaceNodeID() == node.GetID()
    return isActive and interaction.GetCurrentInteractionMode() == interaction.Place


def stopPlacing(node: Any) -> None:
    """Place mode outlasts its node, and the next click would then go to another one."""
    if isPlacing(node):
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
