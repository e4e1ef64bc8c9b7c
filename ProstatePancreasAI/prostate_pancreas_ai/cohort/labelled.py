"""A case's scan and its manual mask, on one grid and in our label order."""

import numpy as np

from ..batch.run import without_paths
from ..core.errors import InputError
from ..core.structures import ORGANS
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from ..imaging.segment_files import read_segmentation
from ..imaging.suitability import check_scan
from ..imaging.volume import Volume, to_axial
from .cases import Case, Cohort


def read_labelled(case: Case, cohort: Cohort, organ: str) -> tuple[Volume, np.ndarray]:
    """The axial scan and its labels. Unnamed values mean what they mean in our own label maps."""
    assert case.image and case.mask
    parts, modality = ORGANS[organ].parts, ORGANS[organ].modality
    try:
        scan = to_axial(read_volume(case.image, modality, case.series))
        check_scan(scan, organ)
        manual = read_segmentation(case.mask, scan.grid).named(cohort.label_names or dict(enumerate(parts, 1)))
    except InputError as error:
        raise InputError(f"Case {case.id}: {without_paths(str(error), case)}") from error
    strange = [one.label for one in manual.segments if not one.name]
    if strange or (manual.mask().count and not manual.mask(*parts).count):
        found = ", ".join(one.label for one in manual.segments)
        wanted = ", ".join(f"{value} = {part}" for value, part in enumerate(parts, 1))
        raise InputError(f"Case {case.id}: the mask holds {found}. It needs {wanted}, or segments with those names.")
    labels = np.zeros(manual.grid.shape, np.uint8)
    for value, part in enumerate(parts, 1):
        labels[manual.mask(part).on(manual.grid)] = value
    placed = resample(Volume(labels, manual.grid.affine), scan.grid, nearest=True)
    if labels.any() and not placed.any():
        raise InputError(f"Case {case.id}: the mask lies outside the scan. Check that they belong together.")
    return scan, placed
