"""Read masks from DICOM: a SEG's frames, or the contours of an RTSTRUCT."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.sr.coding import snomed_mapping

from ..core.errors import InputError
from ..core.structures import STRUCTURES
from .dicom import files_in, is_cut_short
from .segments import FINGERPRINT_TAG, MAX_LABELS, PROVENANCE_TAG, Mask, Segment, Segmentation
from .volume import Grid, check_size

_KINDS = ("SEG", "RTSTRUCT")
_SAME_PLANE_MM = 0.05
_OWN_PIXEL_MM = 0.5


def _smallest_gap(heights: np.ndarray) -> float | None:
    gaps = np.diff(np.sort(heights))
    return float(gaps[gaps > _SAME_PLANE_MM].min()) if (gaps > _SAME_PLANE_MM).any() else None


def _slice_numbers(heights: np.ndarray, gap: float) -> tuple[np.ndarray, float]:
    """Each plane's place in an even stack, and the stack's exact step. Stated gaps are often rounded."""
    order = np.argsort(heights)
    numbers = np.zeros(len(heights), int)
    numbers[order[1:]] = np.cumsum(np.round(np.diff(heights[order]) / gap))
    step = float(np.ptp(heights) / numbers.max()) if numbers.max() else gap
    if np.abs(heights - heights.min() - numbers * step).max() > 0.2 * step:
        raise InputError("has unevenly spaced slices. Load it in Slicer, and save it as .seg.nrrd.")
    return numbers, step


def _code(item: Any, name: str) -> str:
    if not item or not item.get(name):
        return "^^"
    code = item.get(name)[0]
    scheme, value = code.CodingSchemeDesignator, str(code.get("CodeValue", ""))
    if scheme == "SRT" and value in snomed_mapping["SRT"]:
        scheme, value = "SCT", snomed_mapping["SRT"][value]
    return f"{scheme}^{value}^{code.CodeMeaning}"


def _described(item: Any, mask: Mask) -> Segment:
    kind = (item.get("SegmentedPropertyTypeCodeSequence") or [None])[0]
    codes = (
        _code(item, "SegmentedPropertyCategoryCodeSequence"),
        _code(item, "SegmentedPropertyTypeCodeSequence"),
        _code(kind, "SegmentedPropertyTypeModifierCodeSequence"),
    )
    tag = "~".join(
        ("Segmentation category and type - DICOM master list", *codes, "Anatomic codes - DICOM master list~^^~^^")
    )
    made, tags = item.get("SegmentAlgorithmType", "MANUAL"), {}
    if made != "MANUAL":
        tags[PROVENANCE_TAG] = json.dumps({"software": str(item.get("SegmentAlgorithmName", ""))})
    if made == "AUTOMATIC":
        tags[FINGERPRINT_TAG] = mask.fingerprint
    segment = Segment(str(item.get("SegmentLabel", "")), mask, int(item.SegmentNumber), tag, tags=tags)
    known = STRUCTURES.get(segment.key or "")
    return replace(segment, color=known.color, terminology=known.terminology) if known else segment


def _read_seg(dataset: Any) -> Segmentation:
    frames, shared = dataset.PerFrameFunctionalGroupsSequence, dataset.get("SharedFunctionalGroupsSequence") or [{}]

    def group(frame: Any, name: str) -> Any:
        return (frame.get(name) or shared[0][name])[0]

    check_size((dataset.Columns, dataset.Rows, int(dataset.NumberOfFrames)), "it")
    measures = group(frames[0], "PixelMeasuresSequence")
    across, down = np.array(group(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, float).reshape(2, 3)
    positions = np.array([group(frame, "PlanePositionSequence").ImagePositionPatient for frame in frames], float)
    normal = np.cross(across, down)
    heights, stated = positions @ normal, abs(float(measures.get("SpacingBetweenSlices") or 0))
    seen = _smallest_gap(heights)
    # Empty frames are left out, so the smallest gap may be several slices.
    fits = stated and (seen is None or abs(seen / stated - max(round(seen / stated), 1)) < 0.1)
    numbers, gap = _slice_numbers(heights, stated if fits else seen or float(measures.SliceThickness))
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    affine = np.eye(4)
    affine[:3, :2] = np.column_stack([across, down]) * np.array(measures.PixelSpacing, float)[::-1]
    affine[:3, 2], affine[:3, 3] = (last - first) / numbers.max() if numbers.max() else normal * gap, first
    grid = Grid((int(numbers.max()) + 1, dataset.Rows, dataset.Columns), affine)
    check_size(grid.shape, "it")
    pixels, kind = dataset.pixel_array.reshape(len(frames), *grid.shape[1:]), dataset.SegmentationType
    half = dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 0
    owners = [
        0 if kind == "LABELMAP" else group(f, "SegmentIdentificationSequence").ReferencedSegmentNumber for f in frames
    ]
    segments = []
    for item in dataset.SegmentSequence:
        if kind == "LABELMAP" and item.SegmentNumber == 0:
            continue
        voxels = np.zeros(grid.shape, bool)
        for frame in np.flatnonzero(np.isin(owners, (0, item.SegmentNumber))):
            voxels[numbers[frame]] |= (
                pixels[frame] == item.SegmentNumber if kind == "LABELMAP" else pixels[frame] > half
            )
        segments.append(_described(item, Mask.of(voxels)))
    return Segmentation(grid, tuple(segments))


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


def _contour_grid(structures: list[list[np.ndarray]], like: Grid | None) -> Grid:
    """Slices on the contours' planes, with the pixels of `like` where it has the same planes."""
    outlines = [outline for one in structures for outline in one]
    widest = max(outlines, key=lambda outline: np.linalg.svd(outline - outline.mean(0), compute_uv=False)[1])
    plane = np.linalg.svd(widest - widest.mean(0), full_matrices=False)[2]
    normal, affine, thickness = plane[2] * np.sign(plane[2][np.abs(plane[2]).argmax()]), np.eye(4), None
    if max(np.ptp(outline @ normal) for outline in outlines) > 10 * _SAME_PLANE_MM:
        raise InputError("has contours that do not lie in parallel planes. Convert it with SlicerRT.")
    rises = np.abs(normal @ like.affine[:3, :3]) if like else np.ones(3)
    if like and np.sort(rises / like.spacing[::-1])[1] < 2e-3:
        affine, thickness = (
            like.affine[:, np.append(np.argsort(np.arange(3) == rises.argmax(), kind="stable"), 3)],
            rises.max(),
        )
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        normal /= np.linalg.norm(normal)
    else:
        across = np.eye(3)[np.abs(normal).argmin()]
        down = np.cross(normal, across) / np.linalg.norm(np.cross(normal, across))
        affine[:3, :3] = np.column_stack([np.cross(down, normal) * _OWN_PIXEL_MM, down * _OWN_PIXEL_MM, normal])
    gaps = [_smallest_gap(np.array([outline.mean(0) @ normal for outline in one])) for one in structures]
    gap = min(filter(None, gaps), default=thickness)
    if gap is None:
        raise InputError("has contours on one slice only, which give no thickness. Use it together with its scan.")
    heights = np.array([outline.mean(0) @ normal for outline in outlines])
    affine[:3, 2] *= _slice_numbers(heights, gap)[1] / (affine[:3, 2] @ normal)
    affine[:3, 3] += affine[:3, 2] * (heights.min() - affine[:3, 3] @ normal) / (affine[:3, 2] @ normal)
    lattice = Grid((1, 1, 1), affine)
    grid = lattice.region(lattice.box_around(np.concatenate(outlines)))
    check_size(grid.shape, "it")
    return grid


