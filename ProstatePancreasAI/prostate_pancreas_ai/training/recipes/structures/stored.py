"""Cases on disk at the plan's resolution. A patch maps only its own part, so memory does not grow with the cohort."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from ....imaging.channels import channels_of
from ....imaging.resample import Lattice
from ....imaging.volume import Volume
from ....pipelines.structures import Settings
from ...losses import UNKNOWN
from ...volumes.patches import Deformation, PatchGrid, beyond_ends, linear, nearest
from ...volumes.samples import Sample, place_patch

_IMAGE_FINENESS = 0.7
_LABEL_FINENESS = 0.5
"""What is stored is finer than a patch by this, unless the scan is not, since a patch interpolates it again."""
_TARGETS_PER_STRUCTURE = 500


def grids_of(settings: Settings) -> list[PatchGrid]:
    fine = PatchGrid(tuple(settings.patch), tuple(settings.spacing_mm))
    return [fine, fine.coarser(settings.locate_scale)] if settings.locate_scale > 1 else [fine]


def _lattice(scan: Volume, spacing_mm: np.ndarray) -> Lattice:
    size = np.array(scan.grid.shape)
    shape = np.minimum(np.ceil(size * scan.grid.spacing / spacing_mm), size).astype(int)
    return Lattice.around((size - 1) / 2, size / shape, tuple(shape))


def _targets(labels: np.ndarray, count: int) -> np.ndarray:
    """As many voxels of each structure, so that a small one is shown as often as a large one."""
    random = np.random.default_rng(0)
    values = [value for value in range(1, count) if value in labels]
    places = [random.choice(np.flatnonzero(labels == value), _TARGETS_PER_STRUCTURE) for value in values]
    return np.stack(np.unravel_index(np.concatenate([np.zeros(0, int), *places]), labels.shape), 1).astype(np.int16)


@dataclass(frozen=True, eq=False)
class StoredCase:
    patient: str
    folder: Path
    size_mm: np.ndarray
    meaning: np.ndarray
    """For each value of its labels, the classes that such a voxel may be."""

    def write(self, scans: Sequence[Volume], labels: np.ndarray, settings: Settings, is_sparse: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        channels = channels_of(scans, settings.hu_windows)
        for index, grid in enumerate(grids_of(settings)):
            lattice = _lattice(scans[0], _IMAGE_FINENESS * np.array(grid.spacing_mm))
            image = np.stack([channel.sample(lattice).astype(np.float16) for channel in channels])
            np.save(self.folder / f"image{index}.npy", image)
        # Where little is labelled, no slice of it may be skipped.
        fineness = _LABEL_FINENESS / 100 if is_sparse else _LABEL_FINENESS
        lattice = _lattice(scans[0], fineness * np.array(settings.spacing_mm))
        axes = zip(lattice.start, lattice.step, lattice.shape, strict=True)
        labels = labels[np.ix_(*(np.rint(start + step * np.arange(size)).astype(int) for start, step, size in axes))]
        np.save(self.folder / "labels.npy", np.ascontiguousarray(labels))
        np.save(self.folder / "targets.npy", _targets(labels, len(self.meaning) // 2))

    def mapped(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))


class StoredScans:
    """A source of samples. Each patient comes up equally often, however many scans they have."""

    def __init__(self, cases: Sequence[StoredCase], grids: Sequence[PatchGrid], deformation: Deformation) -> None:
        by_patient = defaultdict(list)
        for case in cases:
            by_patient[case.patient].append(case)
        self._patients = list(by_patient.values())
        self._grids = list(grids)
        self._deformation = deformation

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        own = self._patients[random.integers(len(self._patients))]
        case = own[random.integers(len(own))]
        stored = case.mapped("labels")
        spacing_mm = case.size_mm / stored.shape
        indices = place_patch(random, grid, stored.shape, spacing_mm, case.mapped("targets"), self._deformation)
        labels = nearest(stored, indices)
        labels[beyond_ends(indices, len(stored))] = UNKNOWN
        image = case.mapped(f"image{self._grids.index(grid)}")
        scale = torch.tensor(np.divide(image.shape[1:], stored.shape), dtype=torch.float32).view(3, 1, 1, 1)
        return Sample(linear(image, (indices + 0.5) * scale - 0.5), labels, case.meaning)
