"""Single CT slices, or crops of them, from tables of 8-bit pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.table import Row, check_split_by_patient, read_table

_WHOLE_SLICE_WINDOW = (0.0, 255.0)
_CROP_WINDOW = (-150.0, 250.0)
_USUAL_PIXEL_MM = 0.85
_WHOLE_SLICE_MM, _CROP_SLICE_MM = 1.0, 2.5


@dataclass(frozen=True, eq=False)
class CtSlice:
    patient: str
    hu: np.ndarray
    labels: np.ndarray | None
    """1 is pancreas and 2 is tumor. None for a normal crop that has no mask."""
    pixel_mm: float
    slice_mm: float
    number: float
    """Its place in its scan: from the head for a whole slice, from the feet for a crop."""
    is_crop: bool
    shows_fat: bool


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


def _slice(row: Row) -> CtSlice:
    crops = "tumor" in row.cells
    window = _CROP_WINDOW if crops else _WHOLE_SLICE_WINDOW
    low, high = row.number("hu_low", window[0]), row.number("hu_high", window[1])
    hu = (low + read_picture(row, "image") * ((high - low) / 255)).astype(np.float32)
    normal_crop = crops and not row.text("mask") and row.number("tumor", 1) == 0
    labels = None if normal_crop else read_picture(row, "mask")
    if labels is not None and (labels.shape != hu.shape or labels.max() > 2):
        raise row.refuse("the mask must have the image's size, with 1 for pancreas and 2 for tumor.")
    slice_mm = row.number("slice_mm", _CROP_SLICE_MM if crops else _WHOLE_SLICE_MM)
    sizes_mm = row.number("pixel_mm", _USUAL_PIXEL_MM), slice_mm
    return CtSlice(row.text("patient"), hu, labels, *sizes_mm, row.number("slice", 0), crops, shows_fat=low < 0)


def read_slices(path: Path, keep: Callable[[Row], bool]) -> list[CtSlice]:
    """The rows to `keep`. A table of crops, cut to the pancreas, is one with a `tumor` column."""
    rows = read_table(path, ("image",))
    if unnamed := next((row for row in rows if not row.text("patient")), None):
        raise unnamed.refuse("it has no patient, and slices must be split by patient.")
    check_split_by_patient(((row.text("patient"), row.split) for row in rows), path)
    return [_slice(row) for row in rows if keep(row)]
