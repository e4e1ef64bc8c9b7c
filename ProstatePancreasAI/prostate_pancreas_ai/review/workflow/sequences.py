"""The scans that a reader sees beside the T2, and the grey levels to show each with."""

import numpy as np

from ...cohort.case import Case
from ...core.errors import InputError
from ...imaging.formats.suffixes import is_study
from ...imaging.study import SEQUENCES, read_further
from ...imaging.volume import AxialView, Volume

_PANCREAS_HU = (-135.0, 215.0)
_ADC_WINDOW = (400.0, 2200.0)
_TYPICAL_ADC = 1200
_CENTRE_MM = 90


def has_diffusion(case: Case) -> bool:
    """A DICOM study may turn out to lack it."""
    return "high_b" in case.others or (case.image is not None and is_study(case.image))


def further_sequences(case: Case, t2: Volume) -> tuple[dict[str, Volume], list[str]]:
    """The ADC and the high b, as far as the case has them, and what the reader should know about those missing."""
    study = case.image if case.image and is_study(case.image) else None
    found = {}
    notes = []
    for name in ("adc", "high_b"):
        try:
            if source := case.others.get(name) or study:
                found[name] = read_further(name, source, t2)
        except InputError as error:
            notes.append(f"The {SEQUENCES[name]} volume is not shown: {error}")
    # A study of T2 alone is no fault.
    return found, notes if found or case.others else []


def _central_tissue(volume: Volume) -> np.ndarray:
    """Fat under the coil is far brighter than the gland, which lies near the middle."""
    view = AxialView(volume.grid)
    reach = [round(_CENTRE_MM / 2 / mm) for mm in view.grid.spacing]
    box = tuple(
        slice(max(size // 2 - at, 0), size // 2 + at + 1) for size, at in zip(view.grid.shape, reach, strict=True)
    )
    values = view.apply(volume.array)[box]
    return values[np.isfinite(values) & (values > 0)]


def window_of(name: str, volume: Volume) -> tuple[float, float]:
    """Black and white for "ct", "t2", "adc" or "high_b". ADC is physical, so it has one scale in every case."""
    if name == "ct":
        return _PANCREAS_HU
    tissue = _central_tissue(volume)
    if not tissue.size:
        return 0.0, 1.0
    if name == "adc":
        # Scanners store it in units that differ by powers of ten.
        unit = 10.0 ** round(np.log10(np.median(tissue) / _TYPICAL_ADC))
        return _ADC_WINDOW[0] * unit, _ADC_WINDOW[1] * unit
    return 0.0, float(np.percentile(tissue, 99.9 if name == "high_b" else 99.5))
