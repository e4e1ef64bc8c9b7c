"""Every figure for one pair of masks. A line in METRICS reaches compare, batches, reports and evaluate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..core.statistics import Estimate, estimate
from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid
from .overlap import Overlap
from .rows import PairMetrics, SliceDice
from .shapes import Shapes

if TYPE_CHECKING:
    from .surface import SurfaceDistances


@dataclass(frozen=True, eq=False)
class MaskPair:
    """Two boolean arrays on one grid. What several metrics need is worked out once."""

    reference: np.ndarray
    prediction: np.ndarray
    grid: Grid
    tolerance_mm: float = 2.0
    percentile: float = 95.0
    gland: np.ndarray | None = None
    """The reference prostate, which sets the apex, middle and base."""
    drawn_ml: float | None = None
    """The prediction's volume on its own grid, if it was resampled."""
    shapes: Shapes = field(default_factory=Shapes)

    @cached_property
    def view(self) -> AxialView:
        return AxialView(self.grid)

    @cached_property
    def slices(self) -> list[Overlap]:
        """Axial, from the feet up."""
        planes = zip(self.view.apply(self.reference), self.view.apply(self.prediction), strict=True)
        return [Overlap.of(*pair) for pair in planes]

    @cached_property
    def overlap(self) -> Overlap:
        return sum(self.slices, Overlap())

    @cached_property
    def surfaces(self) -> "SurfaceDistances | None":
        from .surface import SurfaceDistances  # SciPy is slow to import

        if self.overlap.status != "ok":
            return None
        masks = Mask.of(self.reference), Mask.of(self.prediction)
        return SurfaceDistances.between(*(self.shapes.surface(mask, self.grid) for mask in masks))

    @property
    def reference_ml(self) -> float:
        return self.overlap.reference * self.grid.voxel_ml

    @property
    def prediction_ml(self) -> float:
        return self.overlap.prediction * self.grid.voxel_ml if self.drawn_ml is None else self.drawn_ml

    def worst_position(self) -> list[float] | None:
        """In LPS: the disagreeing voxel where the masks are furthest apart, or the middle of the only mask."""
        differing = self.reference ^ self.prediction
        if not self.surfaces:
            places = self.grid.positions(np.argwhere(differing))
            return _nearest(places, places.mean(0)) if len(places) else None
        # The surface's point lies between voxels, and so perhaps on a slice where the masks agree.
        worst = self.surfaces.worst_position
        around = self.grid.box_within(worst[None], margin_mm=self.grid.spacing.max())
        places = self.grid.region(around).positions(np.argwhere(differing[around]))
        return _nearest(places if len(places) else worst[None], worst)

    def dice_by_slice(self) -> list[SliceDice]:
        middle = (np.array(self.view.grid.shape[1:]) - 1) / 2
        return [
            {"superior_mm": float(self.view.grid.positions(np.array([index, *middle]))[2]), "dice": plane.dice}
            for index, plane in enumerate(self.slices)
            if plane.dice is not None
        ]


def _nearest(places: np.ndarray, point: np.ndarray) -> list[float]:
    return list(map(float, places[np.square(places - point).sum(1).argmin()]))


def _hausdorff_mm(pair: MaskPair, percentile: float) -> float | None:
    return pair.surfaces.hausdorff_mm(percentile) if pair.surfaces else None


def _mean_distance_mm(pair: MaskPair) -> float | None:
    return pair.surfaces.mean_mm() if pair.surfaces else None


def _surface_dice(pair: MaskPair) -> float | None:
    return pair.surfaces.surface_dice(pair.tolerance_mm) if pair.surfaces else pair.overlap.dice


def _volume_difference_ml(pair: MaskPair) -> float:
    return pair.prediction_ml - pair.reference_ml


def _volume_difference_percent(pair: MaskPair) -> float | None:
    return 100 * _volume_difference_ml(pair) / pair.reference_ml if pair.reference_ml else None


def _added_path_length_mm(pair: MaskPair) -> float:
    """The length of the reference's outline, slice by slice, that the prediction's outline lacks."""
    reference, prediction = (pair.view.apply(mask).view(np.int8) for mask in (pair.reference, pair.prediction))
    _, row_mm, column_mm = pair.view.grid.spacing
    length = 0.0
    for axis, edge_mm in ((1, column_mm), (2, row_mm)):
        wanted = np.diff(reference, axis=axis, prepend=np.int8(0), append=np.int8(0))
        drawn = np.diff(prediction, axis=axis, prepend=np.int8(0), append=np.int8(0))
        length += np.count_nonzero((wanted != 0) & (wanted != drawn)) * edge_mm
    return float(length)


