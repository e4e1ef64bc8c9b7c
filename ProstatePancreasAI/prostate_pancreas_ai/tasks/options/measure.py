from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ...anatomy.legend_option import Labels
from ...core.errors import InputError
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import FigureOut, ImageSource, MaskSource, Overwrite, Series, reads, switch, writes

MASK_NAME = "segmentation.seg.nrrd"
"""In the output folder, where the AI made the mask or it is to be saved."""


@dataclass(frozen=True)
class MeasureOptions(Options):
    """Measure a mask's structures and lesions"""

    command = function = "measure"
    writes_workbook = True

    mask: Annotated[
        MaskSource | None, reads("any mask; without one, the AI outlines the image first", "MASK", positional=True)
    ] = None
    output: Annotated[
        PathLike | None, writes("a folder for the tables and the report, or a .xlsx", "DIR", "folder")
    ] = None
    _: KW_ONLY
    image: Annotated[ImageSource | None, reads("the T2 or the CT; a DICOM study also gives ADC and high b")] = None
    adc: Annotated[ImageSource | None, reads("an ADC map, in any unit")] = None
    high_b: Annotated[ImageSource | None, reads("a high-b image", "DWI")] = None
    lesions: Annotated[MaskSource | None, reads("lesions that were drawn in a file of their own", "MASK")] = None
    psa: Annotated[float | None, Flag("for the PSA density", "NG_ML", float, per_case=True)] = None
    organ: Annotated[str | None, Flag("default: by the mask's names, or else the scan")] = None
    labels: Labels = None
    candidate: Annotated[bool, switch("pancreas, without a mask: also outline the likeliest tumor")] = False
    accepted: Annotated[bool, switch("you have checked the tumor that a model drew, so give its T class")] = False
    radiomics: Annotated[bool, switch("also compute IBSI features, with the radiomics extra")] = False
    report: Annotated[bool, switch("write the tables without the report and its pictures")] = True
    name: Annotated[str, Flag("the case's name, for the report's title", "NAME", per_case=True)] = ""
    save_mask: Annotated[bool, Flag("also write a given mask, with its lesions", parse=bool, per_case=True)] = False
    figure: FigureOut = None
    series: Series = None
    overwrite: Overwrite = False
    case: str = ""
    """The report's title."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.psa is not None and not 0 <= self.psa < 1e5:
            raise InputError(f"The PSA is {self.psa}. Give it in ng/ml.")
