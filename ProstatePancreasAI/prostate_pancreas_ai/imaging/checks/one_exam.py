"""Whether a study's diffusion shows the gland of its T2. Files without a DICOM header can be told only by looking."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import InputError
from ..registration import REACH_MM, Registration, register, translated
from ..resample import resample
from ..segments import Mask
from ..study import SEQUENCES, Study, blanked
from ..volume import Volume, bounding_box, to_axial
from .appearance import appearance
from .suitability import check_looks_like_t2

_LEAST_COVERED = 0.7
# In six studies, a T2 and its own ADC reach at least 0.43 and 16; with another man's, at most 0.28 and 11.
_LEAST_CORRELATION = 0.3
_LEAST_STRENGTH = 12
# A large cancer hides that pattern, and brought one study down to 0.29. With no shift, strangers reach 0.16.
_LEAST_CORRELATION_IN_PLACE = 0.25
# A high-b image reaches at least 16 on its own ADC. Another man's, where it fits best in place, at most 6.
_LEAST_STRENGTH_IN_PLACE = 8
_FEWEST_VOXELS = 300
NOTABLE_SHIFT_MM = 3
_AS_STATED_MM = 4
_ONE_EXAM = "Give volumes of one exam."


class NotRegistered(InputError):
    """The diffusion shows the T2's gland at no shift."""


def _are_stated_alike(first: Volume, second: Volume) -> bool:
    ours = first.acquisition.origin
    theirs = second.acquisition.origin
    return bool(ours.exam) and (ours.key, ours.exam) == (theirs.key, theirs.exam)


def _check_overlaps(name: str, volume: Volume, gland: Volume, least: float = 0.2) -> None:
    near = gland.cropped(bounding_box(gland.array) or ())
    covered = resample(volume.with_array(np.ones(volume.array.shape, bool)), near.grid)[near.array].mean()
    if covered < least:
        raise InputError(f"The {name} volume does not overlap the gland (it covers {covered:.0%}). {_ONE_EXAM}")


def _check_is_no_t2(name: str, volume: Volume, gland: Volume) -> None:
    inside = Mask.of(resample(gland, volume.grid))
    look = None if volume.acquisition.sequence or not inside.count else appearance(volume, inside)
    if look and look.is_clearly_t2:
        raise InputError(
            f"The {name} volume looks like a T2, with bright fat around the gland. Check that none were swapped."
        )


def _blanks_differ(adc: Volume, high_b: Volume) -> bool:
    """A scanner blanks the same voxels in the ADC and in the high-b image that it computes with it."""
    shared = resample(high_b.with_array(np.ones(high_b.array.shape, bool)), adc.grid)
    blanks = [values[shared] <= 0 for values in (adc.array, resample(high_b, adc.grid, nearest=True))]
    return all(0.2 < blank.mean() < 0.95 for blank in blanks) and np.corrcoef(*blanks)[0, 1] < 0.6


def _matches(found: Registration) -> bool:
    return found.correlation >= _LEAST_CORRELATION or found.strength >= _LEAST_STRENGTH


@dataclass(frozen=True, eq=False)
class Registered:
    """The same voxels, placed on the T2's anatomy."""

    adc: Volume
    high_b: Volume | None
    shift: np.ndarray
    """Where the ADC lay against the T2, in LPS millimetres."""
    notes: list[str]
    high_b_shows_adc: bool = False


@dataclass(frozen=True, eq=False)
class Aligned:
    study: Study
    """With the diffusion on the T2's anatomy."""
    shift: np.ndarray
    notes: list[str]


def _shift_against_t2(t2: Volume, adc: Volume, gland: Volume) -> tuple[np.ndarray, list[str]]:
    found = register(t2, adc, gland)
    if _matches(found):
        note = f"The diffusion lay {found.shift_mm:.0f} mm off the T2, and was registered to it."
        return found.shift, [note] if found.shift_mm > NOTABLE_SHIFT_MM else []
    is_one_exam = _are_stated_alike(t2, adc)
    # Chance hardly ever puts the best of thousands of shifts just where the headers say.
    is_in_place = found.shift_mm <= _AS_STATED_MM and (is_one_exam or found.correlation >= _LEAST_CORRELATION_IN_PLACE)
    if found.voxels < _FEWEST_VOXELS or is_in_place:
        note = "The ADC shows little of the gland's pattern on T2. Check it for distortion, noise and movement."
        return np.zeros(3), [note]
    if is_one_exam:
        raise NotRegistered(
            f"The diffusion cannot be registered to the T2: it is too distorted or noisy, or lies over {REACH_MM:.0f} "
            "mm off. Align it yourself, or give another series."
        )
    raise NotRegistered(
        "The ADC volume does not show the gland of the T2: it is another patient's, or lies over "
        f"{REACH_MM:.0f} mm off. {_ONE_EXAM}"
    )


def register_diffusion(t2: Volume, adc: Volume, high_b: Volume | None, gland: Volume) -> Registered:
    """The one registration that classifying, measuring and training share. `t2` and `gland` are on one axial grid."""
    if not gland.array.any():
        raise InputError("The gland lies outside the T2. Check that they belong together.")
    shift, notes = _shift_against_t2(t2, to_axial(blanked(adc)), gland)
    adc = translated(adc, -shift)
    if high_b is None:
        return Registered(adc, None, shift, notes)
    high_b = translated(high_b, -shift)
    # A high-b image of its own acquisition may have moved again. It is bright where the ADC is dark.
    dark = to_axial(adc.with_array(-blanked(adc).array.astype(np.float32)))
    found = register(dark, to_axial(blanked(high_b)), gland)
    if _matches(found) and found.shift_mm > NOTABLE_SHIFT_MM:
        high_b = found.moved(high_b)
        notes.append(f"The high-b image lay {found.shift_mm:.0f} mm off the ADC, and was moved onto it.")
    is_in_place = found.shift_mm <= _AS_STATED_MM and found.strength >= _LEAST_STRENGTH_IN_PLACE
    return Registered(adc, high_b, shift, notes, is_in_place or found.correlation >= _LEAST_CORRELATION)


def as_one_exam(study: Study, gland: Volume) -> Aligned:
    """Registers the diffusion, and refuses what does not belong together. `gland` is on the T2's grid."""
    check_looks_like_t2(study.t2, Mask.of(gland.array))
    _check_overlaps(SEQUENCES["adc"], study.adc, gland)
    _check_is_no_t2(SEQUENCES["adc"], study.adc, gland)
    _check_is_no_t2(SEQUENCES["high_b"], study.high_b, gland)
    moved = register_diffusion(study.t2, study.adc, study.high_b, gland)
    adc = moved.adc
    high_b = moved.high_b or study.high_b
    for name, volume in ((SEQUENCES["adc"], adc), (SEQUENCES["high_b"], high_b)):
        _check_overlaps(name, volume, gland, _LEAST_COVERED)
        if (volume.array[resample(gland, volume.grid)] > 0).mean() < 0.5:
            raise InputError(f"The {name} volume is blank over most of the gland. {_ONE_EXAM}")
    # An ADC that the user fitted is blank in other places than the scanner's high b, but shows the same gland.
    if not (moved.high_b_shows_adc or _are_stated_alike(adc, high_b)) and _blanks_differ(adc, high_b):
        raise InputError(f"The high-b volume shows another patient or position than the ADC. {_ONE_EXAM}")
    return Aligned(replace(study, adc=adc, high_b=high_b), moved.shift, moved.notes)
