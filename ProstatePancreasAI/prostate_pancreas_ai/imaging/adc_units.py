"""An ADC map states no unit, but tissue leaves only one possible: its ADC lies near 1,200e-6 mm²/s."""

import numpy as np

from ..core.errors import InputError
from .volume import Volume

_TYPICAL = 1200
# From dense tumor to warm water, with room to spare.
_POSSIBLE = (250, 4000)


def _is_grey_levels(values: np.ndarray, typical: float) -> bool:
    """As in a picture that was windowed to 0..255, or normalised to 0..1."""
    highest = values.max()
    return bool((highest == 1 and typical < 0.7) or (highest <= 255 and typical > 4 and not (values % 1).any()))


def in_micro_units(adc: Volume, tissue: np.ndarray | None = None) -> Volume:
    """In 1e-6 mm²/s. `tissue` holds its values in the organ; without them, the whole map decides."""
    finite = np.nan_to_num(adc.array, nan=0, posinf=0, neginf=0).astype(np.float32)
    sample = finite[finite > 0] if tissue is None else tissue[tissue > 0]
    if not sample.size:
        return adc
    typical = float(np.median(sample))
    if _is_grey_levels(finite, typical):
        raise InputError("The ADC volume was rescaled to grey levels, so its values are lost. Give the scanner's own.")
    exponent = np.log10(_TYPICAL / typical)
    power = 3 * round(exponent / 3)
    if not _POSSIBLE[0] <= typical * 10.0**power <= _POSSIBLE[1]:
        power = round(exponent)
    if not power:
        return adc
    scaled = adc.with_array((adc.array * 10.0**power).astype(np.float32))
    return scaled.noting(f"By its values, the ADC was stored in 1e{power - 6} mm²/s. It is given in 1e-6 mm²/s.")
