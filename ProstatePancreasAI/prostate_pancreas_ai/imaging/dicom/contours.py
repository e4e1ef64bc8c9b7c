"""An RTSTRUCT's contours as masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ..alignment import on_lattice, on_own_region
from ..authorship import declared_by_dicom
from ..segments import Mask, Segment, Segmentation, box_shape, enclosing_box, relative_box
from ..volume import Grid, check_size
from .slabs import SAME_PLANE_MM, Planes, drawn_step, is_close, slice_step, stacked_masks

_OWN_PIXEL_MM = 0.5
FindScan = Callable[[np.ndarray], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class _Structure:
    segment: Segment
    outlines: list[np.ndarray]
    is_xor: bool

    def lies_across(self, normal: np.ndarray) -> bool:
        return all(np.ptp(outline @ normal) < 10 * SAME_PLANE_MM for outline in self.outlines)

    @property
    def normal(self) -> np.ndarray:
        widest = max(self.outlines, key=lambda outline: np.linalg.svd(outline - outline.mean(0), compute_uv=False)[1])
        normal = np.linalg.svd(widest - widest.mean(0), full_matrices=False)[2][2]
        return normal * np.sign(normal[np.abs(normal).argmax()])


def _fill(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie inside a polygon of (row, column) corners, by the even-odd rule."""
    # The nudge settles centres that lie exactly on an edge, whatever the rounding of the stored points.
    starts = outline + np.array([0.003, 0.002])
    ends = np.roll(starts, -1, 0)
    edge, row = np.nonzero((starts[:, :1] <= np.arange(shape[0])) != (ends[:, :1] <= np.arange(shape[0])))
    along = (row - starts[edge, 0]) / (ends[edge, 0] - starts[edge, 0])
    column = np.ceil(starts[edge, 1] + along * (ends[edge, 1] - starts[edge, 1])).astype(int).clip(0, shape[1])
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.add.at(crossings, (row, column), 1)
    return np.cumsum(crossings[:, :-1], 1, np.uint8) % 2 == 1


def _inside(outline: np.ndarray) -> Mask:
    low, high = np.floor(outline.min(0)).astype(int), np.ceil(outline.max(0)).astype(int) + 1
    return Mask.of(
        _fill(outline - low, tuple(high - low))[None], (slice(0, 1), *map(slice, low.tolist(), high.tolist()))
    )


def _combined(areas: list[Mask], is_xor: bool) -> Mask:
    """A contour inside another is a hole in it, and one inside a hole an island. Contours that cross are united."""
    areas = sorted((area for area in areas if area.voxels.size), key=lambda area: -area.count)
    box = enclosing_box(area.box for area in areas)
    voxels, are_solid = np.zeros(box_shape(box), bool), list[bool]()
    for index, area in enumerate(areas):
        part = voxels[relative_box(area.box, box)]
        around = (at for at in reversed(range(index)) if areas[at].over(area.box)[area.voxels].all())
        parent = next(around, None)
        # A contour that was written twice is no hole in itself.
        are_solid.append(parent is None or are_solid[parent] == (areas[parent].count == area.count))
        part[area.voxels] = ~part[area.voxels] if is_xor else are_solid[-1]
    return Mask.of(voxels, box)


def _planes(structure: _Structure, lattice: Grid) -> Planes:
    outlines = sorted(map(lattice.indices, structure.outlines), key=lambda outline: outline[:, 0].mean())
    heights = np.array([outline[:, 0].mean() for outline in outlines])
    groups = np.split(np.arange(len(outlines)), np.flatnonzero(np.diff(heights) > 2 * SAME_PLANE_MM) + 1)
    masks = [_combined([_inside(outlines[at][:, 1:]) for at in group], structure.is_xor) for group in groups]
    return Planes(np.array([heights[group].mean() for group in groups]), masks)


def _lattice(structures: list[_Structure], normal: np.ndarray, like: Grid | None) -> Grid:
    """The pixels of `like` where it has the contours' orientation. The third axis rises 1 mm, from a height of 0."""
    affine = np.eye(4)
    rises = np.abs(normal @ like.affine[:3, :3]) if like else np.ones(3)
    if like and np.sort(rises / like.spacing[::-1])[1] < 2e-3:
        affine = like.affine[:, np.append(np.argsort(np.arange(3) == rises.argmax(), kind="stable"), 3)]
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        normal /= np.linalg.norm(normal)
    else:
        across = np.eye(3)[np.abs(normal).argmin()]
        down = np.cross(normal, across) / np.linalg.norm(np.cross(normal, across))
        affine[:3, :3] = np.column_stack([np.cross(down, normal) * _OWN_PIXEL_MM, down * _OWN_PIXEL_MM, normal])
    affine[:3, 2] /= affine[:3, 2] @ normal
    affine[:3, 3] -= affine[:3, 2] * (affine[:3, 3] @ normal)
    unbounded = Grid((1, 1, 1), affine)
    box = unbounded.box_around(np.concatenate([outline for structure in structures for outline in structure.outlines]))
    check_size(box_shape(box)[1:], "it")
    return unbounded.region((slice(0, 1), *box[1:]))


