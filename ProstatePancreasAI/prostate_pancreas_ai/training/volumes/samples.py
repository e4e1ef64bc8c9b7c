"""Where training patches come from. A source is anything that gives a labelled patch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator
from torch import Tensor

from ..losses import UNKNOWN
from .filters import blurred
from .patches import Deformation, PatchGrid, beyond_ends, interpolated, linear, nearest, random_offsets

_ON_TARGET_SHARE = 0.86
_OFF_CENTRE = 0.12


@dataclass
class Sample:
    image: Tensor
    """(channels, depth, height, width), in the scan's own units."""
    labels: np.ndarray
    """Each voxel's class, or UNKNOWN."""
    outlined: np.ndarray
    """For each class, whether the labels show it. One that they do not show may lie anywhere in the background."""


Source = Callable[[Generator, PatchGrid], Sample]


def target_voxels(is_target: np.ndarray) -> np.ndarray:
    return np.argwhere(is_target[:, ::2, ::2]).astype(np.int16) * np.array([1, 2, 2], np.int16)


def place_patch(
    random: Generator,
    grid: PatchGrid,
    shape: tuple[int, ...],
    spacing_mm: np.ndarray,
    targets: np.ndarray,
    deformation: Deformation,
) -> Tensor:
    """The indices of a patch's voxels in a volume. Most patches lie near one of `targets`, and the rest anywhere."""
    if len(targets) and random.random() < _ON_TARGET_SHARE:
        centre = random.choice(targets) + random.normal(0, _OFF_CENTRE * grid.size_mm) / spacing_mm
    else:
        centre = random.uniform(0, shape)
    margin = np.minimum(0.35 * grid.size_mm / spacing_mm, np.array(shape) / 2)
    centre = np.clip(centre, margin - 0.5, shape - margin - 0.5)
    return interpolated(centre + random_offsets(random, grid, deformation) / spacing_mm, grid.shape)


@dataclass(frozen=True, eq=False)
class LabelledVolume:
    """A scan with its labels, which may be UNKNOWN on any slice."""

    patient: str
    image: np.ndarray
    """(channels, depth, height, width)."""
    labels: np.ndarray
    spacing_mm: np.ndarray
    outlined: np.ndarray
    _smoothed: dict[tuple[float, ...], np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def targets(self) -> np.ndarray:
        """The first structure is the one that most patches are to show."""
        return target_voxels(self.labels == 1)

    def smoothed_for(self, grid: PatchGrid) -> np.ndarray:
        """A pipeline averages when it shrinks a scan, so a coarse patch must not just skip voxels."""
        variance = (np.divide(grid.spacing_mm, self.spacing_mm) ** 2 - 2) / 6
        if variance.max() <= 0:
            return self.image
        if grid.spacing_mm not in self._smoothed:
            smooth = blurred(Tensor(self.image.astype(np.float32)), np.sqrt(variance.clip(0)))
            self._smoothed[grid.spacing_mm] = smooth.numpy().astype(self.image.dtype)
        return self._smoothed[grid.spacing_mm]


class Scans:
    """Patches of real scans. Each patient comes up equally often, however many scans they have."""

    def __init__(self, volumes: Sequence[LabelledVolume], deformation: Deformation) -> None:
        self._deformation = deformation
        patients = sorted({volume.patient for volume in volumes})
        self._by_patient = [[volume for volume in volumes if volume.patient == patient] for patient in patients]

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        own = self._by_patient[random.integers(len(self._by_patient))]
        volume = own[random.integers(len(own))]
        indices = place_patch(random, grid, volume.labels.shape, volume.spacing_mm, volume.targets, self._deformation)
        labels = nearest(volume.labels, indices)
        labels[beyond_ends(indices, len(volume.labels))] = UNKNOWN
        return Sample(linear(volume.smoothed_for(grid), indices), labels, volume.outlined)
