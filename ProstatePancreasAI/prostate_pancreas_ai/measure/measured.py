"""The rows of a measurement, and the metrics that any region has."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..imaging.volume import Grid, Volume
from .contents import Contents, Region
from .intensities import STATISTICS, sample
from .sizes import Diameter, longest_3d, longest_axial, short_axis

Metrics = dict[str, float | str | None]
_DIAMETERS = ("longest_axial", "short_axis", "longest_3d")


@dataclass(frozen=True)
class Circumstances:
    """What is known of a case besides its mask and its images."""

    psa: float | None = None
    is_cut_off: bool = False
    is_accepted: bool = False
    """A person has checked the outlines that a model drew."""


@dataclass(frozen=True, eq=False)
class Measured:
    """One row of a table."""

    region: Region
    metrics: Metrics
    diameters: dict[str, Diameter] = field(default_factory=dict)
    sectors: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.region.name

    def between(self, first: Metrics, last: Metrics) -> "Measured":
        """With further columns before and after its own."""
        return replace(self, metrics=first | self.metrics | last)

    def row(self) -> Metrics:
        return {"name": self.name, **self.metrics}

    def summary(self) -> dict[str, Any]:
        return {**self.row(), "lines_lps": {name: line.ends.tolist() for name, line in self.diameters.items()}}


@dataclass(frozen=True, eq=False)
class Measurements:
    contents: Contents
    structures: list[Measured]
    lesions: list[Measured]
    patient: Metrics
    """The metrics of the organ as a whole."""
    diameters: dict[str, Diameter]
    notes: list[str]

    @property
    def grid(self) -> Grid:
        return self.contents.segmentation.grid


def measure_region(region: Region, grid: Grid, images: Mapping[str, Volume], has_diameters: bool = True) -> Measured:
    mask = region.mask
    diameters = {}
    if has_diameters and mask.count > 1 and (long_axis := longest_axial(mask, grid)):
        in_space = max(longest_3d(mask, grid), long_axis, key=lambda line: line.mm)
        found = zip(_DIAMETERS, (long_axis, short_axis(mask, grid, long_axis), in_space), strict=True)
        diameters = {name: line for name, line in found if line}
    metrics: Metrics = {"volume_ml": mask.count * grid.voxel_ml}
    metrics |= {f"{name}_mm": diameters[name].mm if name in diameters else None for name in _DIAMETERS}
    for name, image in images.items():
        values = sample(image, mask, grid)
        statistics = values.statistics()
        metrics |= {f"{name}_{statistic}": statistics[statistic] for statistic in STATISTICS}
        metrics[f"{name}_coverage"] = values.coverage if mask.count else None
    return Measured(region, metrics, diameters)
