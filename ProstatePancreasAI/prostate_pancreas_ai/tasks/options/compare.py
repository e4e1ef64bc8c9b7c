from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ...core.files import PathLike
from ...core.task import Flag
from ...measure.options import MetricOptions
from .common import MaskSource, Overwrite, reads, writes


@dataclass(frozen=True)
class CompareOptions(MetricOptions):
    """Compare a predicted mask with a reference, structure by structure"""

    command = "compare"
    function = "compare"
    uses_networks = False

    reference: Annotated[MaskSource, reads(metavar="REFERENCE", positional=True)]
    prediction: Annotated[MaskSource, reads(metavar="PREDICTION", positional=True)]
    _: KW_ONLY
    report: Annotated[PathLike | None, writes("write a report", "FILE.html")] = None
    image: Annotated[PathLike | None, reads("the scan, to show behind the report's outlines")] = None
    differences: Annotated[PathLike | None, writes("write agreed, AI-only and manual-only voxels", "FILE.seg.nrrd")] = (
        None
    )
    overwrite: Overwrite = False


@dataclass(frozen=True)
class AgreeOptions(MetricOptions):
    """Agreement among two or more readers, and their consensus"""

    command = "agree"
    function = "agreement"
    uses_networks = False

    readers: Annotated[
        Mapping[str, MaskSource] | Sequence[PathLike],
        Flag(metavar="MASK", parse=Path, positional=True, nargs="+", per_case=True),
    ]
    ai: Annotated[MaskSource | None, reads("a mask to set beside the readers", "MASK")] = None
    _: KW_ONLY
    output: Annotated[PathLike | None, writes("write the consensus", "FILE.seg.nrrd")] = None
    overwrite: Overwrite = False
