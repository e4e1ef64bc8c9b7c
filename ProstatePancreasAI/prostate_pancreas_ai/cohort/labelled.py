"""A case's scan with its manual mask, on one grid, and what that mask really knows."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..anatomy.structures import STRUCTURES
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
from .case_rows import public_message
from .cases import Case, Cohort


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
    outside: list[str] = field(default_factory=list)
    """The names of the mask's remaining segments."""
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
        segments = (Segment(STRUCTURES[key].title, Mask.of(mask)) for key, mask in masks.items())
        return Segmentation(self.scan.grid, tuple(segments))


def _placed(mask: Mask, source: Grid, target: Grid) -> np.ndarray:
    if not mask.count:
        return np.zeros(target.shape, bool)
    return resample(Volume(mask.voxels, source.region(mask.box).affine), target)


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
        manual = _with_label_names(read_segmentation(case.mask, scan.grid), cohort)
        check_on_scan(manual, scan.grid)
        drawn = organ_in(manual, organ)
    except InputError as error:
        raise InputError(f"Case {case.id}: {public_message(error, case)}") from error
    parts = {key: _placed(mask, manual.grid, scan.grid) for key, mask in _filled_parts(drawn, manual.grid).items()}
    whole = np.any(list(parts.values()), 0) if parts else _placed(drawn.whole, manual.grid, scan.grid)
    lesions = None if drawn.lesions is None else _placed(drawn.lesions, manual.grid, scan.grid)
    inside = {name: _placed(mask, manual.grid, scan.grid) for name, mask in drawn.inside.items()}
    notes = [f"Case {case.id}: {note}" for note in (*scan.notes, *manual.notes, *drawn.notes)]
    return Labelled(scan, organ, whole, parts, lesions, inside, drawn.outside, notes)


def _with_label_names(manual: Segmentation, cohort: Cohort) -> Segmentation:
    """A data set that lists a label says that a mask without that value has none of it."""
    if any(one.name for one in manual.segments):
        return manual.named(cohort.label_names)
    absent = cohort.label_names.keys() - {one.value for one in manual.segments}
    empty = (Segment("", Mask.union([]), value) for value in sorted(absent))
    return replace(manual, segments=(*manual.segments, *empty)).named(cohort.label_names)
