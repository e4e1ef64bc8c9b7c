"""Slicer's .mrk.json: boxes, points and curves, in LPS millimetres."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ...core.files import PathLike, read_json, write_json
from ..volume import Grid, Volume, swap_lps_ras

MAX_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Roi:
    centre: np.ndarray
    axes: np.ndarray
    """Unit vectors, as columns."""
    size: np.ndarray

    def corners(self) -> np.ndarray:
        return self.centre + (np.array(list(product((-0.5, 0.5), repeat=3))) * self.size) @ self.axes.T

    def mask(self, grid: Grid) -> Volume:
        """The voxels that the box touches, over the smallest region that holds them."""
        box = grid.box_within(self.corners())
        if any(part.stop <= part.start for part in box):
            raise InputError("The box lies outside the scan. Place it on this volume.")
        region = grid.region(box)
        steps = self.axes.T @ region.affine[:3, 2::-1]
        first = self.axes.T @ (region.affine[:3, 3] - self.centre)
        indices = np.ogrid[region.box]
        inside = np.ones(region.shape, bool)
        for step, start, size in zip(steps, first, self.size, strict=True):
            along = start + sum(
                np.float32(part) * index.astype(np.float32) for part, index in zip(step, indices, strict=True)
            )
            inside &= np.abs(along) <= max(size, np.abs(step).sum()) / 2 + 1e-4
        return Volume(inside, region.affine)


@dataclass(frozen=True, eq=False)
class Point:
    label: str
    position: np.ndarray
    selected: bool = True
    list_name: str = ""


@dataclass(frozen=True, eq=False)
class Curve:
    positions: np.ndarray
    """Its control points, as rows."""
    closed: bool
    selected: bool = True
    label: str = ""


@dataclass(frozen=True)
class Markups:
    boxes: tuple[Roi, ...] = ()
    points: tuple[Point, ...] = ()
    curves: tuple[Curve, ...] = ()


def _numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("a coordinate is not a finite number")
    return array


def _parse(markup: dict[str, Any]) -> Markups:
    system = str(markup.get("coordinateSystem", "LPS")).upper()
    units = markup.get("coordinateUnits", "mm")
    if system not in ("LPS", "RAS") or str(units if isinstance(units, str) else units[0]).lower() != "mm":
        raise ValueError("coordinates must be LPS or RAS, in mm")
    to_lps = (swap_lps_ras(np.eye(4)) if system == "RAS" else np.eye(4))[:3, :3]
    kind = str(markup["type"]).lower()
    if kind == "roi":
        axes = to_lps @ _numbers(markup.get("orientation", np.eye(3)), (3, 3))
        lengths = np.linalg.norm(axes, axis=0)
        size = np.abs(_numbers(markup["size"], (3,))) * lengths
        if np.count_nonzero(size) < 2 or not lengths.all():
            raise ValueError("a box has no size")
        return Markups(boxes=(Roi(to_lps @ _numbers(markup["center"], (3,)), axes / lengths, size),))
    if kind not in ("fiducial", "curve", "closedcurve"):
        raise ValueError(f"it holds a {markup['type']}, and only ROI boxes, point lists and curves are read")
    points = [
        Point(
            str(point.get("label") or index),
            to_lps @ _numbers(point["position"], (3,)),
            str(point.get("selected", True)).lower() not in ("false", "0"),
            str(markup.get("name", "")),
        )
        for index, point in enumerate(markup.get("controlPoints", []), 1)
        if str(point.get("positionStatus", "defined")).lower() == "defined"
    ]
    if kind == "fiducial" or not points:
        return Markups(points=tuple(points))
    positions = np.array([point.position for point in points])
    label = f"{points[0].list_name} {points[0].label}".strip()
    return Markups(curves=(Curve(positions, kind == "closedcurve", any(point.selected for point in points), label),))


def read_markups(*sources: PathLike | Markups, curves: bool = False) -> Markups:
    """Curves are refused unless they are asked for, so that none is passed over in silence."""
    parts: list[Markups] = []
    for source in sources:
        try:
            parts += [source] if isinstance(source, Markups) else map(_parse, read_json(Path(source))["markups"])
            if not curves and any(part.curves for part in parts):
                raise ValueError("it holds a curve, and only ROI boxes and point lists are read here")
        except KeyError as error:
            raise InputError(f"{private(source)} lacks the entry {error}. Save it from Slicer as .mrk.json.") from error
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{private(source)} cannot be used as markups: {error}. Save it from Slicer as .mrk.json."
            ) from error
    markups = Markups(
        tuple(box for part in parts for box in part.boxes),
        tuple(point for part in parts for point in part.points),
        tuple(curve for part in parts for curve in part.curves),
    )
    if len(markups.boxes) + len(markups.points) + len(markups.curves) > MAX_POINTS:
        raise InputError(f"The markups hold more than {MAX_POINTS} points, boxes and curves, which is the limit.")
    return markups


def write_markups(markups: Markups, path: Path) -> None:
    entries: list[dict[str, Any]] = [
        {
            "type": "ROI",
            "center": box.centre.tolist(),
            "orientation": box.axes.ravel().tolist(),
            "size": box.size.tolist(),
        }
        for box in markups.boxes
    ]
    if markups.points:
        points = [{"label": p.label, "position": p.position.tolist(), "selected": p.selected} for p in markups.points]
        entries.append({"type": "Fiducial", "controlPoints": points})
    for curve in markups.curves:
        points = [{"label": curve.label, "position": at, "selected": curve.selected} for at in curve.positions.tolist()]
        entries.append({"type": "ClosedCurve" if curve.closed else "Curve", "controlPoints": points})
    write_json(path, {"markups": [entry | {"coordinateSystem": "LPS"} for entry in entries]})
