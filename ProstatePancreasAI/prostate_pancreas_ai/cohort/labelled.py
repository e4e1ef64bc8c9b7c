"""A case's scan with its manual mask, on one grid, and what that mask really knows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..anatomy.structures import structure_of
from ..anatomy.targets import target_of
from ..core.errors import InputError
from ..imaging.checks.suitability import check_scan
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from ..imaging.segments import Mask, Segment, Segmentation
from ..imaging.volume import Grid, Volume, to_axial
from ..measure.meaning import OrganMask, organ_in
from ..measure.placement import check_on_scan
from .case import Case, Cohort
from .case_rows import public_message


@dataclass(frozen=True, eq=False)
class Labelled:
    """Boolean arrays on the grid of the scan, which is axial."""

    scan: Volume
    organ: str
    whole: np.ndarray
    parts: dict[str, np.ndarray]
    """Both zones, or the pancreas and its tumor; together they fill `whole`. Empty where the mask outlines only the
    whole organ: then learn and score the union of the parts, and neither of them."""
    lesions: np.ndarray | None = None
    """None where the mask says nothing about lesions."""
    inside: dict[str, np.ndarray] = field(default_factory=dict)
    """Other things drawn within the organ, such as the urethra, by name."""
    outside: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The mask's remaining structures. An unnamed one goes by its value."""
    notes: list[str] = field(default_factory=list)

    def label_map(self) -> np.ndarray:
        """The values of our own label maps. Without `parts`, the whole organ is 1."""
        labels = self.whole.astype(np.uint8)
        for value, part in enumerate(self.parts.values(), 1):
            labels[part] = value
        return labels

    def segmentation(self) -> Segmentation:
        """As a reference for `compare`, which then scores just the structures that the mask knows."""
        masks = self.parts or {target_of(self.organ).whole: self.whole}
        # By title alone, since the whole pancreas and its part without the tumor have one code.
        segments = (Segment(structure_of(key).title, Mask.of(mask)) for key, mask in masks.items())
        return Segmentation(self.scan.grid, tuple(segments))


def _placed(mask: Mask, source: Grid, target: Grid) -> np.ndarray:
    if not mask.count:
        return np.zeros(target.shape, bool)
    return resample(Volume(mask.voxels, source.region(mask.box).affine), target)


@dataclass(frozen=True, eq=False)
class _PlacedOnDemand(Mapping[str, np.ndarray]):
    """A whole body's hundred structures would not fit in memory as arrays of the scan's size."""

    masks: dict[str, Mask]
    source: Grid
    target: Grid

    def __getitem__(self, name: str) -> np.ndarray:
        return _placed(self.masks[name], self.source, self.target)

    def __iter__(self) -> Iterator[str]:
        return iter(self.masks)

    def __len__(self) -> int:
        return len(self.masks)


def _filled_parts(drawn: OrganMask, grid: Grid) -> dict[str, Mask]:
    """What a lesion or the urethra took from the zones goes to the nearest zone. The later part wins an overlap."""
    box = drawn.whole.box
    labels = np.zeros(drawn.whole.voxels.shape, np.uint8)
    for value, mask in enumerate(drawn.parts.values(), 1):
        labels[mask.over(box)] = value
    if drawn.parts and not labels[drawn.whole.voxels].all():
        from scipy import ndimage  # slow to import

        nearest = ndimage.distance_transform_edt(labels == 0, grid.spacing, return_distances=False, return_indices=True)
        labels = labels[tuple(nearest)] * drawn.whole.voxels
    return {part: Mask.of(labels == value, box) for value, part in enumerate(drawn.parts, 1)}


def read_case(case: Case, cohort: Cohort, organ: str) -> Labelled:
    assert case.image and case.mask
    try:
        scan = to_axial(read_volume(case.image, target_of(organ).modality, case.series))
        check_scan(scan, organ)
        manual = read_segmentation(case.mask, scan.grid, cohort.legend)
        check_on_scan(manual, scan.grid)
        drawn = organ_in(manual, organ)
    except InputError as error:
        raise InputError(f"Case {case.id}: {public_message(error, case)}") from error
    parts = {key: _placed(mask, manual.grid, scan.grid) for key, mask in _filled_parts(drawn, manual.grid).items()}
    whole = np.any(list(parts.values()), 0) if parts else _placed(drawn.whole, manual.grid, scan.grid)
    lesions = None if drawn.lesions is None else _placed(drawn.lesions, manual.grid, scan.grid)
    inside = {name: _placed(mask, manual.grid, scan.grid) for name, mask in drawn.inside.items()}
    notes = [f"Case {case.id}: {note}" for note in (*scan.notes, *manual.notes)]
    outside = _PlacedOnDemand(drawn.outside, manual.grid, scan.grid)
    return Labelled(scan, organ, whole, parts, lesions, inside, outside, notes)
