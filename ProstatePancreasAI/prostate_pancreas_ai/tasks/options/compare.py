import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated

from ...core.errors import InputError
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import (
    MaskSource,
    OrganOfLabels,
    Overwrite,
    reads,
    writes,
)

Tolerance = Annotated[float, Flag("for surface Dice (default 2)", "MM", float, name="--tolerance")]


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options):
    """How two masks are paired and measured."""

    pairs: Annotated[
        Sequence[str], Flag("pair by name or value, as in 1=2 or 1+2=1", "REF=PRED", name="--pair", repeated=True)
    ] = ()
    tolerance_mm: Tolerance = 2.0
    percentile: Annotated[float, Flag("of the Hausdorff distance (default 95)", parse=float)] = 95.0
    organ: OrganOfLabels = None
    lesions: Annotated[Sequence[str], Flag("also match this structure lesion by lesion", "NAME", repeated=True)] = ()
    reference_names: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tolerance_mm < math.inf or not 0 < self.percentile <= 100:
            raise InputError("Give a tolerance of 0 mm or more, and a percentile above 0 and up to 100.")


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
