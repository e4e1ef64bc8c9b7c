"""Maps of the abdomen's tissues, read from label maps whose values a dataset.json names."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto

import numpy as np

from .....imaging.resample import Lattice
from .....imaging.volume import Volume, to_axial

SPACING_MM = np.array([2.0, 1.5, 1.5])
"""Of every tissue map. Its axes run (superior, posterior, left)."""


class Tissue(IntEnum):
    FAT = 0
    PANCREAS = auto()
    TUMOR = auto()
    PANCREATIC_DUCT = auto()
    AORTA = auto()
    INFERIOR_VENA_CAVA = auto()
    PORTAL_VEIN_AND_SPLENIC_VEIN = auto()
    DUODENUM = auto()
    STOMACH = auto()
    LIVER = auto()
    SPLEEN = auto()
    KIDNEY_LEFT = auto()
    KIDNEY_RIGHT = auto()
    GALLBLADDER = auto()
    ADRENAL_GLAND = auto()
    ESOPHAGUS = auto()
    SMALL_BOWEL = auto()
    COLON = auto()
    HEART = auto()
    ARTERY = auto()
    MESENTERIC_VEIN = auto()
    SYSTEMIC_VEIN = auto()
    BILE_DUCT = auto()
    LYMPH_NODE = auto()
    MUSCLE = auto()
    BONE = auto()
    SPINAL_CORD = auto()
    OUTER_FAT = auto()
    AIR = auto()


GLAND = (Tissue.PANCREAS, Tissue.TUMOR, Tissue.PANCREATIC_DUCT)
_FAMILIES = {
    "adrenal": Tissue.ADRENAL_GLAND,
    "lung|trachea": Tissue.AIR,
    "vertebra|rib|costal|sacrum|hip|sternum|scapula|femur|humerus": Tissue.BONE,
    "autochthon|iliopsoas|gluteus": Tissue.MUSCLE,
    "artery": Tissue.ARTERY,
    "vena|vein": Tissue.SYSTEMIC_VEIN,
    "cyst|bladder": Tissue.GALLBLADDER,
    "atrial": Tissue.HEART,
}


def tissue_named(name: str) -> Tissue:
    """TotalSegmentator's names. What is not painted is fat."""
    if name.upper() in Tissue.__members__:
        return Tissue[name.upper()]
    return next((tissue for words, tissue in _FAMILIES.items() if re.search(words, name)), Tissue.FAT)


def any_of(tissues: np.ndarray, wanted: Iterable[int]) -> np.ndarray:
    is_wanted = np.zeros(len(Tissue), bool)
    is_wanted[list(wanted)] = True
    return is_wanted[tissues]


def tissue_map(label_map: Volume, names: Mapping[int, str]) -> np.ndarray:
    axial = to_axial(label_map)
    by_value = np.zeros(max(int(axial.array.max()), *names) + 1, np.uint8)
    for value, name in names.items():
        by_value[value] = tissue_named(name)
    tissues = by_value[axial.array.astype(np.uint8)]
    step = SPACING_MM / axial.grid.spacing
    size = np.array(tissues.shape)
    lattice = Lattice.around((size - 1) / 2, step, tuple(int(count) for count in size / step))
    indices = [np.rint(lattice.start[axis] + step[axis] * np.arange(lattice.shape[axis])) for axis in range(3)]
    resampled = tissues[np.ix_(*(along.astype(int) for along in indices))]
    # Thick slices would otherwise show as steps in the gland's outline.
    is_gland = lattice.sample(any_of(tissues, GLAND)) > 0.5
    was_gland = any_of(resampled, GLAND)
    resampled[was_gland & ~is_gland] = Tissue.FAT
    resampled[is_gland & ~was_gland] = Tissue.PANCREAS
    return resampled


def positions_mm(mask: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape)) * SPACING_MM


def at_border(tissues: np.ndarray, axes: Iterable[int] = (0, 1, 2)) -> np.ndarray:
    """The voxels that touch another value."""
    border = np.zeros(tissues.shape, bool)
    for axis in axes:
        along, marks = np.moveaxis(tissues, axis, 0), np.moveaxis(border, axis, 0)
        differs = along[1:] != along[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return border
