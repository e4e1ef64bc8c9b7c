"""What is measured only in a pancreas: its parts, fat and ducts, and each tumor's size class and vessel contact."""

from collections.abc import Mapping
from dataclasses import replace

from ..anatomy.structures import ARTERIES, STRUCTURES, VEINS
from ..imaging.segments import Mask
from ..imaging.volume import Volume
from .contents import Contents, Region
from .intensities import sample
from .measured import Circumstances, Measured, Measurements, Metrics, measure_region
from .pancreas import Parts, find_parts, size_class
from .tubes import contact_degrees, greatest_width_mm

FAT_HU = (-190, -30)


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
    return lesion.between({"part": parts.of(mask, grid) if parts else None}, more)


def add_metrics(found: Measurements, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    contents = found.contents
    grid = found.grid
    structures = list(found.structures)
    notes = []
    whole = contents.whole
    not_gland = contents.segmentation.mask("tumor", "pancreatic_duct")
    parts = find_parts(whole, contents.segmentation, case.is_cut_off) if whole else None
    patient: Metrics = {"length_mm": parts.length_mm if parts else None, "parts_by": parts.basis if parts else None}
    if parts and parts.basis != "drawn":
        for name, mask in parts.masks.items():
            part = STRUCTURES[f"pancreas_{name}"]
            structures.append(measure_region(Region(part.key, mask.without(not_gland), part.color), grid, images))
    if not parts:
        cause = "shows too little of the pancreas" if whole else "does not show the pancreas"
        notes.append(f"The mask {cause} to tell head, body and tail.")
    gland_hu = None
    if ct := images.get("hu"):
        gland = sample(ct, (whole or Mask.union([])).without(not_gland), grid)
        is_fat = (gland.values >= FAT_HU[0]) & (gland.values <= FAT_HU[1])
        gland_hu = gland.mean
        patient["fat_share"] = float(is_fat.mean()) if gland.is_usable else None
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
