"""The whole gland from one look at the whole volume, resized to the network's grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import InputError, NoConfidentResult
from ..imaging.resample import resample, resize
from ..imaging.volume import Box, Volume, bounding_box
from .base import Pipeline, Request
from .masks import expected_dice, strongest_component
from .prediction import Prediction


@dataclass(frozen=True)
class Settings:
    grid: list[int]
    min_ml: float
    max_ml: float
    min_confidence: float


def network_input(scans: Sequence[Volume], settings: Settings) -> tuple[np.ndarray, Box]:
    """Each channel on the first one's scanned box, from 0 to 1. One bright voxel must not set the scale."""
    box = bounding_box(scans[0].array > scans[0].array.min()) or ()
    channels = [resize(resample(one, scans[0].grid.region(box)), tuple(settings.grid)) for one in scans]
    scaled = [(one - one.min()) / max(np.percentile(one, 99.9) - one.min(), 1e-9) for one in channels]
    return np.clip(scaled, 0, 1).astype(np.float32), box


class WholeVolume(Pipeline):
    def check_labels(self) -> None:
        if self.card.labels != ["background", "gland"]:
            raise InputError(f"The labels of {self.card.name} must be background and gland.")

    def predict(self, request: Request) -> Prediction:
        grid = request.scan.grid
        if grid.spacing[1:].max() > 2.4 or grid.shape[0] < 3:
            raise InputError("The scan is sagittal, coronal or only a slice or two. Give the whole axial T2.")
        channels, box = network_input(request.scans, self.card.settings(Settings))
        direct, mirrored = self.model.run(np.stack([channels, channels[..., ::-1]]))[0]
        probability = 1 / (1 + np.exp(-(direct + mirrored[..., ::-1]) / 2))
        return Prediction(grid, box, {"gland": resize(probability, grid.region(box).shape)})

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        settings, probability = self.card.settings(Settings), prediction.foreground
        gland = strongest_component(probability, self.threshold(request))
        confidence, millilitres = expected_dice(probability, gland), gland.sum() * prediction.grid.voxel_ml
        if not settings.min_ml <= millilitres <= settings.max_ml or confidence < settings.min_confidence:
            raise NoConfidentResult(f"{self.card.name} found no plausible prostate. Try the default model.")
        return replace(prediction, masks={"gland": gland}, confidence=confidence)
