"""SIMULATED scanners and contrasts, on a patch whose channels are scaled for the network."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ....pipelines.structures import Settings
from ...augment import log_uniform
from ...volumes.filters import blurred, noise
from ...volumes.patches import PatchGrid
from ...volumes.samples import Sample, Source
from ..pancreas.ct_augmentation import augment, little_fat, other_phase, other_scanner

_FOR_CT = ((other_phase, 0.7), (little_fat, 0.15), (other_scanner, 0.85))
_BROAD = (8.0, 16.0, 16.0)


def _other_ct(random: Generator, sample: Sample, grid: PatchGrid, hu_window: list[float]) -> Tensor:
    low, high = hu_window
    unit = (high - low) / 4
    in_hu = replace(sample, image=(sample.image + 2) * unit + low)
    augment(random, in_hu, grid, _FOR_CT)
    return ((in_hu.image - low) / unit - 2).clamp(-2, 2)


def _other_mri(random: Generator, image: Tensor) -> Tensor:
    shape = image.shape[1:]
    floor = image.min()
    signal = image - floor
    if random.random() < 0.5:
        top = signal.max().clamp_min(1e-3)
        bent = (signal / top) ** log_uniform(random, 0.65, 1.5)
        signal = bent * (signal.mean() / bent.mean().clamp_min(1e-6))
    if random.random() < 0.6:
        signal = signal * torch.exp(random.uniform(0, 0.2) * noise(random, shape, _BROAD))
    if random.random() < 0.4:
        signal = signal + log_uniform(random, 0.03, 0.25) * noise(random, shape, (0.0, 0.5, 0.5))
    if random.random() < 0.3:
        softness = random.uniform(0.3, 1.0)
        signal = blurred(signal, (random.uniform(0, 0.8), softness, softness))
    elif random.random() < 0.25:
        signal = signal + random.uniform(0.3, 1) * (signal - blurred(signal, (0, 0.8, 0.8)))
    return (signal + floor) * log_uniform(random, 0.75, 1.3) + random.normal(0, 0.2)


@dataclass(frozen=True)
class Augmented:
    source: Source
    settings: Settings

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        sample = self.source(random, grid)
        channels = []
        for channel, hu_window in zip(sample.image.split(1), self.settings.hu_windows, strict=True):
            alone = replace(sample, image=channel)
            channels.append(_other_ct(random, alone, grid, hu_window) if hu_window else _other_mri(random, channel))
        image = torch.cat(channels)
        if self.settings.mirror and random.random() < 0.5:
            return Sample(image.flip(-1), np.flip(sample.labels, -1), sample.outlined)
        return replace(sample, image=image)
