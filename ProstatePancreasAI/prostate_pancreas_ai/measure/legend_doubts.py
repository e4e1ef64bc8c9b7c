"""Anatomy may refuse a legend, and suggest another in the refusal."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..anatomy.legend import Legend
from ..anatomy.legend_presets import LEGEND_PRESETS
from ..anatomy.targets import Target
from ..core.errors import InputError
from ..imaging.segments import Mask, Segmentation
from . import anatomy

_MOST_LISTED = 20
_LARGEST_ML = {"portal_vein_and_splenic_vein": 300, "duodenum": 400}
# A zone takes about a third of the gland.
LARGEST_LESION_SHARE = 0.3


class LegendNeeded(InputError):
    """The user has to say what a mask's values mean. It is no fault of what was drawn."""


@dataclass(frozen=True)
class Setting:
    """What is known around a mask."""

    target: Target
    source: str = ""
    """Its name for --labels, where a command has several masks."""
    organ_ml: float = 0.0
    """The size of the organ in another mask of the same scan."""
    is_guessed: bool = False
    """Only the scan's modality suggests the organ."""


def title_of_mask(source: str) -> str:
    return f"The {source or 'mask'}" if source in ("", "reference", "prediction") else f"The mask of {source}"


def contradiction(named: Segmentation, legend: Legend) -> str:
    """Why a legend cannot be this mask's, however badly that was drawn. Empty if nothing says so."""
    lacking = [segment.label for segment in named.filled if segment.is_unnamed]
    if legend.preset and lacking:
        return f"it has no value {lacking[0]}"
    peripheral = named.mask("peripheral_zone")
    central = named.mask("central_gland")
    if peripheral.count and central.count and anatomy.are_zones_swapped(peripheral, central, named.grid):
        return "the central gland would be hollow, and the peripheral zone solid"
    tumor = named.mask("tumor")
    if "pancreas" in legend.keys and anatomy.is_tumor_like_pancreas(tumor, named.mask("pancreas"), named.grid):
        return "the tumor would run across the body, as the pancreas does"
    return ""


def size_doubt(whole: Mask, named: Segmentation, setting: Setting) -> str:
    target = setting.target
    if not target.plausible_ml:
        return ""
    smallest_ml, largest_ml = target.plausible_ml
    volume_ml = whole.count * named.grid.voxel_ml
    tumor_ml = named.mask("tumor").count * named.grid.voxel_ml
    if volume_ml - tumor_ml > 1.5 * largest_ml:
        return f"that is too large for a {target.organ}"
    is_short = anatomy.longest_side_mm(whole, named.grid) < target.shortest_mm
    is_like_other_mask = 0 < setting.organ_ml < 5 * volume_ml
    is_excused = is_like_other_mask or (anatomy.is_slab(named.grid) and not setting.is_guessed)
    if (volume_ml < smallest_ml or is_short) and not is_excused:
        return f"that is too small for a whole {target.organ}"
    return ""


def _shape_doubt(named: Segmentation, setting: Setting) -> str:
    gland = named.mask("gland")
    if gland.count and anatomy.is_horseshoe(gland, named.grid):
        return "it is hollow, unlike a whole prostate"
    peripheral = named.mask("peripheral_zone")
    central = named.mask("central_gland")
    if peripheral.count and central.count and not anatomy.can_be_zones(peripheral, central, named.grid):
        return "they do not lie as the two zones do"
    pancreas = named.mask("pancreas")
    if setting.is_guessed and pancreas.count and not anatomy.has_shape_of_pancreas(pancreas, named.grid):
        return "it is not shaped like a pancreas"
    return ""


def _body_doubt(named: Segmentation, legend: Legend, target: Target) -> str:
    """Numberings of several organs differ in where they have the liver."""
    if all(segment.structure in (*target.members, *target.others) for segment in named.filled):
        return ""
    largest = max(named.filled, key=lambda segment: segment.mask.count)
    if "liver" in legend.keys and largest.key != "liver":
        return "the liver would not be the largest organ"
    for key, largest_ml in _LARGEST_ML.items():
        if named.mask(key).count * named.grid.voxel_ml > largest_ml:
            return f"the {key.replace('_', ' ')} would be too large"
    return ""


