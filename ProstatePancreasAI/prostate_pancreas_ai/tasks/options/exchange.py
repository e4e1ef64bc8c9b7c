from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ...anatomy.legend_option import Labels
from ...core.files import PathLike
from ...core.task import Flag, Options
from ...imaging.formats.suffixes import WAYS_MADE
from ...measure.options import OrganOfLabels
from .common import MASK_FORMATS, MaskSource, OrganOfScans, Overwrite, Series, reads, writes


@dataclass(frozen=True)
class ConvertOptions(Options):
    """Write a mask in another format, such as DICOM SEG, RTSTRUCT or STL"""

    command = "convert"
    function = "convert"
    uses_networks = False

    mask: Annotated[MaskSource, reads("a label map, .seg.nrrd, DICOM SEG or RTSTRUCT", "MASK", positional=True)]
    output: Annotated[PathLike, writes(MASK_FORMATS, "OUT")]
    _: KW_ONLY
    image: Annotated[
        PathLike | None, reads("the scan, whose grid the mask gets; a SEG or RTSTRUCT needs its folder")
    ] = None
    organ: OrganOfLabels = None
    labels: Labels = None
    made: Annotated[
        str | None, Flag("how the segments without a record were made; a DICOM SEG needs it", choices=WAYS_MADE)
    ] = None
    series: Series = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class ExportNnunetOptions(Options):
    """Write a review or a cohort as an nnU-Net data set"""

    command = "export-nnunet"
    function = "export_nnunet"
    uses_networks = False
    long_running = True

    cohort: Annotated[PathLike, reads("a review's folder, or any cohort with masks", "COHORT", positional=True)]
    output: Annotated[PathLike, writes("nnUNet_raw, or a folder in it named like Dataset001_Name", "DIR", "folder")]
    _: KW_ONLY
    organ: OrganOfScans = None
    labels: Labels = None
    overwrite: Overwrite = False
