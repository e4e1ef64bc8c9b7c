"""A table of label maps that have no scans."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .....cohort.cases import read_label_names
from .....core.table import Row, read_table
from .....imaging.fingerprint import fingerprint
from .....imaging.reading import read_volume
from .....imaging.volume import Volume
from ....scans import Scan
from .tissues import GLAND, any_of, tissue_map


@dataclass(frozen=True, eq=False)
class TissueMap:
    patient: str
    tissues: np.ndarray


def is_map_table(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".json":
        return False
    columns = read_table(path, ("image", "t2", "study", "mask"))[0].cells.keys()
    return "mask" in columns and not columns & {"image", "t2", "study"}


def _path(row: Row) -> Path:
    path = row.path("mask")
    if path is None or not row.person:
        raise row.refuse("it needs a patient and a mask.")
    return path


def _label_map(row: Row) -> Volume:
    return read_volume(_path(row), "any")


def _fingerprint(row: Row) -> str:
    return fingerprint(_label_map(row))


def _read_map(row: Row) -> TissueMap:
    names = read_label_names(_path(row).parent)
    if not names:
        raise row.refuse("it has no image, so its mask is to be painted, and no dataset.json names that mask's values.")
    tissues = tissue_map(_label_map(row), names)
    if not any_of(tissues, GLAND).any():
        raise row.refuse("its mask holds no pancreas.")
    return TissueMap(row.person, tissues)


def read_maps(table: Path) -> list[TissueMap]:
    """The train rows."""
    return [_read_map(row) for row in read_table(table, ("mask",)) if row.split in ("train", "")]


def listed_maps(table: Path) -> list[Scan]:
    rows = read_table(table, ("mask",))
    return [Scan(row.person, row.split, _path(row), partial(_fingerprint, row), _path(row)) for row in rows]
