"""A case's scans, and what its mask knows about each structure that it names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ....anatomy.legend import IGNORE
from ....anatomy.targets import ANY_MODALITY, PANCREAS, PRESETS, target_of
from ....cohort.channels import further_scans
from ....core.errors import InputError
from ....imaging.alignment import on_grid
from ....imaging.checks.suitability import check_values
from ....imaging.formats.segment_files import read_segmentation
from ....imaging.reading import read_volume
from ....imaging.segments import Mask, Segment, Segmentation
from ....imaging.slices import fixed_slices
from ....imaging.study import read_further
from ....imaging.volume import Grid, Volume, to_axial
from ....measure.legend_doubts import Setting
from ....measure.legends import with_meaning
from ....measure.placement import check_belongs_to
from ....review.stored.verdicts import DRAWN_COLUMN
from ...run_setup import Member

Checked = dict[int, list[int]]
"""Slices, by the axis that they are counted along."""
_BEYOND_SPREAD_MM = 10
_FLAT = 6
"""What lies on one slice, and is this many times wider than that is thick, goes on beyond it."""


@dataclass(frozen=True, eq=False)
class Outlines:
    scans: list[Volume]
    """The first is in axial order, and the masks are on its grid."""
    masks: dict[str, Mask]
    """Of the structures that the case outlines. Only a tumor may be empty, which says that there is none."""
    ignored: Mask
    """What the mask itself marks as not labelled."""
    unnamed: list[str]
    """The values that hold something and have no name."""
    spread: dict[str, Checked] = field(default_factory=dict)
    """The structures that a model spread from a few slices, where nobody has accepted the rest."""

    @property
    def grid(self) -> Grid:
        return self.scans[0].grid

    @cached_property
    def sparse(self) -> dict[str, Checked]:
        """The structures that are known only on some slices: spread from those, or drawn on them alone."""
        sparse = {}
        for name, mask in self.masks.items():
            size_mm = mask.voxels.shape * self.grid.spacing
            for axis in range(3) if mask.count and name != "tumor" else ():
                filled = np.flatnonzero(np.moveaxis(mask.voxels, axis, 0).any((1, 2)))
                is_flat = np.delete(size_mm, axis).min() > _FLAT * size_mm[axis]
                if np.mean(np.diff(filled) > 1) >= 0.5 if len(filled) > 1 else is_flat:
                    sparse[name] = {axis: (filled + mask.box[axis].start).tolist()}
        return sparse | self.spread

    def unchecked(self, names: Iterable[str]) -> np.ndarray:
        """The voxels that leave one of these structures open. It is not sought far beyond where it was spread."""
        is_open = np.zeros(self.grid.shape, bool)
        for name in self.sparse.keys() & set(names):
            reach = self.grid.box
            if name in self.spread:
                reach = self.grid.box_within(self.grid.region(self.masks[name].box).corners(), _BEYOND_SPREAD_MM)
            own = np.zeros(self.grid.shape, bool)
            own[reach] = True
            for axis, checked in self.sparse[name].items():
                np.moveaxis(own, axis, 0)[checked] = False
            is_open |= own
        return is_open

    def label_map(self, values: Mapping[str, int]) -> np.ndarray:
        """Of what has been checked. Where structures overlap, the smaller wins."""
        labels = np.zeros(self.grid.shape, np.uint8)
        for name in sorted(values.keys() & self.masks.keys(), key=lambda name: (-self.masks[name].count, name)):
            mask = self.masks[name]
            checked = mask.voxels & ~self.unchecked([name])[mask.box] if name in self.spread else mask.voxels
            labels[mask.box][checked] = values[name]
        return labels


def _name_of(segment: Segment) -> str:
    return PANCREAS.undivided if segment.structure == PANCREAS.whole else segment.structure


def _spread(drawn: Segmentation) -> dict[str, Checked]:
    spread: dict[str, Checked] = {}
    for segment in drawn.filled:
        for fixed in sorted(fixed_slices(segment, drawn.grid)):
            spread.setdefault(_name_of(segment), {}).setdefault(fixed.axis(drawn.grid), []).append(fixed.index)
    return spread


def _by_structure(drawn: Segmentation) -> dict[str, Mask]:
    """An empty segment may only be waiting to be drawn, so it says nothing."""
    masks: dict[str, Mask] = {}
    for segment in drawn.segments:
        name = _name_of(segment)
        if not segment.is_unnamed and (segment.mask.count or name == "tumor"):
            masks[name] = Mask.union([masks[name], segment.mask]) if name in masks else segment.mask
    return masks


def read_outlines(member: Member, channels: Collection[str] = (), organ: str = "") -> Outlines:
    """With an `organ`, a mask that names nothing may be read as one of our own label maps."""
    case = member.case
    if case.image is None or case.mask is None:
        raise InputError("It needs both an image and a mask.")
    organ = member.cohort.organ or organ
    stored = read_volume(case.image, target_of(organ).modality if organ in PRESETS else ANY_MODALITY, case.series)
    check_values(stored)
    sources = further_scans(case)
    if lacking := [name for name in channels if name not in sources]:
        raise InputError(f"It has no {lacking[0]}. Add a column named {lacking[0]}.")
    further = [read_further(name, sources[name], stored) for name in channels]
    drawn = read_segmentation(case.mask, stored.grid, member.cohort.legend)
    check_belongs_to(drawn, stored.grid)
    scan = to_axial(stored)
    drawn = on_grid(with_meaning(drawn, Setting(target_of(organ)) if organ else None), scan.grid)
    masks = _by_structure(drawn)
    ignored = masks.pop(IGNORE, Mask.union([]))
    unnamed = [segment.label for segment in drawn.filled if segment.is_unnamed]
    is_accepted = bool(case.columns.get(DRAWN_COLUMN))
    return Outlines([scan, *further], masks, ignored, unnamed, {} if is_accepted else _spread(drawn))