def _read_rtstruct(dataset: Any, like: Grid | None) -> Segmentation:
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.StructureSetROISequence}
    items = list(dataset.ROIContourSequence)
    structures = [
        [
            np.array(contour.ContourData, float).reshape(-1, 3)
            for contour in item.get("ContourSequence", ())
            if contour.ContourGeometricType.startswith("CLOSED") and len(contour.ContourData) >= 9
        ]
        for item in items
    ]
    if not any(structures):
        raise InputError("holds no closed contours.")
    grid, segments = _contour_grid(structures, like), []
    for item, outlines in zip(items, structures, strict=True):
        mask = Mask.union([])
        if outlines:
            box = grid.box_within(np.concatenate(outlines))
            region = grid.region(box)
            voxels = np.zeros(region.shape, bool)
            for indices in map(region.indices, outlines):
                # A contour inside another is a hole.
                voxels[round(indices[:, 0].mean())] ^= _fill(indices[:, 1:], region.shape[1:])
            mask = Mask.of(voxels, box)
        red, green, blue = (float(value) / 255 for value in item.get("ROIDisplayColor") or (128, 174, 128))
        number = int(item.ReferencedROINumber)
        segments.append(Segment(names[number], mask, number, color=(red, green, blue)))
    return Segmentation(grid, tuple(segments))


def _the_mask_in(folder: Path) -> Path:
    def is_mask(path: Path) -> bool:
        try:
            return pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["Modality"]).Modality in _KINDS
        except Exception:  # pydicom raises many kinds on what is not DICOM
            return False

    found = list(filter(is_mask, files_in(folder)))
    if len(found) != 1:
        raise InputError(
            f"{folder} is a folder with {len(found) or 'no'} DICOM SEG or RTSTRUCT files. Give one mask file."
        )
    return found[0]


def read_dicom_mask(source: Path, like: Grid | None) -> Segmentation:
    with warnings.catch_warnings(action="ignore"):
        path = _the_mask_in(source) if source.is_dir() else source
        try:
            dataset = pydicom.dcmread(path, force=True)
            if dataset.Modality not in _KINDS:
                raise InputError(f"is DICOM of the modality {dataset.Modality}, not a SEG or RTSTRUCT. Give a mask.")
            if is_cut_short(dataset):
                raise EOFError
            if len(dataset.get("SegmentSequence") or dataset.StructureSetROISequence) > MAX_LABELS:
                raise InputError(f"has more than {MAX_LABELS} structures, which is the limit.")
            return _read_seg(dataset) if dataset.Modality == "SEG" else _read_rtstruct(dataset, like)
        except InputError as error:
            raise InputError(f"{path} {str(error).removeprefix('it ')}") from error
        except MemoryError:
            raise
        except Exception as error:  # pydicom raises many kinds on a damaged file
            raise InputError(
                f"{path} is damaged, or is none of NIfTI, NRRD, MetaImage, DICOM SEG and RTSTRUCT "
                f"({type(error).__name__}). Export the mask again."
            ) from error
