"""Outline the likeliest tumor in the pancreas, or the one at a point, for a user who knows that there is one."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import InputError
from ...imaging.gland_contrast import gland_level, tumor_channels
from ...imaging.resample import Lattice
from ...imaging.segments import Mask, box_shape, relative_box
from ...imaging.volume import Box, Grid, bounding_box, voxel_distances_mm, whole_box
from ...measure.lesions import Lesion
from ..base import Pipeline, Request
from ..masks import components
from ..prediction import Prediction
from ..volumes import probability_of
from .search import with_contrast_note

_TEST_TIME_FLIPS = ((), (2,), (3,), (1, 2, 3))
_MARGIN_MM = np.array([0, 8, 8])
_FARTHEST_POINT_MM, _LEAST_RADIUS_MM = 20, 4
_CANDIDATE = "The tumor is the likeliest place for one, drawn on request. It is no evidence that there is one."


@dataclass(frozen=True)
class Settings:
    spacing_mm: list[float]


def _distances_mm(grid: Grid, point: np.ndarray) -> np.ndarray:
    return voxel_distances_mm(grid.shape, grid.indices(point), grid.spacing)


def _reaching_point(organ: Prediction, point: np.ndarray) -> Prediction:
    """An outline often leaves a dark tumor out. A point beyond it adds the ball that reaches back to the outline."""
    gland = organ.mask()
    box = organ.grid.box_within(organ.region.corners(), 2 * _FARTHEST_POINT_MM)
    distances_mm = _distances_mm(organ.grid.region(box), point)
    gap_mm = float(distances_mm[gland.over(box)].min())
    if gap_mm > _FARTHEST_POINT_MM:
        raise InputError(f"The point lies {gap_mm:.0f} mm from the pancreas. Place it in the middle of the tumor.")
    if gap_mm <= np.linalg.norm(organ.grid.spacing) / 2:
        return organ
    is_added = (distances_mm <= gap_mm + _LEAST_RADIUS_MM) & ~gland.over(box)
    probability = np.zeros(box_shape(box), np.float32)
    probability[relative_box(organ.box, box)] = organ.foreground
    probability[is_added] = 1
    masks = {"pancreas": gland.over(box) | is_added}
    return replace(organ, box=box, probabilities={"pancreas": probability}, masks=masks)


def _likeliest(probability: np.ndarray, threshold: float) -> np.ndarray:
    pieces = components(probability > min(threshold, probability.max() / 2))
    return pieces == np.bincount(pieces[pieces > 0], probability[pieces > 0] ** 4).argmax()


def _at_point(probability: np.ndarray, threshold: float, distances_mm: np.ndarray) -> np.ndarray:
    """The user's word counts for the tissue right at the point, whatever the network makes of it."""
    distances_mm = np.where(probability > 0, distances_mm, np.inf)
    is_at_point = distances_mm <= max(_LEAST_RADIUS_MM / 2, distances_mm.min())
    pieces = components(is_at_point | (probability > min(threshold, probability[is_at_point].max() / 2)))
    return pieces == pieces.flat[distances_mm.argmin()]


class LikeliestTumor(Pipeline):
    """It cannot say whether there is a tumor, so it runs only on request."""

    follows = True
    on_request = True

    def _probability(
        self, hu: np.ndarray, gland: np.ndarray, level_hu: float, grid: Grid, point: np.ndarray | None
    ) -> np.ndarray:
        spacing_mm = np.array(self.card.settings(Settings).spacing_mm)
        size = np.array(hu.shape)
        shape = np.rint((size * grid.spacing + 2 * _MARGIN_MM) / spacing_mm).clip(1)
        step = spacing_mm / grid.spacing
        step[0] = size[0] / shape[0]
        lattice = Lattice.around((size - 1) / 2, step, tuple(map(int, shape)))
        share = lattice.sample(gland)
        marked = None if point is None else (grid.indices(point) - lattice.start) / step
        channels = tumor_channels(lattice.sample(hu), share, level_hu, marked, spacing_mm)
        total = np.zeros(lattice.shape, np.float32)
        for axes in _TEST_TIME_FLIPS:
            total += np.flip(probability_of("tumor", self.model, np.flip(channels, axes))[None], axes)[0]
        # Weighted by the gland's share, so that a tumor at its edge is not thinned out by what lies beyond.
        weighted, weight = (lattice.paste(values, whole_box(hu.shape)) for values in (total * share, share))
        return gland * weighted / np.maximum(len(_TEST_TIME_FLIPS) * weight, 1e-3)

    def predict(self, request: Request) -> Prediction:
        request.progress(0.0, "Outlining the tumor")
        organ = request.earlier
        assert organ is not None
        if request.point is not None:
            organ = _reaching_point(organ, request.point)
        whole = organ.whole
        box: Box = (*(bounding_box(whole) or ())[:1], *(bounding_box(whole, 3) or ())[1:])
        hu = request.scan.array[organ.box][box]
        tumor = np.zeros(box_shape(organ.box), np.float32)
        level_hu = gland_level(hu, whole[box], organ.grid.spacing[1])
        tumor[box] = self._probability(hu, whole[box], level_hu, organ.region.region(box), request.point)
        probabilities = {"pancreas": organ.foreground * (1 - tumor), "tumor": organ.foreground * tumor}
        scored = replace(organ, probabilities=probabilities, masks={})
        return with_contrast_note(scored, level_hu)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        assert request.earlier is not None
        organ = request.earlier.mask().over(prediction.box)
        probability = prediction.probabilities["tumor"] / np.maximum(prediction.foreground, 1e-6)
        if request.point is None:
            tumor = _likeliest(probability, self.threshold(request))
        else:
            tumor = _at_point(probability, self.threshold(request), _distances_mm(prediction.region, request.point))
        lesion = Lesion(Mask.of(tumor, prediction.box), prediction.grid)
        result = replace(prediction, masks={"pancreas": organ & ~tumor, "tumor": tumor}, lesions=(lesion,))
        return result if request.point is not None else result.noting(_CANDIDATE)
