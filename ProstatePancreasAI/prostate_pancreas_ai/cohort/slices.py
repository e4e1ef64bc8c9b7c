"""Single CT slices, or crops of them: from tables of 8-bit pictures, or cut from annotated volumes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.table import Row, check_split_by_patient, read_table
from ..imaging.volume import bounding_box
from .cases import Cohort, read_cohort
from .labelled import read_case

_WHOLE_SLICE_WINDOW = (0.0, 255.0)
_CROP_WINDOW = (-150.0, 250.0)
_USUAL_PIXEL_MM = 0.85
# From each volume; neighbouring slices teach little, and a cohort must fit in memory.
_WITH_PANCREAS, _WITHOUT_PANCREAS = 40, 12


@dataclass(frozen=True, eq=False)
class CtSlice:
    patient: str
    hu: np.ndarray
    labels: np.ndarray | None
    """1 is pancreas and 2 is tumor. None for a normal crop that has no mask."""
    pixel_mm: float


def is_slice_table(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".json":
        return False
    return read_table(path, ("image", "t2", "study"))[0].text("image").lower().endswith((".png", ".jpg", ".jpeg"))


def read_picture(row: Row, column: str) -> np.ndarray:
    path = row.path(column)
    if path is None:
        raise row.refuse(f"it has no {column}.")
    try:
        with Image.open(path) as picture:
            if picture.mode not in ("L", "P", "1"):
                raise row.refuse(f"{path.name} is not an 8-bit grey picture.")
            return np.asarray(picture, np.uint8)
    except (OSError, Image.DecompressionBombError) as error:
        raise row.refuse(f"cannot read {path} as a PNG or JPEG picture.") from error


def _slice(row: Row, crops: bool) -> CtSlice:
    window = _CROP_WINDOW if crops else _WHOLE_SLICE_WINDOW
    low, high = row.number("hu_low", window[0]), row.number("hu_high", window[1])
    hu = (low + read_picture(row, "image") * ((high - low) / 255)).astype(np.float32)
    normal_crop = crops and not row.text("mask") and row.number("tumor", 1) == 0
    labels = None if normal_crop else read_picture(row, "mask")
    if labels is not None and (labels.shape != hu.shape or labels.max() > 2):
        raise row.refuse("the mask must have the image's size, with 1 for pancreas and 2 for tumor.")
    return CtSlice(row.text("patient"), hu, labels, row.number("pixel_mm", _USUAL_PIXEL_MM))


def _evenly(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).round().astype(int)]


def _cut_from_volumes(cohort: Cohort, split: str, crops: bool) -> list[CtSlice]:
    slices = []
    for case in cohort.rows(split):
        labelled = read_case(case, cohort, "pancreas")
        if crops and not labelled.parts:
            continue  # a mask of the whole organ alone does not say that it is free of tumor
        scan, labels = labelled.scan, labelled.label_map()
        pixel_mm, holds = float(scan.grid.spacing[1:].mean()), labels.any((1, 2))
        chosen = _evenly(np.flatnonzero(holds), _WITH_PANCREAS)
        for index in chosen if crops else (*chosen, *_evenly(np.flatnonzero(~holds), _WITHOUT_PANCREAS)):
            if crops:
                box = (index, *(bounding_box(labels[index]) or ()))
                hu = scan.array[box].clip(*_CROP_WINDOW).astype(np.float32)
                slices.append(CtSlice(case.person, hu, labels[box].copy() if 2 in labels[box] else None, pixel_mm))
            else:
                hu = scan.array[index].clip(*_WHOLE_SLICE_WINDOW).astype(np.uint8)
                slices.append(CtSlice(case.person, hu, labels[index].copy(), pixel_mm))
    return slices


def read_slices(source: Path | Cohort, split: str, crops: bool, required: bool = True) -> list[CtSlice]:
    if isinstance(source, Path) and is_slice_table(source):
        return _read_pictures(source, split, crops, required)
    cohort = source if isinstance(source, Cohort) else read_cohort(source)
    return _cut_from_volumes(cohort, split, crops) if required or any(c.split == split for c in cohort.cases) else []


def _read_pictures(path: Path, split: str, crops: bool, required: bool) -> list[CtSlice]:
    """A table of crops, cut to the pancreas, is one with a `tumor` column."""
    rows = read_table(path, ("image",))
    if ("tumor" in rows[0].cells) != crops:
        wanted = "crops cut to the pancreas, with" if crops else "whole slices, without"
        raise InputError(f"{path} is the wrong kind of table. Give one of {wanted} a column named tumor.")
    if unnamed := next((row for row in rows if not row.text("patient")), None):
        raise unnamed.refuse("it has no patient, and slices must be split by patient.")
    check_split_by_patient(((row.text("patient"), row.split) for row in rows), path)
    slices = [_slice(row, crops) for row in rows if row.split == split or (required and not row.split)]
    if required and not slices:
        raise InputError(f"{path} has no rows with split {split}.")
    return slices


def by_patient(slices: list[CtSlice]) -> dict[str, list[CtSlice]]:
    grouped = defaultdict(list)
    for one in slices:
        grouped[one.patient].append(one)
    return dict(grouped)
