"""Everything that is measured in one mask. `dictionary.py` says what each figure means."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..anatomy.structures import ARTERIES, STRUCTURES, VEINS, counts_towards, title_of
from ..anatomy.targets import target_of
from ..imaging.segments import PIRADS_TAG, PROBABILITY_TAG, Mask
from ..imaging.volume import Grid, Volume
from .contents import Contents, Region
from .intensities import IMAGE_TITLES, STATISTICS, sample
from .lesions import Lesion, find_lesions
from .pancreas import Parts, find_parts, size_class
from .prostate import ELLIPSOID_FACTOR, Gland, Place
from .sizes import Diameter, longest_3d, longest_axial, short_axis
from .tubes import contact_degrees, greatest_width_mm

Metrics = dict[str, float | str | None]
FAT_HU = (-190, -30)
_FULL_COVERAGE = 0.98
_SPECK_SHARE = 0.05
_DIAMETERS = ("longest_axial", "short_axis", "longest_3d")
_GLAND_DIAMETERS = ("transverse", "anteroposterior", "longitudinal")


@dataclass(frozen=True)
class Circumstances:
    """What is known of a case besides its mask and its images."""

    psa: float | None = None
    is_cut_off: bool = False
    is_accepted: bool = False
    """A person has checked the outlines that a model drew."""


@dataclass(frozen=True, eq=False)
class Measured:
    """One row of a table."""

    region: Region
    metrics: Metrics
    diameters: dict[str, Diameter] = field(default_factory=dict)
    sectors: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.region.name

    def row(self) -> Metrics:
        return {"name": self.name, **self.metrics}

    def summary(self) -> dict[str, Any]:
        return {**self.row(), "lines_lps": {name: one.ends.tolist() for name, one in self.diameters.items()}}


@dataclass(frozen=True, eq=False)
class Measurements:
    contents: Contents
    structures: list[Measured]
    lesions: list[Measured]
    patient: Metrics
    """The figures of the organ as a whole."""
    diameters: dict[str, Diameter]
    notes: list[str]

    @property
    def grid(self) -> Grid:
        return self.contents.segmentation.grid


def _pools_separate_things(structure: Region, contents: Contents) -> bool:
    """A line across them would be the diameter of none. An organ is one thing, even with a gap in its mask."""
    if structure.name in STRUCTURES:
        return structure.name == "tumor" and (contents.lesion_count or 0) > 1
    pieces = find_lesions(structure.mask, contents.segmentation.grid)
    return len(pieces) > 1 and pieces[1].mask.count >= _SPECK_SHARE * pieces[0].mask.count


def _measured(region: Region, grid: Grid, images: Mapping[str, Volume], has_diameters: bool = True) -> Measured:
    mask = region.mask
    diameters = {}
    if has_diameters and mask.count > 1 and (long_axis := longest_axial(mask, grid)):
        in_space = max(longest_3d(mask, grid), long_axis, key=lambda one: one.mm)
        found = zip(_DIAMETERS, (long_axis, short_axis(mask, grid, long_axis), in_space), strict=True)
        diameters = {name: one for name, one in found if one}
    metrics: Metrics = {"volume_ml": mask.count * grid.voxel_ml}
    metrics |= {f"{name}_mm": diameters[name].mm if name in diameters else None for name in _DIAMETERS}
    for name, image in images.items():
        values = sample(image, mask, grid)
        statistics = values.statistics()
        metrics |= {f"{name}_{statistic}": statistics[statistic] for statistic in STATISTICS}
        metrics[f"{name}_coverage"] = values.coverage if mask.count else None
    return Measured(region, metrics, diameters)


def _lesion(region: Region, grid: Grid, images: Mapping[str, Volume]) -> Measured:
    lesion = _measured(region, grid, images)
    position = Lesion(region.mask, grid).position.tolist() if region.mask.count else [None] * 3
    metrics = lesion.metrics | dict(zip(("l_mm", "p_mm", "s_mm"), position, strict=True))
    if PROBABILITY_TAG in region.tags:
        metrics["probability"] = float(region.tags[PROBABILITY_TAG])
    if PIRADS_TAG in region.tags:
        metrics["pi_rads"] = region.tags[PIRADS_TAG]
    return replace(lesion, metrics=metrics)


def _with(entry: Measured, first: Metrics, last: Metrics) -> Measured:
    return replace(entry, metrics=first | entry.metrics | last)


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
    return replace(_with(lesion, where, more), sectors=place.sectors)


def _prostate(found: Measurements, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    whole = found.contents.whole
    psa = case.psa
    notes = []
    gland = Gland(whole, found.contents.segmentation) if whole else None
    diameters = {name: one for name, one in gland.diameters().items() if one} if gland else {}
    ellipsoid_ml = None
    if len(diameters) == len(_GLAND_DIAMETERS):
        ellipsoid_ml = float(ELLIPSOID_FACTOR * np.prod([one.mm for one in diameters.values()]) / 1000)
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
        outside = [one.name for one in lesions if one.region.mask.count and not one.metrics["side"]]
        notes += [f"{name} lies outside the gland." for name in outside]
    return replace(found, lesions=lesions, patient=patient, diameters=diameters, notes=found.notes + notes)


def _without(mask: Mask, other: Mask) -> Mask:
    return Mask.of(mask.voxels & ~other.over(mask.box), mask.box)


def _in_pancreas(
    lesion: Measured, contents: Contents, parts: Parts | None, gland_hu: float | None, is_accepted: bool
) -> Measured:
    mask = lesion.region.mask
    grid = contents.segmentation.grid
    longest_mm = lesion.metrics["longest_3d_mm"]
    own_hu = lesion.metrics.get("hu_mean")
    more: Metrics = {"t_size_class": None}
    if isinstance(longest_mm, float) and (is_accepted or not lesion.region.is_draft):
        more["t_size_class"] = size_class(longest_mm)
    if "hu_mean" in lesion.metrics:
        more["hu_contrast"] = own_hu - gland_hu if isinstance(own_hu, float) and gland_hu is not None else None
    for key in (*ARTERIES, *VEINS):
        if (vessel := contents.drawn(key)).count:
            more[f"{key}_contact_degrees"] = contact_degrees(vessel, mask, grid) if mask.count > 1 else None
    return _with(lesion, {"part": parts.of(mask, grid) if parts else None}, more)


def _pancreas(found: Measurements, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    contents, grid, structures, notes = found.contents, found.grid, list(found.structures), []
    whole, not_gland = contents.whole, contents.segmentation.mask("tumor", "pancreatic_duct")
    parts = find_parts(whole, contents.segmentation, case.is_cut_off) if whole else None
    patient: Metrics = {"length_mm": parts.length_mm if parts else None, "parts_by": parts.basis if parts else None}
    if parts and parts.basis != "drawn":
        for key, mask in ((f"pancreas_{name}", mask) for name, mask in parts.masks.items()):
            structures.append(_measured(Region(key, _without(mask, not_gland), STRUCTURES[key].color), grid, images))
    if not parts:
        cause = "shows too little of the pancreas" if whole else "does not show the pancreas"
        notes.append(f"The mask {cause} to tell head, body and tail.")
    gland_hu = None
    if ct := images.get("hu"):
        gland = sample(ct, _without(whole or Mask.union([]), not_gland), grid)
        is_fat = (gland.values >= FAT_HU[0]) & (gland.values <= FAT_HU[1])
        gland_hu, patient["fat_share"] = gland.mean, float(is_fat.mean()) if gland.is_usable else None
    for key in ("pancreatic_duct", "bile_duct"):
        if (duct := contents.drawn(key)).count:
            patient[f"{key}_width_mm"] = greatest_width_mm(duct, grid)
    lesions = [_in_pancreas(lesion, contents, parts, gland_hu, case.is_accepted) for lesion in found.lesions]
    if not case.is_accepted and any(lesion.is_draft for lesion in contents.lesions):
        notes.append(
            "A model's outline has no T class until a person edits or accepts it. "
            "To accept it, measure the mask again with --accepted."
        )
    return replace(found, structures=structures, lesions=lesions, patient=patient, notes=found.notes + notes)


def _coverage_notes(entries: list[Measured], image: str) -> list[str]:
    shares = {
        title_of(one.name): share for one in entries if isinstance(share := one.metrics[f"{image}_coverage"], float)
    }
    lacking = [f"{share:.0%} of {name}" for name, share in shares.items() if share < _FULL_COVERAGE]
    if not lacking:
        return []
    return [
        f"The {IMAGE_TITLES[image]} does not cover the whole mask: it has values for {', '.join(lacking[:6])}. "
        "Only those count, and under 75% there are no statistics."
    ]


def is_part_of_organ(structure: Measured, organ: str | None) -> bool:
    if organ is None or structure.name not in STRUCTURES:
        return False
    return counts_towards(structure.name) in (*target_of(organ).members, "tumor")


def measure_contents(contents: Contents, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    """`images` are named by the keys of IMAGE_TITLES, and the ADC is in 1e-6 mm²/s."""
    grid = contents.segmentation.grid
    structures = [
        _measured(structure, grid, images, has_diameters=not _pools_separate_things(structure, contents))
        for structure in contents.structures
    ]
    lesions = [_lesion(lesion, grid, images) for lesion in contents.lesions]
    entries = [structure for structure in structures if structure.name != "tumor"] + lesions
    notes = [*contents.notes, *(note for name in images for note in _coverage_notes(entries, name))]
    found = Measurements(contents, structures, lesions, {}, {}, notes)
    if contents.organ == "prostate":
        found = _prostate(found, images, case)
    elif contents.organ == "pancreas":
        found = _pancreas(found, images, case)
    # A report has room for only the first few.
    organ_first = sorted(found.structures, key=lambda structure: not is_part_of_organ(structure, contents.organ))
    return replace(found, structures=organ_first)
