"""Whether a study's diffusion shows the gland of its T2. Files without a DICOM header can be told only by looking."""

import numpy as np

from ..core.errors import InputError
from .appearance import appearance, match
from .resample import resample
from .segments import Mask
from .study import SEQUENCES, Study
from .suitability import check_looks_like_t2
from .volume import Volume

_LEAST_COVERED = 0.7
# In six studies, a T2 and its own ADC reach at least 0.39 and 14; with another man's, at most 0.25 and 10.2.
_LEAST_CORRELATION, _LEAST_STRENGTH = 0.28, 11
_FEWEST_VOXELS = 300
_NOTABLE_SHIFT_MM = 5
_ONE_EXAM = "Give volumes of one exam."


def _are_stated_alike(first: Volume, second: Volume) -> bool:
    ours, theirs = first.acquisition.origin, second.acquisition.origin
    return bool(ours.exam) and (ours.key, ours.exam) == (theirs.key, theirs.exam)


def _check_shows_gland(name: str, volume: Volume, gland: Volume) -> None:
    covered = resample(volume.with_array(np.ones(volume.array.shape, bool)), gland.grid)[gland.array].mean()
    if covered < _LEAST_COVERED:
        raise InputError(f"The {name} volume does not overlap the gland (it covers {covered:.0%}). {_ONE_EXAM}")
    inside = resample(gland, volume.grid)
    if not inside.any() or (volume.array[inside] > 0).mean() < 0.5:
        raise InputError(f"The {name} volume is blank over most of the gland. {_ONE_EXAM}")
    look = None if volume.acquisition.sequence else appearance(volume, Mask.of(inside))
    if look and look.is_clearly_t2:
        raise InputError(
            f"The {name} volume looks like a T2, with bright fat around the gland. Check that none were swapped."
        )


def _blanks_differ(adc: Volume, high_b: Volume) -> bool:
    """A scanner blanks the same voxels in the ADC and in the high-b image that it computes with it."""
    shared = resample(high_b.with_array(np.ones(high_b.array.shape, bool)), adc.grid)
    blanks = [values[shared] <= 0 for values in (adc.array, resample(high_b, adc.grid, nearest=True))]
    return all(0.2 < blank.mean() < 0.95 for blank in blanks) and np.corrcoef(*blanks)[0, 1] < 0.6


def check_one_exam(study: Study, gland: Volume) -> list[str]:
    """Refuses what does not belong together, and returns notes. `gland` is on the T2's grid."""
    check_looks_like_t2(study.t2, Mask.of(gland.array))
    _check_shows_gland(SEQUENCES["adc"], study.adc, gland)
    _check_shows_gland(SEQUENCES["high_b"], study.high_b, gland)
    found = match(study.t2, study.adc, gland)
    matches = found.correlation >= _LEAST_CORRELATION or found.strength >= _LEAST_STRENGTH
    if not matches and found.voxels >= _FEWEST_VOXELS and not _are_stated_alike(study.t2, study.adc):
        raise InputError(
            "The ADC volume does not show the gland of the T2: it is another patient's, or lies over 10 mm off. "
            f"{_ONE_EXAM}"
        )
    if not _are_stated_alike(study.adc, study.high_b) and _blanks_differ(study.adc, study.high_b):
        raise InputError(f"The high-b volume shows another patient or position than the ADC. {_ONE_EXAM}")
    if not matches:
        return ["The ADC shows little of the gland's pattern on T2. Check it for distortion, noise and movement."]
    if found.shift_mm > _NOTABLE_SHIFT_MM:
        return [f"The diffusion lies about {found.shift_mm:.0f} mm off the T2, so a score may be of nearby tissue."]
    return []
