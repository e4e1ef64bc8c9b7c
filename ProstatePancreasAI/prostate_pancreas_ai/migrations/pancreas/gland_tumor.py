"""A tumor inside the pancreas, slice by slice, drawn if its score is high. Models trained by 0.3.0 run this way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...imaging.gland_contrast import gland_level, gland_picture
from ...imaging.resample import Lattice
from ...imaging.segments import Mask
from ...imaging.volume import bounding_box, whole_box
from ...measure.lesions import Lesion
from ...models.runner import class_probabilities
from ...pipelines.base import Pipeline, Request
from ...pipelines.masks import components
from ...pipelines.pancreas.search import with_contrast_note
from ...pipelines.prediction import Prediction

_SLICES_PER_RUN = 24
_SLICE_MM = 2.5
_SMOOTHING_MM = 2.0
_TEST_TIME_FLIPS = ((), (1,), (2,), (1, 2))


@dataclass(frozen=True)
class Settings:
    pixel_mm: float
    core_ml: float
    """The scan's score is the mean probability in this much of its likeliest tissue."""
    min_score: float


def _lattice(shape: tuple[int, ...], spacing: np.ndarray, pixel_mm: float) -> Lattice:
    slices = shape[0] if spacing[0] >= 0.7 * _SLICE_MM else max(round(shape[0] * spacing[0] / _SLICE_MM), 1)
    step = np.array([shape[0] / slices, *(pixel_mm / spacing[1:])])
    height, width = (int(max(64, 16 * np.ceil(pixels / 16 + 0.4))) for pixels in (shape / step)[1:])
    return Lattice.around((np.array(shape) - 1) / 2, step, (slices, height, width))


class GlandTumor(Pipeline):
    """The tumor stays inside the organ's mask, so a user's own outline is never changed."""

    follows = True

    def _probability(self, pictures: np.ndarray) -> np.ndarray:
        channel = self.card.labels.index("tumor")
        total = np.zeros_like(pictures)
        for first in range(0, len(pictures), _SLICES_PER_RUN):
            some = slice(first, first + _SLICES_PER_RUN)
            for axes in _TEST_TIME_FLIPS:
                total[some] += np.flip(class_probabilities(self.model, np.flip(pictures[some], axes))[channel], axes)
        return total / len(_TEST_TIME_FLIPS)

    def predict(self, request: Request) -> Prediction:
        request.progress(0.0, "Looking for a tumor")
        organ = request.earlier
        spacing = request.scan.grid.spacing
        assert organ is not None
        whole = organ.whole
        slices, *_ = bounding_box(whole) or ()
        box = (slices, *(bounding_box(whole, 3) or ())[1:])
        hu = request.scan.array[organ.box][box]
        gland = whole[box]
        level_hu = gland_level(hu, gland, spacing[1])
        lattice = _lattice(hu.shape, spacing, self.card.settings(Settings).pixel_mm)
        share = lattice.sample(gland)
        found = self._probability(gland_picture(lattice.sample(hu), share, level_hu))
        # Weighted by the gland's share, so that a tumor at its edge is not thinned out by what lies beyond.
        sigma = _SMOOTHING_MM / (lattice.step[0] * spacing[0])
        weighted, weight = ndimage.gaussian_filter1d(np.stack([found * share, share]), sigma, axis=1, mode="nearest")
        tumor = np.zeros(whole.shape, np.float32)
        tumor[box] = gland * lattice.paste(weighted / np.maximum(weight, 1e-3), whole_box(hu.shape))
        probabilities = {"pancreas": organ.foreground * (1 - tumor), "tumor": organ.foreground * tumor}
        scored = replace(organ, probabilities=probabilities, masks={})
        return with_contrast_note(scored, level_hu)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        assert request.earlier is not None
        settings = self.card.settings(Settings)
        grid = prediction.grid
        organ = request.earlier.whole
        probability = prediction.probabilities["tumor"] / np.maximum(prediction.foreground, 1e-6)
        core_voxels = max(round(settings.core_ml / grid.voxel_ml), 1)
        score = float(np.sort(probability[organ])[-core_voxels:].mean())
        result = replace(prediction, score=score, score_threshold=settings.min_score)
        if score < settings.min_score and not request.candidate:
            return replace(result, masks={"pancreas": organ, "tumor": np.zeros_like(organ)})

        pieces = components(organ & (probability >= min(self.threshold(request), probability.max() / 2)))
        tumor = pieces == np.bincount(pieces[pieces > 0], probability[pieces > 0] ** 4).argmax()
        lesion = Lesion(Mask.of(tumor, prediction.box), grid, score)
        result = replace(result, masks={"pancreas": organ & ~tumor, "tumor": tumor}, lesions=(lesion,))
        if score < settings.min_score:
            return result.noting("The tumor is only a candidate, drawn on request: its score is under the threshold.")
        return result
