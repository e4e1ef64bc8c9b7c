"""Slices of a scan by name, such as axial:12, and the slices and points that a person has fixed."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from .segments import FIXED_TAG, Mask, Segment
from .volume import AxialView, Grid

VIEWS = ("axial", "coronal", "sagittal")
_NAME = re.compile(r"(?:([a-z]+)\s*:\s*)?(\d{1,9})")
_MANGLED = (ValueError, TypeError, KeyError, OverflowError)
_CLEARLY = 3
_LEAST_STROKE_VOXELS = 20


class FixedPoints(NamedTuple):
    """Where a person clicked or scribbled."""

    positions: np.ndarray
    are_inside: bool


def scanned_view(grid: Grid) -> str:
    spacing = AxialView(grid).grid.spacing
    return VIEWS[spacing.argmax() if spacing.max() > 1.5 * spacing[0] else 0]


def axis_of(view: str, grid: Grid) -> int:
    """The array axis that this view's slices are counted along."""
    return AxialView(grid).order[VIEWS.index(view)]


@dataclass(frozen=True, order=True)
class Slice:
    view: str
    index: int
    """From 0, in the order that the grid stores them."""

    def __str__(self) -> str:
        return f"{self.view}:{self.index}"

    @classmethod
    def named(cls, name: "str | int | Slice", grid: Grid) -> "Slice":
        """A number alone counts along the file's third axis."""
        found = _NAME.fullmatch(str(name).strip().lower())
        if not found or found[1] not in (None, *VIEWS):
            raise InputError(f"{name!r} names no slice. Give its number, or a view and a number, such as coronal:40.")
        named = cls(found[1] or VIEWS[AxialView(grid).order.index(0)], int(found[2]))
        if not named.lies_in(grid):
            count = grid.shape[named.axis(grid)]
            raise InputError(f"The scan has {named.view} slices 0 to {count - 1}, and no slice {named.index}.")
        return named

    @classmethod
    def through(cls, position: np.ndarray, view: str, grid: Grid) -> "Slice":
        return cls(view, round(grid.indices(position)[axis_of(view, grid)]))

    def spelt(self, grid: Grid) -> int | str:
        """As `named` reads it: the number alone, where that is enough."""
        return self.index if self.axis(grid) == 0 else str(self)

    def axis(self, grid: Grid) -> int:
        return axis_of(self.view, grid)

    def lies_in(self, grid: Grid) -> bool:
        return 0 <= self.index < grid.shape[self.axis(grid)]

    def centre(self, grid: Grid) -> np.ndarray:
        indices = np.array(grid.shape) // 2
        indices[self.axis(grid)] = self.index
        return grid.positions(indices)

    def moved(self, source: Grid, target: Grid) -> "Slice":
        return Slice.through(self.centre(source), self.view, target)


def counts_by_slice(voxels: np.ndarray, axis: int) -> np.ndarray:
    return voxels.sum(tuple(other for other in range(3) if other != axis))


def changed_slices(before: Mask, after: Mask, grid: Grid) -> set[Slice]:
    """The slices that were painted on. A stroke in another view crosses many scanned slices, and fixes none of them."""
    changed = Mask.union([before.without(after), after.without(before)])
    if not changed.count:
        return set()
    left = changed.voxels.copy()
    scanned = scanned_view(grid)
    axes = {view: axis_of(view, grid) for view in VIEWS}
    found = set()
    for view in (view for view in VIEWS if view != scanned):
        counts = np.pad(counts_by_slice(left, axes[view]), 1)
        stands_alone = counts[1:-1] > np.maximum(_CLEARLY * (counts[:-2] + counts[2:]), _LEAST_STROKE_VOXELS)
        for at in np.flatnonzero(stands_alone).tolist():
            stroke = np.moveaxis(left, axes[view], 0)[at : at + 1]
            if np.count_nonzero(counts_by_slice(np.moveaxis(stroke, 0, axes[view]), axes[scanned])) > 1:
                found.add(Slice(view, changed.box[axes[view]].start + at))
                stroke[:] = False
    touched = {view: np.flatnonzero(counts_by_slice(left, axis)).tolist() for view, axis in axes.items()}
    view = min(
        VIEWS, key=lambda view: len(touched[view]) * (1 if view == scanned else _CLEARLY) - (view == scanned) / 2
    )
    return found | {Slice(view, changed.box[axes[view]].start + at) for at in touched[view]}


def fixed_slices(segment: Segment, grid: Grid) -> set[Slice]:
    """Those that its tag lists. A tag that another program has mangled lists none."""
    try:
        listed = [entry for entry in json.loads(segment.tags.get(FIXED_TAG, "[]")) if "view" in entry]
        slices = {Slice.through(np.array(entry["position"], float), entry["view"], grid) for entry in listed}
    except _MANGLED:
        return set()
    return {one for one in slices if one.lies_in(grid)}


def fixed_points(segment: Segment) -> list[FixedPoints]:
    try:
        listed = [entry for entry in json.loads(segment.tags.get(FIXED_TAG, "[]")) if "points" in entry]
        return [FixedPoints(np.array(one["points"], float).reshape(-1, 3), bool(one["inside"])) for one in listed]
    except _MANGLED:
        return []


def fixed_tag(slices: Iterable[Slice], points: Iterable[FixedPoints], grid: Grid) -> dict[str, str]:
    """By position, which stays true when the mask is cropped or stored in another order."""
    planes = [{"view": one.view, "position": one.centre(grid).round(3).tolist()} for one in sorted(slices)]
    marks = [{"points": one.positions.round(2).tolist(), "inside": one.are_inside} for one in points]
    return {FIXED_TAG: json.dumps([*planes, *marks])}
