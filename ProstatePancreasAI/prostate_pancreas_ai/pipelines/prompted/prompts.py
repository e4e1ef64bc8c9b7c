"""From markups in patient space to prompts on the slices of one view."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...core.errors import InputError
from ...imaging.formats.markups import Curve, Markups, Point
from ...imaging.slices import VIEWS, scanned_view
from ...imaging.volume import Grid

_EXCLUDING_WORDS = ("exclude", "negative", "background")


@dataclass(frozen=True)
class Click:
    row: float
    column: float
    include: bool


@dataclass
class Prompts:
    """Indices are (slice, row, column), with the view's axis first. A box is its low and its high corner."""

    axis: int
    clicks: dict[int, list[Click]] = field(default_factory=lambda: defaultdict(list))
    flat_boxes: dict[int, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    deep_boxes: list[np.ndarray] = field(default_factory=list)


def includes(prompt: Point | Curve) -> bool:
    words = f"{prompt.list_name} {prompt.label}" if isinstance(prompt, Point) else prompt.label
    return prompt.selected and not any(word in words.lower() for word in _EXCLUDING_WORDS)


def _box_indices(markups: Markups, grid: Grid) -> list[np.ndarray]:
    boxes = []
    edge = np.array(grid.shape) - 0.5
    for roi in markups.boxes:
        corners = grid.indices(roi.corners())
        centre = corners.mean(0)
        half = np.ptp(corners, axis=0) / 2
        # A flat box drawn in a view that is tilted against the slices still means one slice.
        thin = roi.size.argmin()
        normal = np.abs(grid.indices(roi.centre + roi.axes[:, thin]) - centre) * grid.spacing
        if roi.size[thin] <= 1.05 * grid.spacing[normal.argmax()]:
            half[normal.argmax()] = 0
        if (centre + half < -0.5).any() or (centre - half > edge).any():
            raise InputError("The box lies outside the scan. Place it on this volume.")
        boxes.append(np.clip([centre - half, centre + half], -0.5, edge))
    return boxes


def _drawn_axis(boxes: list[np.ndarray], positions: np.ndarray, grid: Grid) -> int:
    """The view that the prompts were drawn in, where they show it; otherwise the one that was scanned."""
    scanned = VIEWS.index(scanned_view(grid))
    flat = {int(axis) for box in boxes for axis in np.flatnonzero(box[0] == box[1])}
    if not boxes and len(positions) > 2:
        flat = set(np.flatnonzero(np.ptp(positions, axis=0) < 0.01).tolist())
    return flat.pop() if len(flat) == 1 else scanned


def slice_prompts(markups: Markups, grid: Grid, view: str | None = None, one_slice: bool = False) -> Prompts:
    """`grid` is in axial order. With `one_slice`, a box counts only on the slice through its centre."""
    if view not in (None, *VIEWS):
        raise InputError(f"There is no view {view!r}. Choose one of {', '.join(VIEWS)}.")
    boxes = _box_indices(markups, grid)
    positions = grid.indices(np.array([point.position for point in markups.points]).reshape(-1, 3))
    prompts = Prompts(VIEWS.index(view) if view else _drawn_axis(boxes, positions, grid))
    order = [prompts.axis, *(axis for axis in range(3) if axis != prompts.axis)]
    last = grid.shape[prompts.axis] - 1
    for box in (box[:, order] for box in boxes):
        if (box[0, 1:] == box[1, 1:]).any():
            raise InputError("The boxes are flat in different views. Keep to one view, or use one 3D box.")
        if one_slice or np.floor(box[1, 0]) <= np.ceil(box[0, 0]):
            prompts.flat_boxes[int(np.clip(round(box[:, 0].mean()), 0, last))].append(box[:, 1:])
        else:
            prompts.deep_boxes.append(box)
    for point, position in zip(markups.points, positions, strict=True):
        if (position <= -0.5).any() or (position >= np.array(grid.shape) - 0.5).any():
            raise InputError(f"The point {point.label} lies outside the scan. Place it on this volume.")
        index, row, column = position[order]
        prompts.clicks[round(index)].append(Click(float(row), float(column), includes(point)))
    return prompts
