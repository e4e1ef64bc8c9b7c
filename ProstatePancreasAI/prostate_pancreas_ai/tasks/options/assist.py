from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ...anatomy.legend_option import Labels
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import Download, Image, MarkupsSource, MaskOut, MaskSource, Model, Overwrite, Series, reads, switch


@dataclass(frozen=True)
class AssistOptions(Options):
    """Segment or correct any structure with boxes, clicks, scribbles and lassos"""

    command = "assist"
    function = "assist"

    image: Image
    prompts: Annotated[
        MarkupsSource | list[PathLike],
        Flag(
            "boxes, points, scribbles (open curves) and lassos (closed curves); unselected ones exclude",
            "MARKUPS.mrk.json",
            Path,
            repeated=True,
            nargs="+",
            per_case=True,
        ),
    ]
    output: MaskOut = None
    _: KW_ONLY
    start: Annotated[MaskSource | None, reads("correct this mask instead of drawing a new one", "MASK")] = None
    name: Annotated[str | None, Flag("of the segment to draw, or of the one in --start to correct", "NAME")] = None
    labels: Labels = None
    view: Annotated[
        str | None, Flag("default: the view that the prompts lie in", choices=("axial", "coronal", "sagittal"))
    ] = None
    one_slice: Annotated[bool, switch("change only the slices that the prompts lie on")] = False
    organ_models: Annotated[bool, switch("use SAM even for a boxed prostate or pancreas")] = True
    model: Model = None
    download: Download = False
    series: Series = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class RefineOptions(Options):
    """Spread the corrections of a few slices through the whole mask"""

    command = "refine"
    function = "refine"

    image: Image
    mask: Annotated[MaskSource, reads("the mask, with some slices corrected or drawn", "MASK")]
    output: MaskOut = None
    _: KW_ONLY
    slices: Annotated[
        Sequence[str | int] | str,
        Flag(
            "the slices that are right, such as 61,67,73: along the file's third axis, from 0. Or as in coronal:40",
            "SLICES",
            repeated=True,
            nargs="+",
        ),
    ] = ()
    draft: Annotated[
        MaskSource | None, reads("the mask before your edits: the slices that differ from it are right too", "MASK")
    ] = None
    segments: Annotated[
        Sequence[str], Flag("default: every segment that you changed", "NAME", name="--segment", repeated=True)
    ] = ()
    labels: Labels = None
    model: Model = None
    download: Annotated[bool, switch("has no effect, since the model ships with the package")] = False
    series: Series = None
    overwrite: Overwrite = False
