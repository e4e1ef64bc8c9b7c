"""Pictures of any task's mask on its scans."""

from collections.abc import Mapping
from pathlib import Path

from ..core.columns import CHANNEL
from ..core.files import PathLike, check_output, write_bytes
from ..figures.canvas import format_of
from ..figures.case import case_figure
from ..figures.case_view import CaseView
from ..imaging.segments import Segmentation
from ..imaging.volume import Volume
from ..measure.contents import contents_of
from .measure_inputs import in_units, suggested_organ


def check_figure(path: PathLike | None, overwrite: bool) -> None:
    if path is not None:
        format_of(Path(path))
        check_output(Path(path), overwrite)


def view_of(segmentation: Segmentation, organ: str | None, scans: Mapping[str, Volume]) -> CaseView:
    """`scans` are named "image", "adc" and "high_b". A model's further channels are not shown."""
    scans = {name: scan for name, scan in scans.items() if not name.startswith(CHANNEL)}
    contents = contents_of(segmentation, organ, suggested_organ(dict(scans)))
    return CaseView(contents, in_units(dict(scans), contents))


def write_figure(view: CaseView, path: PathLike) -> None:
    write_bytes(Path(path), case_figure(view, format_of(Path(path))))
