"""A few numbers about each case, from which the plan follows. No voxel is kept."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ....core.errors import InputError
from ....imaging.checks.suitability import NO_INTERCEPT, has_hounsfield_units, lacks_ct_intercept
from ....imaging.fingerprint import fingerprint
from ....imaging.segments import Mask, box_shape
from ....imaging.volume import Volume
from ....measure.anatomy import is_cut_from
from ....measure.overlap import shared_voxels
from ....pipelines.masks import components
from ...run_setup import Member
from .outlines import Outlines, read_outlines

_SPECK_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Shape:
    volume_ml: float
    low_mm: np.ndarray
    high_mm: np.ndarray
    """The corners of its box, from the scan's first voxel."""
    thickness_mm: float
    pieces: int
    symmetry: float
    """Its Dice with its own mirror image, from left to right."""
    values: np.ndarray
    """The 2nd, 50th and 98th percentile of the first scan inside it."""


@dataclass(frozen=True, eq=False)
class Surveyed:
    member: Member
    fingerprint: str
    modalities: list[str]
    """Of each channel: CT, MR, or what the header says."""
    sequence: str | None
    spacing_mm: np.ndarray
    size_mm: np.ndarray
    names: frozenset[str]
    shapes: dict[str, Shape]
    """Of the structures that hold something."""
    sparse: dict[str, int]
    """The number of slices of each structure that is known only on some."""
    nested: set[tuple[str, str]]
    """Each structure that lies in another, with that one."""
    unnamed: list[str]

    @property
    def id(self) -> str:
        return self.member.case.id


def _modality(scan: Volume) -> str:
    if has_hounsfield_units(scan.array):
        return "CT"
    if scan.modality in (None, "CT") and lacks_ct_intercept(scan.array):
        raise InputError(NO_INTERCEPT)
    if scan.modality == "CT":
        raise InputError("The CT is not in Hounsfield units. Convert it again from DICOM.")
    return scan.modality or "MR"


def _shape(mask: Mask, scan: Volume, sparse_axis: int | None) -> Shape:
    spacing = scan.grid.spacing
    voxels = mask.voxels
    if sparse_axis is not None:
        # Each drawn slice stands for the gap after it.
        is_drawn = np.moveaxis(voxels, sparse_axis, 0).any((1, 2))
        voxels = voxels.take(np.flatnonzero(is_drawn)[np.cumsum(is_drawn) - 1], sparse_axis)
    count = np.count_nonzero(voxels)
    faces = [np.count_nonzero(np.diff(voxels, axis=axis, prepend=False, append=False)) for axis in range(3)]
    sizes = np.bincount(components(voxels)[voxels])
    low_mm = np.array([part.start for part in mask.box]) * spacing
    return Shape(
        count * scan.grid.voxel_ml,
        low_mm,
        low_mm + box_shape(mask.box) * spacing,
        float(2 * count / np.sum(faces / spacing)),
        int(np.count_nonzero(sizes >= _SPECK_SHARE * sizes.max())),
        float(np.count_nonzero(voxels & voxels[..., ::-1]) / count),
        np.percentile(scan.array[mask.box][mask.voxels][:: count // 50_000 + 1], [2, 50, 98]),
    )


def _nested(outlines: Outlines) -> set[tuple[str, str]]:
    return {
        (inner, outer)
        for (inner, piece), (outer, body) in permutations(outlines.masks.items(), 2)
        if 0 < piece.count < body.count
        and (shared_voxels(piece, body) > piece.count / 2 or is_cut_from(piece, body, 2))
    }


def survey(member: Member, channels: Collection[str], organ: str) -> Surveyed:
    outlines = read_outlines(member, channels, organ)
    scan = outlines.scans[0]
    sparse = outlines.sparse
    filled = {name: mask for name, mask in outlines.masks.items() if mask.count}
    return Surveyed(
        member,
        fingerprint(scan),
        [_modality(channel) for channel in outlines.scans],
        scan.acquisition.sequence,
        scan.grid.spacing,
        scan.grid.spacing * scan.grid.shape,
        frozenset(outlines.masks),
        {name: _shape(mask, scan, next(iter(sparse.get(name, ())), None)) for name, mask in filled.items()},
        {name: sum(map(len, checked.values())) for name, checked in sparse.items()},
        _nested(outlines),
        outlines.unnamed,
    )
