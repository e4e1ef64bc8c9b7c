"""One way to train a 3D segmenter. It knows no organ: it is given sources of samples, and the card that will run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator

from ...networks.unet3d import UNet3d
from ..loop import Batch, TrainingSpec
from ..muon import MuonWithAdamW
from .loss import partial_label_loss
from .patches import PatchGrid
from .samples import Source

Choice = TypeVar("Choice")
_LEAST_SLICES = 24
FREE_AXES = {0: "batch", 2: "depth", 3: "height", 4: "width"}


@dataclass(frozen=True)
class Batches:
    sources: Sequence[tuple[Source, float]]
    """Each with its share of the samples."""
    grids: Sequence[tuple[PatchGrid, float]]
    """Likewise. One network learns every scale, so it can both find a structure and outline it."""
    normalise: Callable[[np.ndarray], np.ndarray]
    """The pipeline's own scaling of the image."""
    size: int = 3

    def __post_init__(self) -> None:
        # In bfloat16, oneDNN gives wrong gradients where a layer has fewer slices than its kernel.
        if any(grid.shape[0] < _LEAST_SLICES for grid, _ in self.grids):
            raise ValueError(f"A patch needs at least {_LEAST_SLICES} slices.")

    def __call__(self, random: Generator) -> Batch:
        samples = []
        for source, grid in zip(self._spread(random, self.sources), self._spread(random, self.grids), strict=True):
            samples.append(source(random, grid))
        images = torch.from_numpy(self.normalise(np.stack([sample.image for sample in samples])))
        labels = np.stack([sample.labels for sample in samples])
        outlined = np.stack([sample.outlined for sample in samples])
        images = images.contiguous(memory_format=torch.channels_last_3d)
        return images, torch.from_numpy(labels), torch.from_numpy(outlined)

    def _spread(self, random: Generator, shares: Sequence[tuple[Choice, float]]) -> list[Choice]:
        """Every batch gets nearly the same mix, which keeps batch normalisation steady."""
        limits = np.cumsum([share for _, share in shares])
        draws = limits[-1] * (random.permutation(self.size) + random.random()) / self.size
        return [shares[index][0] for index in np.searchsorted(limits, draws)]


def training_spec(batches: Batches, channels: int, classes: int, widths: Sequence[int] = (32, 64, 128)) -> TrainingSpec:
    network = UNet3d(channels, classes, widths)
    return TrainingSpec(
        network, batches, partial_label_loss, 3e-3, weight_decay=0.05, warm_up=0.01, optimiser=MuonWithAdamW
    )
