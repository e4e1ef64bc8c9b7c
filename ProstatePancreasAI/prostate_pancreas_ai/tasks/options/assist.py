from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import Download, Image, MarkupsSource, MaskOut, MaskSource, Model, Overwrite, Series, reads, switch


@dataclass(frozen=True)
class AssistOptions(Options):
    """Segment any structure from a box and clicks"""

    command = "assist"
    function = "assist"

    image: Image
    prompts: Annotated[
        MarkupsSource | list[PathLike],
        Flag(
            "ROIs and point lists; unselected points exclude",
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
    view: Annotated[
        str | None, Flag("default: the view that the prompts lie in", choices=("axial", "coronal", "sagittal"))
    ] = None
    one_slice: Annotated[bool, switch("use a box only on the slice through its centre")] = False
    organ_models: Annotated[bool, switch("use SAM even for a boxed prostate or pancreas")] = True
    model: Model = None
    download: Download = False
    series: Series = None
    overwrite: Overwrite = False
