"""The scan's slices in the views: which one the user is looking at, and going to another."""

from typing import Any

import numpy as np
import slicer

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.slices import VIEWS, Slice, axis_of, scanned_view

from .frames import Frame
from .markups import toEngine
from .measurements import toWorld
from .strokes import viewUnderMouse
from .volumes import gridOf


def _centreOf(view: Any, scan: Any) -> np.ndarray:
    return toEngine(Frame.of(scan), slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3])


def _planeOf(view: Any, scan: Any) -> str:
    """The scan's slices that a slice node shows most nearly."""
    grid, matrix = gridOf(scan), slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    ahead = toEngine(Frame.of(scan), matrix[:3, 3] + matrix[:3, 2])
    along = np.abs(grid.indices(ahead) - grid.indices(_centreOf(view, scan))) * grid.spacing
    return max(VIEWS, key=lambda name: along[axis_of(name, grid)])


def _viewsOf(plane: str, scan: Any) -> list[Any]:
    """Those on the screen come first."""
    views = [view for view in slicer.util.getNodesByClass("vtkMRMLSliceNode") if _planeOf(view, scan) == plane]
    return sorted(views, key=lambda view: not view.IsMappedInLayout())


def sliceInView(scan: Any, plane: str = "") -> Slice:
    """In the view under the mouse, or else in the one that shows the slices as they were scanned."""
    grid, pointedAt = gridOf(scan), viewUnderMouse()
    plane = plane or (_planeOf(pointedAt, scan) if pointedAt else scanned_view(grid))
    views = sorted(_viewsOf(plane, scan), key=lambda view: view is not pointedAt)
    shown = Slice.through(_centreOf(views[0], scan), plane, grid) if views else None
    if shown is None or not shown.lies_in(grid):
        raise InputError(f"No view shows one of the scan's {plane} slices.")
    return shown


def goToSlice(scan: Any, name: str | int) -> None:
    """The views of its plane go there, and keep their zoom and pan."""
    grid = gridOf(scan)
    wanted = Slice.named(name, grid)
    for view in _viewsOf(wanted.view, scan):
        indices = grid.indices(_centreOf(view, scan))
        indices[wanted.axis(grid)] = wanted.index
        view.JumpSliceByOffsetting(*toWorld(Frame.of(scan), grid.positions(indices).tolist()))
