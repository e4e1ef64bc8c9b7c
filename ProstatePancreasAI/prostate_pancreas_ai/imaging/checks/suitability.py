"""Refuse, by name, scans that a model must not be run on."""

import numpy as np

from ...anatomy.targets import ANY_MODALITY, target_of
from ...core.errors import InputError
from ..segments import Mask
from ..volume import Volume
from .appearance import appearance

SEQUENCE_NAMES: dict[str | None, str] = {
    "T2": "a T2",
    "T1": "T1-weighted",
    "ADC": "an ADC map",
    "diffusion": "a diffusion MRI",
    "other": "an MRI of another kind",
}
_NEEDS_T2 = "The prostate models need an axial T2 MRI."
NO_INTERCEPT = (
    "The CT is not in Hounsfield units: air lies near 0, as if its rescale intercept of about -1024 was lost. "
    "Convert it again from DICOM."
)
_MODALITY_NAMES = {"MR": "an MRI", "CT": "a CT"}


def _sampled(array: np.ndarray) -> np.ndarray:
    # As floats, since NumPy 2.0 crashes when unsigned voxels are compared with a negative number.
    return array[:: max(1, len(array) // 32), ::4, ::4].astype(np.float32)


def _share(values: np.ndarray, low: float, high: float) -> float:
    return int(np.count_nonzero((values > low) & (values < high))) / max(values.size, 1)


def has_hounsfield_units(array: np.ndarray) -> bool:
    """Only CT has much air or fat well below zero, much soft tissue just above it, and little that is far brighter.

    A fitted ADC has negative noise, and a CT without its intercept negative padding, but their tissue lies near 1000.
    So does a skull, but that has air around it.
    """
    values = _sampled(array)
    is_mostly_dark = _share(values, 700, 2500) < 0.2 * _share(values, -200, 300)
    is_bone_in_air = _share(values, -1100, -900) > 0.2 and not lacks_ct_intercept(array)
    has_both_tissues = _share(values, -np.inf, -40) > 0.01 and _share(values, 10, 200) > 0.005
    return has_both_tissues and (is_mostly_dark or is_bone_in_air)


def lacks_ct_intercept(array: np.ndarray) -> bool:
    """A CT's stored values: air near 0, and nearly all of the body in a narrow band of fat and tissue around 1024."""
    values = _sampled(array)
    body = _share(values, 500, np.inf)
    has_both_tissues = min(_share(values, 880, 990), _share(values, 1030, 1200)) > 0.03 * body
    return _share(values, -50, 150) > 0.01 and has_both_tissues and _share(values, 850, 1300) > 0.8 * body


def check_values(scan: Volume) -> None:
    array = scan.array
    if array.ndim != 3 or array.dtype.kind not in "iuf":
        raise InputError(f"The scan is not one grey 3D volume (shape {array.shape}, {array.dtype}). Give one.")
    low, high = array.min(), array.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The scan holds NaN or infinite values. Export it again, or replace them.")
    if low == high:
        raise InputError(f"The scan is constant: every voxel is {low:g}. Check that it was exported correctly.")


def check_scan(scan: Volume, organ: str, any_sequence: bool = False, modality: str | None = None) -> None:
    """`modality` is that of a model which names its own, in place of the target's."""
    check_values(scan)
    target = target_of(organ)
    array = scan.array
    wanted = modality or target.modality
    if wanted == ANY_MODALITY:
        return
    if wanted == target.modality:
        needs = _NEEDS_T2 if wanted == "MR" else f"The {target.organ} models need an abdominal CT in Hounsfield units."
    else:
        needs = f"The model needs {_MODALITY_NAMES[wanted]}."
    if scan.modality not in (None, wanted):
        raise InputError(f"The scan is {_MODALITY_NAMES.get(scan.modality or '', scan.modality)}. {needs}")
    if has_hounsfield_units(array) != (wanted == "CT"):
        if lacks_ct_intercept(array):
            raise InputError(NO_INTERCEPT)
        seen = "like a CT" if wanted == "MR" else "like an MRI or a rescaled image, with no air or fat below 0 HU"
        raise InputError(f"The scan's values look {seen}. {needs}")
    if wanted == target.modality == "MR" and not any_sequence and scan.acquisition.sequence not in (None, "T2"):
        raise InputError(f"By its header, the scan is {SEQUENCE_NAMES[scan.acquisition.sequence]}. {needs}")


def check_looks_like_t2(scan: Volume, gland: Mask) -> None:
    """A model finds a gland on other sequences too, so look at what surrounds it. `scan` is in axial order."""
    look = None if scan.acquisition.sequence == "T2" else appearance(scan, gland)
    if look and look.is_t1:
        raise InputError(
            "The scan given as T2 looks T1- or proton-density-weighted: the gland shows no zones, and is hardly "
            f"brighter than muscle. {_NEEDS_T2}"
        )
    if look and look.is_diffusion:
        raise InputError(
            "The scan given as T2 looks like an ADC map or a diffusion image: there is no bright fat around the "
            f"gland. {_NEEDS_T2} Check that no two scans were swapped."
        )
