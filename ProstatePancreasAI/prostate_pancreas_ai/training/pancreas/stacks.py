"""Annotated CT as the pancreas recipes hold it, and random views cut from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ...imaging.volume import Volume
from .. import augment

AIR_HU = -200.0
"""Below every window, so nothing darker need be kept."""


@dataclass(frozen=True, eq=False)
class CtStack:
    """Neighbouring axial slices of one patient: a whole scan, a run of crops, or a lone slice."""

    patient: str
    hu: np.ndarray
    labels: np.ndarray
    """1 is pancreas and 2 is tumor."""
    pixel_mm: float
    slice_mm: float
    knows_tumor: bool = True
    """False for a mask of the whole organ, which does not say that it is free of tumor."""
    fold: str = ""

    def as_scan(self) -> Volume:
        return Volume(self.hu, np.diag([self.pixel_mm, self.pixel_mm, self.slice_mm, 1]))

    @cached_property
    def has_tumor(self) -> bool:
        return bool(self.labels.max() == 2)

    @cached_property
    def organ_voxels(self) -> np.ndarray:
        return np.argwhere(self.labels[:, ::2, ::2]).astype(np.int16) * np.array([1, 2, 2], np.int16)

    @cached_property
    def body_centre(self) -> np.ndarray:
        rows_and_columns = np.argwhere(self.hu[::4, ::4, ::4] > 0)[:, 1:]
        return 4.0 * rows_and_columns.mean(0) if len(rows_and_columns) else np.array(self.hu.shape[1:]) / 2


def by_patient(stacks: Iterable[CtStack]) -> list[list[CtStack]]:
    groups: dict[str, list[CtStack]] = {}
    for stack in stacks:
        groups.setdefault(stack.patient, []).append(stack)
    return list(groups.values())


@dataclass
class View:
    """What the network will see of a stack, as (slices, height, width). The masks run from 0 to 1."""

    hu: Tensor
    organ: Tensor
    tumor: Tensor
    pixel_mm: float
    slice_mm: float


def cut_view(
    random: Generator, stack: CtStack, centre: np.ndarray, offsets_mm: Tensor, slices: int, slice_mm: float
) -> View:
    """`offsets_mm` places each pixel around the voxel `centre`. In a whole scan, the planes are tilted and bent."""
    shape = tuple(offsets_mm.shape[1:])
    pixel_mm = float((offsets_mm[:, -1, 0] - offsets_mm[:, 0, 0]).norm()) / (shape[0] - 1)
    in_plane = offsets_mm / stack.pixel_mm + torch.tensor(centre[1:], dtype=torch.float32).view(2, 1, 1)
    if len(stack.hu) == 1:
        planes = np.concatenate([stack.hu - AIR_HU, stack.labels > 0, stack.labels == 2], dtype=np.float32)
        hu, organ, tumor = augment.sample(torch.from_numpy(planes), in_plane).split(1)
        return View(hu + AIR_HU, organ, tumor, pixel_mm, slice_mm)

    tilt = random.normal(0, 0.1, 2)
    bend_mm = tilt[0] * offsets_mm[0] + tilt[1] * offsets_mm[1] + 3 * augment.smooth_noise(random, 1, 3, shape)[0]
    levels_mm = slice_mm * (torch.arange(slices) - (slices - 1) / 2).view(-1, 1, 1)
    levels = (centre[0] + (levels_mm + bend_mm) / stack.slice_mm).clamp(0, len(stack.hu) - 1)
    first, last = max(int(levels.min()) - 1, 0), math.ceil(levels.max()) + 2
    positions = torch.stack([levels - first, *in_plane[:, None].expand(-1, slices, -1, -1)], -1)

    def sampled(values: np.ndarray) -> Tensor:
        grid = ((2 * positions + 1) / torch.tensor(values.shape) - 1).flip(-1).float()
        volume = torch.from_numpy(values.astype(np.float32))[None, None]
        return functional.grid_sample(volume, grid[None], padding_mode="border", align_corners=False)[0, 0]

    voxels, labels = stack.hu[first:last], stack.labels[first:last]
    if stack.slice_mm < 4 and random.random() < 0.3:
        padded = np.concatenate([voxels[:1], voxels, voxels[-1:]])
        voxels = (padded[:-2] + 2 * voxels + padded[2:]) // 4
    organ = sampled(labels > 0)
    tumor = sampled(labels == 2) if labels.max() == 2 else torch.zeros_like(organ)
    return View(sampled(voxels), organ, tumor, pixel_mm, slice_mm)
