"""Tables of single CT slices or crops, stored as 8-bit pictures."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from .table import Row, check_split_by_patient, read_table

_WHOLE_SLICE_WINDOW = (0.0, 255.0)
_CROP_WINDOW = (-150.0, 250.0)
_USUAL_PIXEL_MM = 0.85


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


def _picture(row: Row, column: str) -> np.ndarray:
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
    hu = (low + _picture(row, "image") * ((high - low) / 255)).astype(np.float32)
    normal_crop = crops and not row.text("mask") and row.number("tumor", 1) == 0
    labels = None if normal_crop else _picture(row, "mask")
    if labels is not None and (labels.shape != hu.shape or labels.max() > 2):
        raise row.refuse("the mask must have the image's size, with 1 for pancreas and 2 for tumor.")
    return CtSlice(row.text("patient"), hu, labels, row.number("pixel_mm", _USUAL_PIXEL_MM))


def read_slices(path: Path, split: str, crops: bool, required: bool = True) -> list[CtSlice]:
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
