"""One 3D network finds the pancreas on a coarse view of the whole scan, and then outlines it on fine ones."""

from dataclasses import dataclass

import numpy as np

from ...imaging.resample import Lattice
from ...imaging.volume import bounding_box, whole_box
from ..base import Pipeline, Request
from ..masks import expected_dice
from ..prediction import Prediction
from ..volumes import probability_of
from .search import (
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

_MARGIN_MM, _LEAST_VIEW_MM = np.array([18, 26, 30]), np.array([80, 110, 170])
_ZOOMS = (0.92, 1.0, 1.1)
"""Test-time augmentation. Each also puts the network's lattice elsewhere."""


@dataclass(frozen=True)
class Settings(Limits):
    hu_window: list[float]
    spacing_mm: list[float]
    locate_scale: float
    """The coarse view's voxels are this much larger."""
    confidence_line: list[float]
    """The slope and intercept that turn the network's certainty into Dice."""


def lattice_within(request: Request, centre: np.ndarray, size: np.ndarray, spacing_mm: np.ndarray) -> Lattice:
    """Over the part of a box that lies in the scan. The box is given in the scan's voxels."""
    grid = request.scan.grid
    low = np.maximum(centre - size / 2, -0.5)
    high = np.minimum(centre + size / 2, np.array(grid.shape) - 0.5)
    step = spacing_mm / grid.spacing
    shape = np.ceil((high - low) / step - 0.01).clip(1)
    return Lattice.around((low + high) / 2, np.minimum(step, (high - low) / shape), tuple(map(int, shape)))


class CoarseToFine(Pipeline):
    """`predict` leaves the network's own certainty in `confidence`, and `decide` turns it into an expected Dice."""

    cost = 3.0

    def _probability(self, request: Request, lattice: Lattice) -> np.ndarray:
        hu = windowed(request.scan.array, lattice, self.card.settings(Settings).hu_window)
        probability = probability_of("pancreas", self.model, hu[None])
        if request.region is not None:
            probability *= lattice.sample_part(request.region, request.scan.grid)
        return probability

    def predict(self, request: Request) -> Prediction:
        grid, settings = request.scan.grid, self.card.settings(Settings)
        spacing_mm = np.array(settings.spacing_mm)
        request.progress(0.0, "Finding the pancreas")
        centre, size = search_extent(request, settings)
        is_slab = size[0] * grid.spacing[0] < SLAB_MM
        wide = lattice_within(request, centre, size, settings.locate_scale * spacing_mm)
        coarse = self._probability(request, wide)
        if coarse.max() <= (0 if request.anyway else FAINTEST):
            raise nothing_found(request)
        found = one_organ(coarse, 0.3 * coarse.max(), wide.step * grid.spacing, is_slab)
        centre, size = wide.extent(bounding_box(found) or ())
        size = np.maximum(size * grid.spacing + 2 * _MARGIN_MM, _LEAST_VIEW_MM) / grid.spacing

        close = lattice_within(request, centre, size, spacing_mm)
        fine = np.zeros(close.shape, np.float32)
        for index, zoom in enumerate(_ZOOMS):
            request.progress(0.3 + 0.7 * index / len(_ZOOMS), "Outlining the pancreas")
            view = lattice_within(request, *close.extent(whole_box(close.shape)), zoom * spacing_mm)
            fine += moved(self._probability(request, view), view, close) / len(_ZOOMS)
        nearby, box = around_organ(fine, close, request, self.threshold(request), is_slab)
        certainty = (expected_dice(fine, nearby & (fine > 0.5)) + agreement(fine, moved(coarse, wide, close))) / 2
        return Prediction(grid, box, {"pancreas": close.paste(fine * nearby, box)}, confidence=certainty)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        settings = self.card.settings(Settings)
        return judged(prediction, request, settings, self.threshold(request), settings.confidence_line)
