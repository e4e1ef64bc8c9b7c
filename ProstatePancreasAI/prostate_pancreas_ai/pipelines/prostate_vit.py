"""The whole gland on the 3D ViT's fixed grid: laid over the whole volume, or over a window around the gland."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..core.errors import InputError, NoConfidentResult
from ..imaging.intensity import standardise
from ..imaging.resample import Lattice, resample, resize
from ..imaging.volume import Box, Volume, bounding_box, whole_box
from .base import Pipeline, Request
from .masks import expected_dice, strongest_component
from .prediction import Prediction

WIDE_WINDOW_MM = np.array([90.0, 140.0, 140.0])
_LEAST_WINDOW_MM = np.array([50.0, 60.0, 60.0])
_MARGIN = 1.5
_LOOKS = 4


@dataclass(frozen=True)
class Settings:
    grid: list[int]
    min_ml: float
    max_ml: float
    min_confidence: float


def network_input(scans: Sequence[Volume], settings: Settings) -> tuple[np.ndarray, Box]:
    """Each channel on the first one's scanned box, from 0 to 1. One bright voxel must not set the scale."""
    box = bounding_box(scans[0].array > scans[0].array.min()) or ()
    channels = [resize(resample(image, scans[0].grid.region(box)), tuple(settings.grid)) for image in scans]
    scaled = [
        (channel - channel.min()) / max(np.percentile(channel, 99.9) - channel.min(), 1e-9) for channel in channels
    ]
    return np.clip(scaled, 0, 1).astype(np.float32), box


def on_first_grid(scans: Sequence[Volume]) -> list[np.ndarray]:
    """A standardised scan's negative background is raised to zero, which a window takes for "not scanned"."""
    return [resample(image, scans[0].grid) - min(np.percentile(image.array, 5), 0) for image in scans]


def window_mm(gland_mm: np.ndarray) -> np.ndarray:
    """Square in plane."""
    return np.maximum(_MARGIN * np.array([gland_mm[0], *[gland_mm[1:].max()] * 2]), _LEAST_WINDOW_MM)


class WholeVolume(Pipeline):
    def check_labels(self) -> None:
        if self.card.labels != ["background", "gland"]:
            raise InputError(f"The labels of {self.card.name} must be background and gland.")

    def _probability(self, channels: np.ndarray) -> np.ndarray:
        direct, mirrored = self.model.run(np.stack([channels, channels[..., ::-1]]))[0]
        return expit((direct + mirrored[..., ::-1]) / 2)

    def _gland(self, scans: Sequence[Volume]) -> tuple[np.ndarray, Box]:
        channels, box = network_input(scans, self.card.settings(Settings))
        return resize(self._probability(channels), scans[0].grid.region(box).shape), box

    def predict(self, request: Request) -> Prediction:
        grid = request.scan.grid
        if grid.spacing[1:].max() > 2.4 or grid.shape[0] < 3:
            raise InputError("The scan is sagittal, coronal or only a slice or two. Give the whole axial T2.")
        probability, box = self._gland(request.scans)
        return Prediction(grid, box, {"gland": probability})

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        settings = self.card.settings(Settings)
        probability = prediction.foreground
        gland = strongest_component(probability, self.threshold(request))
        # Nobody has fitted this to real Dice, so it may decline a scan but is not reported as a confidence.
        certainty = expected_dice(probability, gland)
        millilitres = gland.sum() * prediction.grid.voxel_ml
        if not settings.min_ml <= millilitres <= settings.max_ml or certainty < settings.min_confidence:
            raise NoConfidentResult(f"{self.card.name} found no plausible prostate. Try the default model.")
        return replace(prediction, masks={"gland": gland})


class GlandWindow(WholeVolume):
    """A wide window in the scan's middle comes first. Each further one is fitted to the outline before it."""

    def _gland(self, scans: Sequence[Volume]) -> tuple[np.ndarray, Box]:
        grid = scans[0].grid
        shape = tuple(self.card.settings(Settings).grid)
        sequences = on_first_grid(scans)
        centre = (np.array(grid.shape) - 1) / 2
        size = WIDE_WINDOW_MM / grid.spacing
        for _ in range(_LOOKS):
            window = Lattice.around(centre, size / shape, shape)
            probability = self._probability(np.stack([standardise(window.sample(sequence)) for sequence in sequences]))
            outline = bounding_box(strongest_component(probability, probability.max() / 2))
            centre, size = window.extent(outline or whole_box(shape))
            centre = centre.clip(0, np.array(grid.shape) - 1)
            size = window_mm(size * grid.spacing) / grid.spacing
        box = window.reach(grid.shape)
        return window.paste(probability, box), box