def _step(planes: list[Planes], like: Grid | None, normal: np.ndarray) -> float:
    """The spacing of the slices, where the scan that was drawn on is not at hand."""
    given = slice_step(like, normal, max(planes, key=lambda levels: len(levels.heights)).heights)
    drawn = drawn_step(planes)
    # A grid that was resampled finer than the scan fits the contours too.
    if given and (drawn is None or any(is_close(levels.gaps, given).any() for levels in planes)):
        return given
    if drawn:
        return drawn
    if not (gaps := np.concatenate([levels.gaps[levels.may_join] for levels in planes])).size:
        raise InputError("has no contours on neighbouring slices, so their thickness is unknown. Use it with its scan.")
    return float(gaps.min())


def _parallel(structures: list[_Structure], like: Grid | None, find_scan: FindScan) -> Segmentation:
    lattice = _lattice(structures, structures[0].normal, like)
    normal = np.linalg.inv(lattice.affine)[2, :3]
    planes = [_planes(structure, lattice) for structure in structures]
    given = slice_step(like, normal, np.concatenate([levels.heights for levels in planes]))
    is_plain = given and all(levels.gaps.size and is_close(levels.gaps, given).all() for levels in planes)
    scan_heights = None if is_plain else find_scan(normal)
    step = _step(planes, like, normal) if scan_heights is None else float(np.diff(scan_heights).min())
    grid, masks, notes = stacked_masks(planes, lattice, step, scan_heights)
    segments = (replace(one.segment, mask=mask) for one, mask in zip(structures, masks, strict=True))
    return Segmentation(grid, tuple(segments), notes)


def _structures(dataset: Any) -> list[_Structure]:
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.StructureSetROISequence}
    structures = []
    for item in dataset.ROIContourSequence:
        closed = [
            contour
            for contour in item.get("ContourSequence", ())
            if contour.ContourGeometricType.startswith("CLOSED") and len(contour.ContourData) >= 9
        ]
        red, green, blue = (float(value) / 255 for value in item.get("ROIDisplayColor") or (128, 174, 128))
        number = int(item.ReferencedROINumber)
        segment = Segment(names[number], Mask.union([]), number, color=(red, green, blue))
        outlines = [np.array(contour.ContourData, float).reshape(-1, 3) for contour in closed]
        structures.append(
            _Structure(segment, outlines, any("XOR" in contour.ContourGeometricType for contour in closed))
        )
    return structures


def read_rtstruct(dataset: Any, like: Grid | None, find_scan: FindScan) -> Segmentation:
    """`find_scan` gives the heights, along a normal, of the slices that the contours were drawn on."""
    structures = _structures(dataset)
    left = sorted(
        (structure for structure in structures if structure.outlines), key=lambda structure: -len(structure.outlines)
    )
    if not left:
        raise InputError("holds no closed contours.")
    parts: list[Segmentation] = []
    while left:
        normal = left[0].normal
        if not left[0].lies_across(normal):
            name = private(left[0].segment.label, "a structure")
            raise InputError(f"has contours of {name} that do not lie in parallel planes. Convert it with SlicerRT.")
        parts.append(_parallel([structure for structure in left if structure.lies_across(normal)], like, find_scan))
        left = [structure for structure in left if not structure.lies_across(normal)]
    filled = {segment.value: segment for part in parts for segment in on_lattice(part, parts[0].grid).segments}
    described = {int(item.ROINumber): item for item in dataset.StructureSetROISequence}
    segments = []
    for structure in structures:
        segment = filled.get(structure.segment.value, structure.segment)
        item = described[segment.value or 0]
        algorithm = item.get("ROIGenerationAlgorithm")
        segments.append(declared_by_dicom(segment, parts[0].grid, algorithm, item.get("ROIGenerationDescription")))
    return on_own_region(replace(parts[0], segments=tuple(segments)))
