"""Look for a tumor inside the pancreas's box on each slice."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from ..core.progress import Progress, silent
from ..imaging.intensity import window
from ..imaging.resample import resize
from ..imaging.volume import Volume, bounding_box
from ..models.runner import Model, class_probabilities
from .masks import Found, strongest_component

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
    settings, channel = model.card.settings(Settings), model.card.labels.index("tumor")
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


def add_tumor(scan: Volume, organ: Found, model: Model, progress: Progress = silent) -> Found:
    """Label the most probable tumor 2. It may reach past the organ's mask, which often stops at a tumor's edge."""
    progress(0.0, "Looking for a tumor")
    settings, spacing = model.card.settings(Settings), scan.grid.spacing
    hu, margin = scan.array[organ.box], round(_MARGIN_MM / spacing[1])
    boxes: list[Any] = [(index, *box) for index, mask in enumerate(organ.labels) if (box := bounding_box(mask, margin))]
    probability = np.zeros(hu.shape, np.float32)
    for box, answer in zip(boxes, tumor_probabilities([hu[box] for box in boxes], model), strict=True):
        probability[box] = answer
    probability = ndimage.gaussian_filter1d(probability, 2.5 / spacing[0], axis=0, mode="nearest")
    # Nearly every training crop held a tumor, so the network is lukewarm about healthy slices too.
    convinced = ndimage.maximum_filter1d(probability.max((1, 2)), 2 * round(3 / spacing[0]) + 1) >= settings.min_peak
    tumor = strongest_component(probability * convinced[:, None, None], model.card.threshold)
    labels = organ.labels.copy()
    if tumor.sum() * scan.grid.voxel_ml >= settings.min_ml and labels[tumor].any():
        labels[tumor] = 2
        notes = [*organ.notes, "The tumor is a candidate to check: healthy or inflamed pancreas is often marked too."]
        return Found(organ.box, labels, organ.confidence, notes)
    return Found(organ.box, labels, organ.confidence, organ.notes)
