"""A DICOM SEG's frames as masks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from pydicom.sr.coding import snomed_mapping

from ...anatomy.structures import STRUCTURES
from ...core.errors import InputError
from ..authorship import declared_by_dicom
from ..segments import Mask, Segment, Segmentation
from ..volume import Grid
from .pixels import check_bit_frames, stored_frames
from .slabs import SAME_PLANE_MM, Planes, are_multiples, is_close, slice_step, stacked_masks
from .tags import Tags

_BACKGROUND = "DCM^125040^"


def _code(item: Any, name: str) -> str:
    if not item or not item.get(name):
        return "^^"
    code = item.get(name)[0]
    scheme, value = code.CodingSchemeDesignator, str(code.get("CodeValue", ""))
    if scheme == "SRT" and value in snomed_mapping["SRT"]:
        scheme, value = "SCT", snomed_mapping["SRT"][value]
    return f"{scheme}^{value}^{code.CodeMeaning}"


def _described(item: Any, mask: Mask, grid: Grid) -> Segment:
    kind = (item.get("SegmentedPropertyTypeCodeSequence") or [None])[0]
    codes = (
        _code(item, "SegmentedPropertyCategoryCodeSequence"),
        _code(item, "SegmentedPropertyTypeCodeSequence"),
        _code(kind, "SegmentedPropertyTypeModifierCodeSequence"),
    )
    tag = "~".join(
        ("Segmentation category and type - DICOM master list", *codes, "Anatomic codes - DICOM master list~^^~^^")
    )
    segment = Segment(str(item.get("SegmentLabel", "")), mask, int(item.SegmentNumber), tag)
    segment = declared_by_dicom(segment, grid, item.get("SegmentAlgorithmType"), item.get("SegmentAlgorithmName"))
    known = STRUCTURES.get(segment.key or "")
    return replace(segment, color=known.color, terminology=known.terminology) if known else segment


def _frame_lattice(frames: list[Tags], shape: tuple[int, int]) -> tuple[Grid, np.ndarray]:
    """A grid whose third axis rises 1 mm, and the (height, row, column) in it at which each frame starts."""
    planes = np.array([frame.numbers("ImageOrientationPatient") + frame.numbers("PixelSpacing") for frame in frames])
    if planes.shape[1] != 8 or not all(frame.values("ImagePositionPatient") for frame in frames):
        raise InputError("does not say where its frames lie in the patient. Export it again, from the scan.")
    if not np.allclose(planes, planes[0], atol=2e-3):
        raise InputError("has frames of different orientations or pixel sizes. Export each segment on its own.")
    across, down = planes[0, :6].reshape(2, 3)
    positions = np.array([frame.numbers("ImagePositionPatient") for frame in frames])
    normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
    heights = positions @ normal
    first, last = positions[heights.argmin()], positions[heights.argmax()]

    def lattice(rise: np.ndarray) -> Grid:
        affine = np.eye(4)
        affine[:3, :2] = np.column_stack([across, down]) * planes[0, :5:-1]
        affine[:3, 2], affine[:3, 3] = rise, first - rise * heights.min()
        return Grid((1, *shape), affine)

    # Frames that drift with their height come from a tilted gantry. Others were each cropped on their own.
    grid = lattice((last - first) / np.ptp(heights) if np.ptp(heights) > SAME_PLANE_MM else normal)
    if np.abs(grid.indices(positions)[:, 1:]).max() > 0.2 or np.linalg.norm(grid.affine[:3, 2]) > 1.2:
        grid = lattice(normal)
    starts = grid.indices(positions)[:, 1:].round().astype(int)
    low, high = starts.min(0), starts.max(0) + shape
    return grid.region((slice(0, 1), *map(slice, low, high))), np.column_stack([heights, starts - low])


def _items_and_masks(dataset: Any, frames: list[Tags]) -> list[tuple[Any, dict[int, Mask]]]:
    """Each segment's description, and its mask in each frame that holds some of it."""
    items = list(dataset.SegmentSequence)
    kind = dataset.SegmentationType
    pixels: Iterable[np.ndarray] = stored_frames(dataset, "it")
    half = 0.0
    if kind == "FRACTIONAL":
        pixels = list(pixels)
        # Some writers call a binary mask fractional, and store 0 and 1 under a maximum of 255.
        half = (dataset.get("MaximumFractionalValue") or 0) / 2 if max(map(np.max, pixels)) > 1 else 0
    if kind == "LABELMAP":
        background = {dataset.get("PixelPaddingValue") or 0}
        background |= {
            item.SegmentNumber
            for item in items
            if _code(item, "SegmentedPropertyTypeCodeSequence").startswith(_BACKGROUND)
        }
        items = [item for item in items if item.SegmentNumber not in background]
    masks: dict[float, dict[int, Mask]] = {item.SegmentNumber: {} for item in items}
    for at, (frame, values) in enumerate(zip(frames, pixels, strict=True)):
        if kind == "LABELMAP":
            for number in masks.keys() & set(np.unique(values).tolist()):
                masks[number][at] = Mask.of(values[None] == number)
            continue
        owner = frame.number("ReferencedSegmentNumber", default=items[0].SegmentNumber)
        mask = Mask.of(values[None] > half)
        if owner in masks and mask.voxels.size:
            masks[owner][at] = mask
    return [(item, masks[item.SegmentNumber]) for item in items]


