"""The options of every comparison. This file needs no NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..anatomy.legend_option import LabelsBySource
from ..core.errors import InputError
from ..core.task import Flag, Options

OrganOfLabels = Annotated[str | None, Flag("prostate, pancreas or other structures: unnamed values are ours for it")]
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
    labels: LabelsBySource = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tolerance_mm < math.inf or not 0 < self.percentile <= 100:
            raise InputError("Give a tolerance of 0 mm or more, and a percentile above 0 and up to 100.")
