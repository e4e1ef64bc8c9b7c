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
    mask: Annotated[MaskSource, reads("the mask, with some slices corrected or drawn", "MASK", positional=True)]
    output: MaskOut = None
    _: KW_ONLY
    draft: Annotated[
        MaskSource | None, reads("the mask before your edits; without it, every outlined slice is yours", "MASK")
    ] = None
    right: Annotated[
        Sequence[str | int],
        Flag("unchanged or empty slices that are right, from 0: 12, or coronal:40", "SLICE", repeated=True, nargs="+"),
    ] = ()
    segments: Annotated[
        Sequence[str], Flag("default: every segment that you changed", "NAME", name="--segment", repeated=True)
    ] = ()
    labels: Labels = None
    model: Model = None
    series: Series = None
    overwrite: Overwrite = False
