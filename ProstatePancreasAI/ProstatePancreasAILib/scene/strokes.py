"""Dragging in a slice view, which Markups does not tell from a click."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk

_STEP_PIXELS = 3
_SHORTEST_PIXELS = 12
# Ahead of the Segment Editor's effects and of Markups.
_PRIORITY = 2.0


def viewUnderMouse() -> Any:
    """A slice node, or None."""
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    return crosshair.GetCursorPositionXYZ([0.0] * 3) if crosshair else None


def backgroundOf(view: Any) -> Any:
    composite = view and slicer.mrmlScene.GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")
    return slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "") if composite else None


class StrokeCatcher:
    def __init__(self, isWanted: Callable[[], bool], drawn: Callable[[np.ndarray, Any, bool], None]) -> None:
        """`drawn` gets the stroke so far in world RAS, its slice node, and whether it has ended."""
        self._isWanted = isWanted
        self._drawn = drawn
        self._observers: dict[Any, tuple[Any, list[int]]] = {}
        self._pixels: list[tuple[int, int]] = []

    def start(self) -> None:
        self.stop()
        manager, events = slicer.app.layoutManager(), vtk.vtkCommand
        handlers = {
            events.LeftButtonPressEvent: self._pressed,
            events.MouseMoveEvent: self._moved,
            events.LeftButtonReleaseEvent: self._released,
        }
        for widget in map(manager.sliceWidget, manager.sliceViewNames()) if manager else ():
            interactor = widget.sliceView().interactor()
            tags = [interactor.AddObserver(event, handler, _PRIORITY) for event, handler in handlers.items()]
            self._observers[interactor] = widget.mrmlSliceNode(), tags

    def stop(self) -> None:
        for interactor, (_, tags) in self._observers.items():
            for tag in tags:
                interactor.RemoveObserver(tag)
        self._observers, self._pixels = {}, []

    def _isStroke(self) -> bool:
        return len(self._pixels) > 1 and np.ptp(self._pixels, axis=0).max() >= _SHORTEST_PIXELS

    def _tell(self, interactor: Any, hasEnded: bool) -> None:
        view = self._observers[interactor][0]
        world = [view.GetXYToRAS().MultiplyPoint([x, y, 0, 1])[:3] for x, y in self._pixels]
        self._drawn(np.array(world), view, hasEnded)

    def _pressed(self, interactor: Any, _: str) -> None:
        isPlain = not (interactor.GetShiftKey() or interactor.GetControlKey())
        self._pixels = [interactor.GetEventPosition()] if isPlain and self._isWanted() else []

    def _moved(self, interactor: Any, _: str) -> None:
        position = interactor.GetEventPosition()
        if self._pixels and np.hypot(*np.subtract(position, self._pixels[-1])) >= _STEP_PIXELS:
            self._pixels.append(position)
            if self._isStroke():
                self._tell(interactor, False)

    def _released(self, interactor: Any, _: str) -> None:
        if self._isStroke():
            # Or Markups would place a point at its end.
            interactor.GetCommand(self._observers[interactor][1][-1]).SetAbortFlag(1)
            self._tell(interactor, True)
        self._pixels = []
