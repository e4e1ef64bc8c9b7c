"""The pancreas by linked slices, on a coarse view and then on fine ones. Models trained by 0.3.0 run this way."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...imaging.resample import Lattice
from ...imaging.volume import bounding_box, whole_box
from ...pipelines.base import Pipeline, Request
from ...pipelines.masks import expected_dice
from ...pipelines.pancreas.search import (
    FAINTEST,
    SLAB_MM,
    Limits,
    agreement,
    around_organ,
    judged,
    moved,
    nothing_found,
    one_organ,
    search_extent,
    windowed,
)
from ...pipelines.prediction import Prediction
from .slices import across_slices, network_lattice

_PIXELS_PER_RUN = 700_000
_HALO_SLICES = 3
_FINE_SLICE_MM = 2.5
_COARSE_SLICE_MM = 5.0
_MARGIN_MM = np.array([18, 30, 36])
_LEAST_VIEW_MM = np.array([0, 140, 200])
_ZOOMS = (0.9, 1.12)
_CLOSE_LINK = 0.7
"""The outline is best with neighbours as near as any that training showed."""


@dataclass(frozen=True)
class Settings(Limits):
    hu_window: list[float]
    pixel_mm: float
    link_mm: float
    """How far apart the slices are that the network compares."""
    locate_scale: float
    """The coarse view's pixels and links are this much larger."""
    confidence_line: list[float]
    """The slope and intercept that turn the network's certainty into Dice."""


def _slice_count(size: float, slice_mm: float, wanted_mm: float) -> int:
    """Slices are kept as they are, unless they are much thinner than wanted."""
    return max(round(size if slice_mm >= 0.7 * wanted_mm else size * slice_mm / wanted_mm), 1)


class FindThenOutline(Pipeline):
    """`predict` leaves the network's own certainty in `confidence`, and `decide` turns it into an expected Dice."""

    cost = 4.0

    def _run_linked(self, pictures: np.ndarray) -> np.ndarray:
        depth = max(_PIXELS_PER_RUN // pictures[0].size, 4 * _HALO_SLICES)
        parts = []
        for start in range(0, len(pictures), depth):
            first = max(start - _HALO_SLICES, 0)
            some = pictures[first : start + depth + _HALO_SLICES]
            linked = np.ones_like(some)
            linked[0] = 0
            logits = self.model.run(np.stack([some, linked], 1))[0][start - first : start - first + depth]
            parts.append(special.expit(logits[:, 1] - logits[:, 0]))
        return np.concatenate(parts)

    def _probability(self, request: Request, lattice: Lattice, link_mm: float) -> np.ndarray:
        pictures = windowed(request.scan.array, lattice, self.card.settings(Settings).hu_window)
        slice_mm = lattice.step[0] * request.scan.grid.spacing[0]
        runs = min(max(round(link_mm / slice_mm), 1), len(pictures))
        probability = np.empty_like(pictures)
        for first in range(runs):
            probability[first::runs] = self._run_linked(pictures[first::runs])
        if request.region is not None:
            probability *= lattice.sample_part(request.region, request.scan.grid)
        return across_slices(probability, slice_mm)

    def _close_view(self, request: Request, wide: Lattice, coarse: np.ndarray, is_slab: bool) -> Lattice:
        grid = request.scan.grid
        settings = self.card.settings(Settings)
        if coarse.max() < FAINTEST:
            raise nothing_found(request)
        found = one_organ(coarse, 0.3 * coarse.max(), wide.step * grid.spacing, is_slab)
        centre, size = wide.extent(bounding_box(found) or ())
        size = np.maximum(size * grid.spacing + 2 * _MARGIN_MM, _LEAST_VIEW_MM) / grid.spacing
        first = max(round(centre[0] - size[0] / 2), 0)
        stop = min(round(centre[0] + size[0] / 2) + 1, grid.shape[0])
        centre[0] = (first + stop - 1) / 2
        size[0] = stop - first
        slices = _slice_count(size[0], grid.spacing[0], _FINE_SLICE_MM)
        return network_lattice(centre, size, slices, settings.pixel_mm / grid.spacing[1:])

    def predict(self, request: Request) -> Prediction:
        grid = request.scan.grid
        settings = self.card.settings(Settings)
        request.progress(0.0, "Finding the pancreas")
        centre, size = search_extent(request, settings)
        is_slab = size[0] * grid.spacing[0] < SLAB_MM
        slices = _slice_count(size[0], grid.spacing[0], _COARSE_SLICE_MM)
        wide = network_lattice(centre, size, slices, settings.locate_scale * settings.pixel_mm / grid.spacing[1:])
        coarse = self._probability(request, wide, settings.locate_scale * settings.link_mm)
        close = self._close_view(request, wide, coarse, is_slab)

        centre, size = close.extent(whole_box(close.shape))
        fine = np.zeros(close.shape, np.float32)
        for index, zoom in enumerate(_ZOOMS):
            request.progress(0.3 + 0.7 * index / len(_ZOOMS), "Outlining the pancreas")
            view = network_lattice(centre, size * [1, 0.95, 0.95], close.shape[0], close.step[1:] * zoom)
            fine += moved(self._probability(request, view, _CLOSE_LINK * settings.link_mm), view, close) / len(_ZOOMS)

        nearby, box = around_organ(fine, close, request, self.threshold(request), is_slab)
        certainty = (expected_dice(fine, nearby & (fine > 0.5)) + agreement(fine, moved(coarse, wide, close))) / 2
        return Prediction(grid, box, {"pancreas": close.paste(fine * nearby, box)}, confidence=certainty)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        settings = self.card.settings(Settings)
        return judged(prediction, request, settings, self.threshold(request), settings.confidence_line)
