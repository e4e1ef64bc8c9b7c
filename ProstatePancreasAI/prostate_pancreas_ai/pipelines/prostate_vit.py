"""The whole gland from one look at the whole volume, resized to the network's grid."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError, NoConfidentResult
from ..imaging.resample import resample, resize
from ..imaging.volume import Box, Volume, bounding_box
from ..models.runner import Model
from .masks import Found, expected_dice, strongest_component


@dataclass(frozen=True)
class Settings:
    grid: list[int]
    min_ml: float
    max_ml: float
    min_confidence: float


def network_input(scans: list[Volume], settings: Settings) -> tuple[np.ndarray, Box]:
    """Each channel on the first one's scanned box, from 0 to 1. One bright voxel must not set the scale."""
    box = bounding_box(scans[0].array > scans[0].array.min()) or ()
    channels = [resize(resample(one, scans[0].grid.region(box)), tuple(settings.grid)) for one in scans]
    scaled = [(one - one.min()) / max(np.percentile(one, 99.9) - one.min(), 1e-9) for one in channels]
    return np.clip(scaled, 0, 1).astype(np.float32), box


def segment_with_vit(scans: list[Volume], model: Model, threshold: float) -> Found:
    settings, grid = model.card.settings(Settings), scans[0].grid
    if grid.spacing[1:].max() > 2.4 or grid.shape[0] < 3:
        raise InputError("The scan is sagittal, coronal or only a slice or two. Give the whole axial T2.")
    channels, box = network_input(scans, settings)
    mirrored = model.run(np.stack([channels, channels[..., ::-1]]))[0]
    probability = resize(1 / (1 + np.exp(-(mirrored[0] + mirrored[1, ..., ::-1]) / 2)), grid.region(box).shape)
    gland = strongest_component(probability, threshold)
    confidence, millilitres = expected_dice(probability, gland), gland.sum() * grid.voxel_ml
    if not settings.min_ml <= millilitres <= settings.max_ml or confidence < settings.min_confidence:
        raise NoConfidentResult(f"{model.card.name} found no plausible prostate. Try the default model.")
    return Found(box, gland.astype(np.uint8), confidence)
