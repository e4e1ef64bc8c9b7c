"""What the tumor's network learns from in one step: glands with a tumor and without, from every hospital."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from ...imaging.gland_contrast import gland_level, gland_picture
from .. import augment
from .protocols import change_phase, change_scanner, make_fatty
from .stacks import CtStack, View, cut_view
from .transplants import Donor, lay_tumor

_SHAPE = (64, 64)
_REAL, _LAID, _BESIDE_TUMOR, _HEALTHY_SCANS, _HEALTHY_SLICES, _STRAYED = 14, 3, 2, 5, 2, 6


@dataclass(frozen=True, eq=False)
class Gland:
    """One patient's stacks, with the density that each is seen against."""

    stacks: list[CtStack]
    levels_hu: list[float]

    @classmethod
    def of(cls, stacks: list[CtStack]) -> "Gland":
        stacks = [one for one in stacks if len(one.organ_voxels)]
        levels = [gland_level(one.hu, one.labels > 0, one.pixel_mm) for one in stacks]
        # A lone slice shows little of its gland, so the patient's slices share one level.
        shared = float(np.median(levels))
        return cls(stacks, [shared if len(one.hu) == 1 else own for one, own in zip(stacks, levels, strict=True)])


def _loosen(random: Generator, view: View) -> None:
    """A model's outline strays into fat, vessels and the duodenum, none of which is tumor."""
    reach = augment.blur(view.organ, random.uniform(2, 7) / view.pixel_mm)
    level = 0.42 + random.uniform(0.05, 0.25) * augment.smooth_noise(random, 1, 4, _SHAPE)
    view.organ = torch.maximum(augment.blur((reach > level.clamp(0.08, 0.65)).float(), 0.6), view.organ * (reach > 0.3))


def _stray(random: Generator, view: View, level_hu: float) -> None:
    """Take in a neighbour that is darker than the gland, such as a vein without contrast. Those pass for tumors."""
    gland, hu = view.organ[0].numpy() > 0.5, augment.blur(view.hu, 2.5 / view.pixel_mm)[0].numpy()
    away_mm = ndimage.distance_transform_edt(~gland) * view.pixel_mm
    spots = np.argwhere((away_mm > 2) & (away_mm < 7) & (hu > 0) & (hu < level_hu - 20))
    if gland.any() and len(spots):
        spot = spots[random.integers(len(spots))]
        distance_mm = np.hypot(*(np.indices(_SHAPE) - spot[:, None, None])) * view.pixel_mm
        joined = torch.from_numpy(gland | ((distance_mm < random.uniform(6, 14)) & (hu > -20)))[None].float()
        view.organ = augment.blur((augment.blur(joined, 2.5 / view.pixel_mm) > 0.45).float(), 0.6)