def _dice_of_third(pair: MaskPair, third: int) -> float | None:
    """The gland's slices are cut in three; what lies beyond an end counts towards that end."""
    assert pair.gland is not None
    first, last = np.flatnonzero(pair.view.apply(pair.gland).any(axis=(1, 2)))[[0, -1]]
    thirds = np.clip((np.arange(len(pair.slices)) - first + 0.5) * 3 // (last - first + 1), 0, 2)
    return sum((pair.slices[index] for index in np.flatnonzero(thirds == third)), Overlap()).dice


@dataclass(frozen=True)
class Pooling:
    """How a cohort's values become one figure."""

    name: str
    statistic: Callable[..., Any]
    undefined_as: float | None
    """What a case without a value counts as, so that a miss never improves the figure. None leaves it out."""


MEAN = Pooling("mean", np.mean, 0.0)
MEDIAN = Pooling("median", np.median, np.inf)
MEAN_WHERE_DEFINED = Pooling("mean", np.mean, None)


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    """May hold {percentile} and {tolerance_mm}."""
    of: Callable[[MaskPair], float | None]
    pooling: Pooling | None = MEAN
    digits: int = 3
    needs_gland: bool = False

    def heading(self, tolerance_mm: float = 2.0, percentile: float = 95.0) -> str:
        return self.title.format(tolerance_mm=f"{tolerance_mm:g}", percentile=f"{percentile:g}")


METRICS = {
    metric.key: metric
    for metric in (
        Metric("dice", "Dice", lambda pair: pair.overlap.dice),
        Metric("iou", "IoU", lambda pair: pair.overlap.iou),
        Metric("precision", "Precision", lambda pair: pair.overlap.precision),
        Metric("recall", "Recall", lambda pair: pair.overlap.recall),
        Metric("surface_dice", "Surface Dice at {tolerance_mm} mm", _surface_dice),
        Metric("hd_mm", "Hausdorff distance (mm)", lambda pair: _hausdorff_mm(pair, 100), MEDIAN, 1),
        Metric("hd95_mm", "HD95 (mm)", lambda pair: _hausdorff_mm(pair, 95), MEDIAN, 1),
        Metric("hd_percentile_mm", "HD{percentile} (mm)", lambda pair: _hausdorff_mm(pair, pair.percentile), MEDIAN, 1),
        Metric("assd_mm", "ASSD (mm)", _mean_distance_mm, MEDIAN, 2),
        Metric("added_path_length_mm", "Added path length (mm)", _added_path_length_mm, MEAN, 0),
        Metric("reference_ml", "Reference volume (ml)", lambda pair: pair.reference_ml, None, 1),
        Metric("prediction_ml", "Predicted volume (ml)", lambda pair: pair.prediction_ml, None, 1),
        Metric("volume_difference_ml", "Volume difference (ml)", _volume_difference_ml, MEAN, 1),
        Metric("volume_difference_percent", "Volume difference (%)", _volume_difference_percent, None, 1),
        Metric("dice_apex", "Dice, apex", lambda pair: _dice_of_third(pair, 0), MEAN_WHERE_DEFINED, 3, True),
        Metric("dice_middle", "Dice, middle", lambda pair: _dice_of_third(pair, 1), MEAN_WHERE_DEFINED, 3, True),
        Metric("dice_base", "Dice, base", lambda pair: _dice_of_third(pair, 2), MEAN_WHERE_DEFINED, 3, True),
    )
}


def measure_pair(pair: MaskPair) -> PairMetrics:
    """Each metric by its key. What is undefined is None."""
    has_gland = pair.gland is not None and pair.gland.any()
    found = {key: metric.of(pair) for key, metric in METRICS.items() if has_gland or not metric.needs_gland}
    return cast(PairMetrics, found)


def pooled_metrics(rows: Sequence[Mapping[str, Any]], patients: Sequence[str]) -> dict[str, Estimate]:
    """Each metric over a cohort, with its interval. A row is one structure of one case, as `compare` gives it."""
    scored = [(row, patient) for row, patient in zip(rows, patients, strict=True) if row["status"] != "both_empty"]
    pooled = {}
    for key, metric in METRICS.items():
        if metric.pooling is None or not any(key in row for row, _ in scored):
            continue
        values, owners = [], []
        for row, patient in scored:
            value = metric.pooling.undefined_as if row.get(key) is None else row[key]
            if value is not None:
                values.append(value)
                owners.append(patient)
        pooled[key] = estimate(values, owners, metric.pooling.statistic)
    return pooled
