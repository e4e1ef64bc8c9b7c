"""Real tumors, laid into other patients' scans. Whatever this makes is SIMULATED."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ....imaging.volume import bounding_box
from .stacks import CtStack

_USUAL_GLAND_HU, _LEAST_GLAND_PIXELS = 90.0, 50
_FLUID_HU = 10.0


@dataclass(frozen=True, eq=False)
class Donor:
    """A tumor cut out of its scan, with its surroundings' values where it fades out."""

    hu: np.ndarray
    tumor: np.ndarray
    spacing: np.ndarray
    gland_hu: float

    @classmethod
    def of(cls, stack: CtStack) -> "Donor | None":
        box = bounding_box(stack.labels == 2, 3)
        if box is None:
            return None
        healthy = stack.hu[stack.labels == 1]
        gland_hu = float(np.median(healthy)) if healthy.size >= _LEAST_GLAND_PIXELS else _USUAL_GLAND_HU
        holds = (stack.labels[box] == 2).any((1, 2))
        tumor = stack.labels[box][holds] == 2
        nearest = ndimage.distance_transform_edt(~tumor, (100, 1, 1), return_distances=False, return_indices=True)
        hu = stack.hu[box][holds][tuple(nearest)].astype(np.float32)
        return cls(hu, tumor, stack.spacing_mm, gland_hu)


def donors_of(stacks: list[CtStack]) -> list[Donor]:
    return list(filter(None, map(Donor.of, stacks)))


def thick_spot(random: Generator, organ: np.ndarray) -> np.ndarray:
    """A voxel of the gland, most often where it is thick, as the head is."""
    voxels = np.argwhere(organ)
    thickness = ndimage.uniform_filter(organ.astype(np.float32), (1, 13, 13))[organ] ** 4
    return voxels[random.choice(len(voxels), p=thickness.astype(float) / thickness.sum(dtype=float))]


def lay_tumor(
    random: Generator, hu: np.ndarray, organ: np.ndarray, spacing: np.ndarray, donor: Donor, centre: np.ndarray
) -> np.ndarray:
    """Blend the tumor into `hu` around the voxel `centre`, as dark against this gland as against its own.

    Returns each voxel's share of tumor.
    """
    reach = np.ceil(np.array(donor.hu.shape) * donor.spacing * [0.5, 0.72, 0.72] / spacing).astype(int) + 1
    reach[1:] = reach[1:].max()
    box = tuple(
        slice(max(at - far, 0), min(at + far + 1, n)) for at, far, n in zip(centre, reach, hu.shape, strict=True)
    )
    angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]])
    matrix = turn * spacing / donor.spacing[:, None]
    middle = (np.array(donor.hu.shape) - 1) / 2
    if len(hu) == 1:
        middle[0] = random.integers(len(donor.hu))
    offset = middle - matrix @ (centre - np.array([part.start for part in box]))

    def placed(values: np.ndarray, mode: str) -> np.ndarray:
        return ndimage.affine_transform(values, matrix, offset, hu[box].shape, np.float32, order=1, mode=mode)

    weight = ndimage.gaussian_filter(placed(donor.tumor.view(np.uint8), "grid-constant"), (0, *(1.2 / spacing[1:])))
    gain = np.clip((np.median(hu[organ]) - _FLUID_HU) / max(donor.gland_hu - _FLUID_HU, 20), 0.4, 2.0)
    tissue = placed(donor.hu, "nearest")
    smooth = ndimage.gaussian_filter(tissue, (0, *(1.5 / spacing[1:])))
    tissue += (gain - 1) * np.maximum(smooth - _FLUID_HU, 0)
    hu[box] = hu[box] + weight * (tissue - hu[box])
    share = np.zeros(hu.shape, np.float32)
    share[box] = weight
    return share


def with_tumor(random: Generator, stack: CtStack, donor: Donor) -> CtStack:
    """A copy of a tumor-free stack, with the donor's tumor somewhere in its gland."""
    hu, organ = stack.hu.copy(), stack.labels > 0
    spacing = stack.spacing_mm
    share = lay_tumor(random, hu, organ, spacing, donor, thick_spot(random, organ))
    return replace(stack, hu=hu, labels=np.where(share > 0.5, 2, stack.labels))
