"""SIMULATED scanners, contrast phases and patients, on a patch of CT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator

from ...augment import log_uniform
from ...volumes.filters import blurred, noise
from ...volumes.patches import PatchGrid
from ...volumes.samples import Sample, Source

Chances = Sequence[tuple[Callable[[Generator, Sample, PatchGrid], None], float]]
_FAT_HU = -100.0
_BROAD = (3.6, 6.0, 6.0)


def _fine_share(grid: PatchGrid) -> float:
    """Noise and blur are given for pixels of 1.5 mm. Larger ones average them away."""
    return min(1.5 / grid.spacing_mm[1], 1)


def other_phase(random: Generator, sample: Sample, grid: PatchGrid) -> None:
    """Muscle, at about 50 HU, hardly enhances; what is brighter holds contrast agent, or is bone."""
    hu = sample.image
    uptake = log_uniform(random, 0.55, 1.6) if random.random() < 0.9 else random.uniform(0.1, 0.5)
    varying = uptake * (1 + random.uniform(0, 0.15) * noise(random, grid.shape, _BROAD))
    is_bone = ((hu - 250) / 80).clamp(0, 1)
    sample.image = hu + (hu - random.uniform(25, 55)).clamp_min(0) * (varying - 1) * (1 - is_bone)


def fatty_gland(random: Generator, sample: Sample, grid: PatchGrid) -> None:
    gland = blurred(torch.from_numpy(sample.labels == 1).float(), (0.5, 0.9, 0.9))
    lobules = random.uniform(0.05, 0.25) * _fine_share(grid) * noise(random, grid.shape, (0.6, 1.0, 1.0))
    share = (random.uniform(0, 0.5) + lobules + 0.08 * noise(random, grid.shape, _BROAD)).clamp(0, 1) * gland
    sample.image = sample.image - share * (sample.image - _FAT_HU).clamp_min(0)


def little_fat(random: Generator, sample: Sample, grid: PatchGrid) -> None:
    """As with ascites, or in a lean patient: the planes between the organs fade."""
    hu = sample.image
    is_tissue = ((hu + 190) / 60).clamp(0, 1)
    sample.image = hu + (25 - hu).clamp_min(0) * random.uniform(0.2, 0.8) * is_tissue


def other_scanner(random: Generator, sample: Sample, grid: PatchGrid) -> None:
    fine = _fine_share(grid)
    thickness = random.uniform(0.4, 1.0) if random.random() < 0.4 else 0
    softness = random.uniform(0.3, 0.8) if random.random() < 0.25 else 0
    grain = ((0.0, 0.0, 0.0), (0.0, 0.5, 0.5), (0.5, 0.7, 0.7))[random.integers(3)]
    hu = sample.image + log_uniform(random, 3, 22) * fine * noise(random, grid.shape, grain)
    hu = blurred(hu, (thickness * fine, softness * fine, softness * fine))
    if random.random() < 0.15:
        hu = hu + random.uniform(0.3, 1) * (hu - blurred(hu, (0, 0.8, 0.8)))
    sample.image = hu * log_uniform(random, 0.88, 1.14) + random.normal(0, 7)


def augment(random: Generator, sample: Sample, grid: PatchGrid, chances: Chances) -> None:
    for augmentation, chance in chances:
        if random.random() < chance:
            augmentation(random, sample, grid)


@dataclass(frozen=True)
class Augmented:
    source: Source
    chances: Chances

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        sample = self.source(random, grid)
        augment(random, sample, grid, self.chances)
        return sample


FOR_PAINTED = ((other_scanner, 1.0),)
FOR_REAL = ((fatty_gland, 0.15), (other_phase, 0.8), (little_fat, 0.2), (other_scanner, 0.85))
