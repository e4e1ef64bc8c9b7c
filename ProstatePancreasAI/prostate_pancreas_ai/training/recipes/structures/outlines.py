"""A case's scans, and what its mask knows about each structure that it names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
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
from ....imaging.segments import Mask, Segmentation
from ....imaging.study import read_further
from ....imaging.volume import Grid, Volume, to_axial
from ....measure.legend_doubts import Setting
from ....measure.legends import with_meaning
from ....measure.placement import check_belongs_to
from ...run_setup import Member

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

    @property
    def grid(self) -> Grid:
        return self.scans[0].grid

    @cached_property
    def sparse(self) -> dict[str, tuple[int, np.ndarray]]:
        """The structures that were drawn only on single slices, each with the axis and those slices."""
        sparse = {}
        for name, mask in self.masks.items():
            size_mm = mask.voxels.shape * self.grid.spacing
            for axis in range(3) if mask.count and name != "tumor" else ():
                filled = np.flatnonzero(np.moveaxis(mask.voxels, axis, 0).any((1, 2)))
                is_flat = np.delete(size_mm, axis).min() > _FLAT * size_mm[axis]
                if np.mean(np.diff(filled) > 1) >= 0.5 if len(filled) > 1 else is_flat:
                    sparse[name] = axis, filled + mask.box[axis].start
        return sparse

    def unchecked(self, names: Iterable[str]) -> np.ndarray:
        """The slices that leave one of these structures open."""
        is_open = np.zeros(self.grid.shape, bool)
        for axis, drawn in (self.sparse[name] for name in names if name in self.sparse):
            np.moveaxis(is_open, axis, 0)[np.setdiff1d(np.arange(is_open.shape[axis]), drawn)] = True
        return is_open

    def label_map(self, values: Mapping[str, int]) -> np.ndarray:
        """Where structures overlap, the smaller wins."""
        labels = np.zeros(self.grid.shape, np.uint8)
        for name in sorted(values.keys() & self.masks.keys(), key=lambda name: (-self.masks[name].count, name)):
            labels[self.masks[name].box][self.masks[name].voxels] = values[name]
        return labels


def _by_structure(drawn: Segmentation) -> dict[str, Mask]:
    """An empty segment may only be waiting to be drawn, so it says nothing."""
    masks: dict[str, Mask] = {}
    for segment in drawn.segments:
        name = PANCREAS.undivided if segment.structure == PANCREAS.whole else segment.structure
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
    return Outlines([scan, *further], masks, ignored, [segment.label for segment in drawn.filled if segment.is_unnamed])
