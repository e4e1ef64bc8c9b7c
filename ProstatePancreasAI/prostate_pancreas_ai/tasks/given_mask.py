"""A user's own mask, checked and brought onto the scan."""

import numpy as np

from ..anatomy.legend import Legend
from ..anatomy.legend_option import GivenLabels, legend_of_mask
from ..core.errors import InputError
from ..core.files import PathLike
from ..imaging.alignment import on_lattice
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import Grid, Volume
from ..measure.meaning import whole_organ
from ..measure.placement import check_on_scan


def with_labels(
    given: PathLike | Segmentation | None, labels: GivenLabels, organ: str
) -> PathLike | Segmentation | None:
    """Named as --labels says. Without that it stays a file, to be read once the scan's grid is known."""
    legend = legend_of_mask(labels, organ)
    return given if given is None or legend is None else read_segmentation(given, None, legend)


def _read(given: PathLike | Segmentation, grid: Grid, legend: Legend | None = None) -> Segmentation:
    drawn = read_segmentation(given, grid, legend)
    check_on_scan(drawn, grid)
    return on_lattice(drawn, grid)


def given_segments(given: PathLike | Segmentation | None, grid: Grid, labels: GivenLabels = None) -> Segmentation:
    """All that was drawn, whatever it is."""
    if given is None:
        return Segmentation(grid, ())
    return _read(given, grid, legend_of_mask(labels, None)).without_background()


def given_anything(given: PathLike | Segmentation, grid: Grid) -> np.ndarray:
    """As one array over the whole grid."""
    return given_segments(given, grid).mask().on(grid)


def given_organ(organ: str, scan: Volume, given: PathLike | Segmentation) -> Mask:
    """On the scan's grid."""
    visible = whole_organ(_read(given, scan.grid), organ).within(scan.grid)
    if not visible.count:
        raise InputError("The mask is empty or lies outside the scan. Check that they belong together.")
    return visible