@dataclass(frozen=True)
class TumorBatches:
    with_tumor: list[Gland]
    healthy_scans: list[Gland]
    healthy_slices: list[Gland]
    donors: list[Donor]
    pixel_mm: float

    def _cut(self, random: Generator, glands: list[Gland], at_tumor: bool) -> tuple[View, float]:
        gland = glands[random.integers(len(glands))]
        which = random.integers(len(gland.stacks))
        stack = gland.stacks[which]
        voxels = stack.organ_voxels
        if at_tumor and (in_tumor := stack.labels[tuple(voxels.T)] == 2).any():
            voxels = voxels[in_tumor]
        level, *spot = voxels[random.integers(len(voxels))]
        if not at_tumor and random.random() < 0.4:
            # The head, which lies on the right, is where most tumors grow and most false ones are seen.
            level, *spot = min(voxels[random.integers(len(voxels), size=3)], key=lambda voxel: voxel[2])
        plane = CtStack(stack.patient, stack.hu[[level]], stack.labels[[level]], stack.pixel_mm, stack.slice_mm)
        pixel_mm = self.pixel_mm * augment.log_uniform(random, 0.8, 1.25)
        offsets_mm = pixel_mm * augment.warp(random, _SHAPE, 60, 3.0, mirror=True, stretch=1.2)
        centre = np.array([0, *(spot + random.normal(0, 7 / stack.pixel_mm, 2))])
        return cut_view(random, plane, centre, offsets_mm, 1, stack.slice_mm), gland.levels_hu[which]

    def _real(self, random: Generator) -> tuple[View, float]:
        view, level_hu = self._cut(random, self.with_tumor, at_tumor=True)
        if random.random() < 0.3:
            view.hu = view.hu + augment.blur(view.tumor, 1.5) * random.uniform(-15, 10)
        return view, level_hu

    def _beside_tumor(self, random: Generator) -> tuple[View, float]:
        view, level_hu = self._cut(random, self.with_tumor, at_tumor=False)
        view.organ = view.organ * (augment.blur(view.tumor, 3.0) < 0.05)
        view.tumor = torch.zeros_like(view.tumor)
        return view, level_hu

    def _healthy(self, random: Generator, glands: list[Gland]) -> tuple[View, float]:
        return self._cut(random, glands, at_tumor=False)

    def _strayed(self, random: Generator, glands: list[Gland]) -> tuple[View, float]:
        view, level_hu = self._healthy(random, glands)
        _stray(random, view, level_hu)
        return view, level_hu

    def _laid(self, random: Generator, glands: list[Gland]) -> tuple[View, float]:
        view, level_hu = self._healthy(random, glands)
        organ = view.organ.numpy() > 0.5
        if organ.any():
            inside = np.argwhere(organ)
            centre = inside[np.abs(inside[:, 1:] - _SHAPE[0] / 2).sum(1).argmin()]
            donor = self.donors[random.integers(len(self.donors))]
            spacing = np.array([view.slice_mm, view.pixel_mm, view.pixel_mm])
            view.tumor = torch.from_numpy(lay_tumor(random, view.hu.numpy(), organ, spacing, donor, centre))
            view.organ = torch.maximum(view.organ, view.tumor)
        return view, level_hu

    def _vary(self, random: Generator, view: View, level_hu: float) -> tuple[Tensor, Tensor]:
        def density() -> float:
            return float((view.hu * view.organ).sum() / view.organ.sum().clamp_min(1))

        if random.random() < 0.15:
            firm = density()
            make_fatty(random, view)
            # The level follows the brighter lobules, which keep more of their density than the mean does.
            level_hu += 0.5 * (density() - firm)
        before = density()
        if random.random() < 0.35:
            change_phase(random, view, least_uptake=0.5 if view.tumor.any() else 0.15)
        change_scanner(random, view, strength=0.6)
        level_hu = (level_hu + 40) * (max(density(), -20) + 40) / (max(before, -20) + 40) - 40 + random.normal(0, 6)
        if random.random() < 0.55:
            _loosen(random, view)
        picture = torch.from_numpy(gland_picture(view.hu.numpy(), view.organ.numpy(), level_hu))
        wanted, turns = (view.tumor > 0.5) & (view.organ > 0.5), int(random.integers(4))
        return picture.rot90(turns, (1, 2)), wanted.rot90(turns, (1, 2))

    def __call__(self, random: Generator) -> tuple[Tensor, Tensor]:
        scans, slices = self.healthy_scans or self.healthy_slices, self.healthy_slices or self.healthy_scans
        views = [self._real(random) for _ in range(_REAL)]
        views += [self._beside_tumor(random) for _ in range(_BESIDE_TUMOR if scans else _HEALTHY_SCANS)]
        if scans:
            views += [self._laid(random, (scans, slices)[index % 2]) for index in range(_LAID)]
            views += [self._strayed(random, (scans, scans, slices)[index % 3]) for index in range(_STRAYED)]
            views += [self._healthy(random, kind) for kind in [scans] * _HEALTHY_SCANS + [slices] * _HEALTHY_SLICES]
        pictures, wanted = zip(*(self._vary(random, *view) for view in views), strict=True)
        return torch.stack(pictures), torch.stack(wanted)
