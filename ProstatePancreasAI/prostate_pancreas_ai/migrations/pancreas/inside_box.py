"""A tumor inside the pancreas's box on each slice. Models trained by releases up to 0.2.0 run this way."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from ...imaging.intensity import window
from ...imaging.resample import resize
from ...imaging.volume import bounding_box
from ...models.runner import Model, class_probabilities
from ...pipelines.base import Pipeline, Request
from ...pipelines.masks import strongest_component
from ...pipelines.prediction import Prediction

_CROPS_PER_RUN = 16
_MARGIN_MM = 2.0


@dataclass(frozen=True)
class Settings:
    hu_window: list[float]
    shape: list[int]
    min_ml: float
    min_peak: float
    """A slice holds tumor only if it or a neighbour is this sure of some of it."""


def tumor_probabilities(crops: list[np.ndarray], model: Model) -> list[np.ndarray]:
    """For crops in HU, each cut to the pancreas: the mean over its eight turned and mirrored views."""
    settings = model.card.settings(Settings)
    channel = model.card.labels.index("tumor")
    answers: list[np.ndarray] = []
    for first in range(0, len(crops), _CROPS_PER_RUN):
        some = crops[first : first + _CROPS_PER_RUN]
        stack = np.stack([resize(window(crop, *settings.hu_window), tuple(settings.shape)) for crop in some])
        mirrors = []
        for turns, side in product(range(4), (1, -1)):
            answer = class_probabilities(model, np.rot90(stack[..., ::side], turns, (1, 2)))[channel]
            mirrors.append(np.rot90(answer, -turns, (1, 2))[..., ::side])
        answers += [resize(answer, crop.shape) for answer, crop in zip(np.mean(mirrors, 0), some, strict=True)]
    return answers


class InsideBox(Pipeline):
    """Draws the most probable tumor. It may reach past the organ's mask, which often stops at a tumor's edge."""

    follows = True

    def predict(self, request: Request) -> Prediction:
        request.progress(0.0, "Looking for a tumor")
        organ = request.earlier
        spacing = request.scan.grid.spacing
        assert organ is not None
        hu = request.scan.array[organ.box]
        margin = round(_MARGIN_MM / spacing[1])
        boxes: list[Any] = [(at, *box) for at, mask in enumerate(organ.whole) if (box := bounding_box(mask, margin))]
        tumor = np.zeros(hu.shape, np.float32)
        for box, answer in zip(boxes, tumor_probabilities([hu[box] for box in boxes], self.model), strict=True):
            tumor[box] = answer
        tumor = ndimage.gaussian_filter1d(tumor, 2.5 / spacing[0], axis=0, mode="nearest")
        return replace(organ, probabilities={"pancreas": organ.foreground * (1 - tumor), "tumor": tumor}, masks={})

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        assert request.earlier is not None
        settings = self.card.settings(Settings)
        grid = prediction.grid
        organ = request.earlier.whole
        probability = prediction.probabilities["tumor"]
        # Nearly every training crop held a tumor, so the network is lukewarm about healthy slices too.
        peaks = ndimage.maximum_filter1d(probability.max((1, 2)), 2 * round(3 / grid.spacing[0]) + 1)
        convinced = peaks >= settings.min_peak
        tumor = strongest_component(probability * convinced[:, None, None], self.threshold(request))
        if tumor.sum() * grid.voxel_ml < settings.min_ml or not organ[tumor].any():
            return replace(prediction, masks={"pancreas": organ, "tumor": np.zeros_like(organ)})
        found = replace(prediction, masks={"pancreas": organ & ~tumor, "tumor": tumor})
        return found.noting("The tumor is a candidate to check: healthy or inflamed pancreas is often marked too.")