def doubt(named: Segmentation, legend: Legend, setting: Setting) -> str:
    """For a legend that nobody declared, and which therefore has to be likely."""
    target = setting.target
    tissue = named.mask(target.whole, *target.healthy_parts)
    if not tissue.count and not setting.organ_ml and not target.may_be_absent:
        return f"the {target.title} would be missing"
    reason = contradiction(named, legend) or _body_doubt(named, legend, target)
    if tissue.count:
        reason = reason or size_doubt(named.mask(*target.members), named, setting) or _shape_doubt(named, setting)
    return reason


def _fitting_presets(plain: Segmentation, target: Target) -> Iterator[Legend]:
    values = {segment.number for segment in plain.filled}
    for preset in LEGEND_PRESETS.values():
        is_for_organ = preset.keys & {target.whole, *target.healthy_parts}
        has_values = len(values) > 1 and values <= preset.names.keys()
        if is_for_organ and has_values and not doubt(plain.with_legend(preset), preset, Setting(target)):
            yield preset


def _suggested_list(plain: Segmentation, target: Target) -> Legend:
    """Where no preset fits: the largest values as the organ, and what is small beside it as lesions."""
    by_size = sorted(plain.filled, key=lambda segment: segment.mask.count, reverse=True)
    values = [segment.number or 0 for segment in by_size]
    candidates = [{values[0]: target.undivided}, {values[0]: target.structures[0]}]
    if values[1:] and target.has_zones:
        candidates = [dict(zip(order, target.parts, strict=True)) for order in (values[:2], values[1::-1])] + candidates
    legends = [Legend(names) for names in candidates]
    fitting = (legend for legend in legends if not doubt(plain.with_legend(legend), legend, Setting(target)))
    names = dict(next(fitting, Legend({})).names)
    organ_voxels = sum(segment.mask.count for segment in by_size if segment.number in names)
    smallest_organ_ml = target.plausible_ml[0] if target.plausible_ml else 0
    largest_lesion = max(LARGEST_LESION_SHARE * organ_voxels, smallest_organ_ml / plain.grid.voxel_ml)
    for value, segment in zip(values, by_size, strict=True):
        names.setdefault(value, "lesion" if segment.mask.count < largest_lesion else f"other_{value}")
    # A cohort's other masks have other grades, which only the preset covers.
    graded = LEGEND_PRESETS["pi-cai"]
    are_grades = set(names.values()) == {"lesion"} and 1 not in names and names.keys() <= graded.names.keys()
    return graded if target.has_zones and are_grades else Legend(names)


def refusal(plain: Segmentation, cause: str, setting: Setting, suggested: Legend | None = None) -> LegendNeeded:
    """With each value's size, and the --labels that would fit. `plain` names nothing."""
    suggested = suggested or next(_fitting_presets(plain, setting.target), None)
    suggested = suggested or _suggested_list(plain, setting.target)
    volumes_ml = {segment.number or 0: segment.mask.count * plain.grid.voxel_ml for segment in plain.filled}
    shown = sorted(volumes_ml)[:_MOST_LISTED]
    sizes = ", ".join(f"{value} ({volumes_ml[value]:.1f} ml)" for value in shown)
    if len(volumes_ml) > len(shown):
        sizes += f" and {len(volumes_ml) - len(shown)} more"
    meanings = Legend({value: suggested.names[value] for value in shown}).listing()
    pasted = suggested.preset or suggested.listing()
    if setting.source:
        pasted = f"{setting.source}:{pasted}"
    quoted = f'"{pasted}"' if " " in pasted else pasted
    check = f"if they mean {meanings}, or else your own list" if suggested.preset else "after checking each name"
    noun = "values" if shown[1:] else "value"
    error = LegendNeeded(
        f"{title_of_mask(setting.source)} holds the unnamed {noun} {sizes}, {cause}. "
        f"Pass --labels {quoted} {check}. "
        "Or name the segments in a .seg.nrrd."
    )
    rows = [{"value": value, "volume_ml": ml, "name": suggested.names[value]} for value, ml in volumes_ml.items()]
    error.details = {"suggested_labels": {"source": setting.source, "labels": pasted, "values": rows}}
    return error
