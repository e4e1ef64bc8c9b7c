"""Patches of a gland with a tumor in it, as the tumor network sees them: real crops, laid tumors and painted ones."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from ....imaging.gland_contrast import gland_level, tumor_channels
from ....imaging.volume import bounding_box
from ...losses import UNKNOWN
from ...volumes.filters import blurred, noise
from ...volumes.patches import PatchGrid
from ...volumes.samples import LabelledVolume, Sample, Source
from .ct_augmentation import augment, fatty_gland, other_phase, other_scanner
from .stacks import AIR_HU, CtStack
from .transplants import Donor, lay_tumor, thick_spot

CLASSES = ["background", "tumor"]
_OUTLINED = np.ones(len(CLASSES), bool)
_AUGMENTATIONS = ((fatty_gland, 0.08), (other_phase, 0.3), (other_scanner, 0.6))
_MARGIN_VOXELS, _LEAST_GLAND_VOXELS = 12, 50
_LAID_SHARE, _LOOSE_SHARE, _MARKED_SHARE = 0.75, 0.4, 0.5


def gland_volume(stack: CtStack) -> LabelledVolume:
    """HU and the gland as two channels. The label is the tumor, or else the gland, since patches go to the label."""
    is_gland = stack.labels > 0
    box = bounding_box(is_gland, _MARGIN_VOXELS) or ()
    planes = [(0, 0), (1, 1), (1, 1)]
    image = np.stack([np.pad(stack.hu[box], planes, constant_values=AIR_HU), np.pad(is_gland[box], planes)])
    labels = np.pad(stack.labels[box] == (2 if stack.has_tumor else 1), planes).astype(np.uint8)
    return LabelledVolume(stack.patient, image.astype(np.int16), labels, stack.spacing_mm, _OUTLINED)


@dataclass(frozen=True)
class LaidTumors:
    """SIMULATED: real tumors in healthy glands. Some glands stay healthy."""

    healthy: Source
    donors: list[Donor]

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        sample = self.healthy(random, grid)
        hu, gland = sample.image.numpy()
        sample.labels[sample.labels != UNKNOWN] = 0
        if random.random() < _LAID_SHARE and (gland > 0.5).sum() > _LEAST_GLAND_VOXELS:
            donor = self.donors[int(random.integers(len(self.donors)))]
            centre = thick_spot(random, gland > 0.5)
            share = lay_tumor(random, hu, gland > 0.5, np.array(grid.spacing_mm), donor, centre)
            np.maximum(gland, share, out=gland)
            sample.labels[share > 0.5] = 1
        return sample


@dataclass(frozen=True)
class PaintedTumors:
    painted: Source
    """With the tumor as class 1 and the rest of the gland as class 2."""

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        sample = self.painted(random, grid)
        gland = blurred(torch.from_numpy(np.isin(sample.labels, (1, 2))).float(), (0.3, 0.7, 0.7))
        # The fat that it was painted in would darken its edge more than real neighbours do.
        hu = torch.lerp(sample.image[0], sample.image[0].clamp_min(random.uniform(-60, 40)), 1 - gland)
        return Sample(torch.stack([hu, gland]), (sample.labels == 1).astype(np.uint8), _OUTLINED)


def _loosely(random: Generator, gland: torch.Tensor, hu: torch.Tensor) -> torch.Tensor:
    """As a model might outline it, straying by some millimetres. It cannot stray beyond a crop."""
    level = (0.45 + 0.15 * noise(random, gland.shape, (3.6, 6.0, 6.0))).clamp(0.1, 0.7)
    loose = (6 * (blurred(gland, (1.2, 3, 3)) - level) + 0.5).clamp(0, 1)
    return torch.where(hu > AIR_HU + 40, loose, gland)


@dataclass(frozen=True)
class AsNetworkInput:
    source: Source
    """Of HU and the gland."""

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        sample = self.source(random, grid)
        hu, gland = sample.image
        if random.random() < _LOOSE_SHARE:
            gland = _loosely(random, gland, hu)
        is_gland = gland.numpy() > 0.5
        if not is_gland.any():
            return self(random, grid)
        labels = np.where(is_gland, sample.labels, 0).astype(np.uint8)
        scan = Sample(hu[None], is_gland & (labels != 1), _OUTLINED)
        augment(random, scan, grid, _AUGMENTATIONS)

        point = None
        if (labels == 1).any() and random.random() < _MARKED_SHARE:
            point = thick_spot(random, labels == 1)
        pixels, spacing_mm = scan.image[0].numpy(), np.array(grid.spacing_mm)
        level_hu = gland_level(pixels, is_gland, spacing_mm[1]) * random.uniform(0.92, 1.12)
        channels = tumor_channels(pixels, gland.numpy(), level_hu, point, spacing_mm)
        axes = tuple(axis for axis in (-3, -2, -1) if random.random() < 0.5)
        return Sample(torch.from_numpy(np.flip(channels, axes).copy()), np.flip(labels, axes), _OUTLINED)
