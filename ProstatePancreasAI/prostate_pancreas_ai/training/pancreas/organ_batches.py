"""What the organ's network learns from in one step: close and wide views, of lone slices and of whole scans."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...imaging.intensity import window
from .. import augment
from .protocols import change_phase, change_scanner, make_fatty, refill_fat
from .stacks import CtStack, View, cut_view
from .transplants import Donor, Grafts, lay_tumor, thick_spot

_SHAPE = (112, 144)


@dataclass(frozen=True)
class Kind:
    count: int
    from_whole_scan: bool
    wide: bool
    slices: int = 1
    near_organ: float = 1
    """The share of views that are placed at the organ's level. The others may lie anywhere in the scan."""


_KINDS = (
    Kind(7, from_whole_scan=False, wide=False),
    Kind(2, from_whole_scan=False, wide=True),
    Kind(2, from_whole_scan=True, wide=False, slices=4, near_organ=0.92),
    Kind(1, from_whole_scan=True, wide=True, slices=3, near_organ=0.45),
    Kind(1, from_whole_scan=True, wide=False, near_organ=0.6),
    Kind(1, from_whole_scan=True, wide=True, near_organ=0.1),
)


def pick(random: Generator, patients: list[list[CtStack]]) -> CtStack:
    """Each patient counts the same, however many slices or scans they gave."""
    stacks = patients[random.integers(len(patients))]
    return stacks[random.integers(len(stacks))]


@dataclass(frozen=True)
class OrganBatches:
    whole_scans: list[list[CtStack]]
    lone_slices: list[list[CtStack]]
    """Both by patient. Either may be empty, and the other then stands in."""
    grafts: Grafts
    donors: list[Donor]
    hu_window: list[float]
    pixel_mm: float
    link_mm: float
    locate_scale: float

    def _centre(self, random: Generator, stack: CtStack, kind: Kind) -> np.ndarray:
        voxels = stack.organ_voxels
        anywhere = np.array([random.uniform(0, len(stack.hu) - 1), *stack.body_centre])
        jitter = random.normal(0, np.array([0, 20, 28]) / stack.pixel_mm)
        if not len(voxels) or random.random() > kind.near_organ:
            return anywhere + jitter
        # The levels just past the organ's ends, where bowel and stomach mimic it, are the hardest negatives.
        level = random.uniform(voxels[0, 0] - 7 / stack.slice_mm, voxels[-1, 0] + 7 / stack.slice_mm)
        if kind.wide:
            return np.array([level, *stack.body_centre]) + 0.7 * jitter
        distances = np.abs(voxels[:, 0] - level)
        middle = (voxels.mean(0) + voxels[distances < distances.min() + 2].mean(0)) / 2
        return np.array([level, *middle[1:]]) + jitter

    def _add_tumor(self, random: Generator, view: View) -> None:
        organ = view.organ.numpy() > 0.5
        if organ.any():
            donor = self.donors[random.integers(len(self.donors))]
            spacing = np.array([view.slice_mm, view.pixel_mm, view.pixel_mm])
            share = lay_tumor(random, view.hu.numpy(), organ, spacing, donor, thick_spot(random, organ))
            view.tumor = torch.maximum(view.tumor, torch.from_numpy(share))
            view.organ = torch.maximum(view.organ, view.tumor)

    def _view(self, random: Generator, kind: Kind) -> View:
        own, other = (self.whole_scans, self.lone_slices)[:: 1 if kind.from_whole_scan else -1]
        stack = pick(random, own or other)
        is_lone = len(stack.hu) == 1
        if is_lone and self.grafts and random.random() < 0.22:
            stack = self.grafts.laid_into(random, stack)
        scale = self.locate_scale if kind.wide else 1
        pixel_mm = self.pixel_mm * scale * augment.log_uniform(random, 0.78, 1.28)
        offsets_mm = pixel_mm * augment.warp(random, _SHAPE, 25, 5.0 / scale, mirror=False, stretch=1.3)
        link_mm = self.link_mm * scale * augment.log_uniform(random, 0.65, 1.35)
        view = cut_view(random, stack, self._centre(random, stack, kind), offsets_mm, kind.slices, link_mm)
        if not is_lone and random.random() < 0.15:
            # Or fat without grain would mean a lone slice, and those all hold pancreas.
            view.hu = refill_fat(view.hu, 0.9)
        if self.donors and not is_lone and random.random() < 0.12:
            self._add_tumor(random, view)
        if random.random() < 0.22:
            make_fatty(random, view)
        elif random.random() < 0.3:
            view.hu = view.hu + augment.blur(view.organ, 0.8) * random.uniform(-25, 20)
        if random.random() < 0.5:
            change_phase(random, view, least_uptake=0.1)
        change_scanner(random, view)
        return view

    def __call__(self, random: Generator) -> tuple[Tensor, Tensor]:
        views = [self._view(random, kind) for kind in _KINDS for _ in range(kind.count)]
        pictures = torch.from_numpy(window(torch.cat([view.hu for view in views]).numpy(), *self.hu_window))
        linked = torch.cat([torch.arange(len(view.hu)) > 0 for view in views]).view(-1, 1, 1).expand_as(pictures)
        return torch.stack([pictures, linked.float()], 1), torch.cat([view.organ for view in views]) > 0.5
