"""What is measured only in a prostate: the gland's diameters, PSA density, and each lesion's place."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..imaging.volume import Volume
from .intensities import sample
from .measured import Circumstances, Measured, Measurements, Metrics
from .prostate import ELLIPSOID_FACTOR, Gland, Place

_GLAND_DIAMETERS = ("transverse", "anteroposterior", "longitudinal")


def _in_prostate(lesion: Measured, gland: Gland | None, adc: Volume | None, is_cut_off: bool) -> Measured:
    mask = lesion.region.mask
    place = gland.place(mask) if gland else Place()
    if is_cut_off:
        # Levels and sectors are shares of the whole gland.
        place = Place(place.side, place.zone)
    where: Metrics = {"side": place.side, "zone": place.zone, "level": place.level, "sector": place.sector}
    more: Metrics = {
        "sectors": "; ".join(place.sectors) or None,
        "capsule_contact_mm": gland.capsule_contact_mm(mask) if gland and place.side and mask.count > 1 else None,
    }
    if adc:
        other = sample(adc, gland.opposite(mask, place.zone), gland.grid).mean if gland and place.zone else None
        own = lesion.metrics["adc_mean"]
        more |= {"adc_opposite_mean": other, "adc_ratio": own / other if isinstance(own, float) and other else None}
    return replace(lesion.between(where, more), sectors=place.sectors)


def add_metrics(found: Measurements, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    whole = found.contents.whole
    psa = case.psa
    notes = []
    gland = Gland(whole, found.contents.segmentation) if whole else None
    diameters = {name: line for name, line in gland.diameters().items() if line} if gland else {}
    ellipsoid_ml = None
    if len(diameters) == len(_GLAND_DIAMETERS):
        ellipsoid_ml = float(ELLIPSOID_FACTOR * np.prod([line.mm for line in diameters.values()]) / 1000)
    patient: Metrics = {f"{name}_mm": diameters[name].mm if name in diameters else None for name in _GLAND_DIAMETERS}
    patient["ellipsoid_volume_ml"] = ellipsoid_ml
    patient["transition_zone_index"] = gland.transition_zone_index if gland else None
    if psa is not None:
        patient["psa"] = psa
        patient["psa_density"] = psa / (whole.count * found.grid.voxel_ml) if whole else None
        patient["psa_density_ellipsoid"] = psa / ellipsoid_ml if ellipsoid_ml else None
    lesions = [_in_prostate(lesion, gland, images.get("adc"), case.is_cut_off) for lesion in found.lesions]
    if not gland:
        notes.append("The mask does not show the whole prostate, so what depends on the gland is left empty.")
    elif lesions and case.is_cut_off:
        notes.append("The gland is cut off, so its lesions have no level or sector.")
    elif lesions and not gland.has_zones:
        notes.append("The mask has no zones, so its lesions have no zone, sector or ADC ratio.")
    elif lesions:
        drawn = {"CZ": "central_zone", "AS": "anterior_stroma"}
        guessed = [code for code, key in drawn.items() if not found.contents.drawn(key).count]
        notes.append(
            "Sectors follow the drawn zones. The borders of the levels, the sides, front and back, and medial and "
            f"lateral are approximated by geometry{', as are ' + ' and '.join(guessed) if guessed else ''}."
        )
    if gland:
        outside = [lesion.name for lesion in lesions if lesion.region.mask.count and not lesion.metrics["side"]]
        notes += [f"{name} lies outside the gland." for name in outside]
    return replace(found, lesions=lesions, patient=patient, diameters=diameters, notes=found.notes + notes)