def _step(frames: list[Tags], heights: np.ndarray, others_step: float | None) -> tuple[float, bool]:
    """The spacing of the slices, and whether the file states it. The smallest gap may be several slices."""
    spacing = min(abs(frame.number("SpacingBetweenSlices")) for frame in frames)
    if spacing and are_multiples(heights, spacing):
        return spacing, True
    thickness = min(frame.number("SliceThickness") for frame in frames)
    gaps = np.diff(np.sort(heights))
    smallest = gaps[gaps > SAME_PLANE_MM].min(initial=np.inf)
    # A finer grid than the scan's fits the frames too.
    if others_step and (others_step > 0.9 * thickness or is_close(others_step, smallest)):
        return others_step, False
    if thickness and (are_multiples(heights, thickness) or smallest > 2 * thickness):
        return thickness, False
    if smallest == np.inf:
        raise InputError("has one slice, and states no thickness. Use it together with its scan.")
    return float(smallest), False


def read_seg(dataset: Any, like: Grid | None, find_scan: Callable[[np.ndarray], np.ndarray | None]) -> Segmentation:
    """`find_scan` gives the heights, along a normal, of the slices that the mask was drawn on."""
    check_bit_frames((int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns), "it")
    frames = [Tags(dataset, frame) for frame in dataset.PerFrameFunctionalGroupsSequence]
    lattice, starts = _frame_lattice(frames, (dataset.Rows, dataset.Columns))
    normal = np.linalg.inv(lattice.affine)[2, :3]
    step, is_stated = _step(frames, starts[:, 0], slice_step(like, normal, starts[:, 0]))
    found = _items_and_masks(dataset, frames)

    def planes(masks: dict[int, Mask]) -> Planes:
        moved = [
            mask.relative_to((slice(0, 0), *(slice(-int(by), 0) for by in starts[at, 1:])))
            for at, mask in masks.items()
        ]
        return Planes.of([starts[at, 0] for at in masks], moved, [frames[at].number("SliceThickness") for at in masks])

    structures = [planes(masks) for _, masks in found]
    if not any(structure.masks for structure in structures):
        grid, masks, notes = lattice, [Mask.union([])] * len(found), tuple[str, ...]()
    else:
        is_plain = is_stated and all(
            is_close(structure.gaps[structure.may_join], step).all() for structure in structures
        )
        scan_heights = None if is_plain else find_scan(normal)
        if scan_heights is not None and not is_stated:
            step = float(np.diff(scan_heights).min())
        grid, masks, notes = stacked_masks(structures, lattice, step, scan_heights, is_stated)
    segments = [_described(item, mask, grid) for (item, _), mask in zip(found, masks, strict=True)]
    # Where the background has another number, 0 is a segment.
    spare = max((segment.value or 0 for segment in segments), default=0) + 1
    return Segmentation(grid, tuple(replace(segment, value=segment.value or spare) for segment in segments), notes)
