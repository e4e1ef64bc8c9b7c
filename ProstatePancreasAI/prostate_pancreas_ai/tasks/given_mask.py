"""A user's own mask, checked and brought onto the scan."""

import numpy as np

from ..core.errors import InputError
from ..core.files import PathLike
from ..imaging.alignment import on_lattice
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import Grid, Volume
from ..measure.meaning import whole_organ
from ..measure.placement import check_on_scan


def _read(given: PathLike | Segmentation, grid: Grid) -> Segmentation:
    drawn = read_segmentation(given, grid)
    check_on_scan(drawn, grid)
    return on_lattice(drawn, grid)


def given_anything(given: PathLike | Segmentation, grid: Grid) -> np.ndarray:
    """All that was drawn, whatever it is, over the whole grid."""
    return _read(given, grid).mask().on(grid)


def given_organ(organ: str, scan: Volume, given: PathLike | Segmentation) -> Mask:
    """On the scan's grid."""
    visible = whole_organ(_read(given, scan.grid), organ).within(scan.grid)
    if not visible.count:
        raise InputError("The mask is empty or lies outside the scan. Check that they belong together.")
    return visible
