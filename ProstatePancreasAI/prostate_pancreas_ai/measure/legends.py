"""Settle what a mask's values mean: as declared when it was read, or else as in our own label maps."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from ..anatomy.legend import Legend
from ..anatomy.legend_presets import documented_names
from ..anatomy.structures import counts_towards, structure_of
from ..anatomy.targets import PRESETS, Target, target_of
from ..imaging.segments import Segmentation
from .legend_doubts import LegendNeeded, Setting, contradiction, doubt, refusal, size_doubt, title_of_mask


def organ_of(*masks: Segmentation) -> str | None:
    """The organ that the names point to. Masks of the whole body hold both; then it is the one that all share."""
    votes = dict.fromkeys(PRESETS, 0)
    for mask in masks:
        keys = {counts_towards(segment.key) for segment in mask.segments}
        for organ, target in PRESETS.items():
            votes[organ] += bool(keys & {target.whole, *target.healthy_parts})
    return max(votes, key=lambda organ: votes[organ]) if any(votes.values()) else None


def names_nothing(mask: Segmentation) -> bool:
    """It holds something, and no value of it has a name."""
    return bool(mask.filled) and all(segment.is_unnamed for segment in mask.filled)


def _in_titles(keys: Mapping[int, str]) -> Legend:
    return Legend({value: structure_of(key).title for value, key in keys.items()})


def _organ_in(legend: Legend) -> str:
    """For a legend of lesions alone, that is the lesion itself."""
    named = (organ for organ, target in PRESETS.items() if legend.keys & set(target.healthy_parts))
    return next(named, "tumor")


def _check_declared(mask: Segmentation, legend: Legend, setting: Setting | None, source: str) -> None:
    """A list for this very mask has the last word. A preset, or a list for all masks, may be a slip."""
    reason = contradiction(mask, legend) if legend.preset or legend.is_shared else ""
    if not reason:
        return
    target = setting.target if setting else target_of(_organ_in(legend))
    plain = replace(mask, segments=tuple(replace(segment, name="", terminology="") for segment in mask.segments))
    cause = f"which do not fit {legend.preset or legend.listing()}: {reason}"
    raise refusal(plain, cause, Setting(target, source))


def _documented_legend(plain: Segmentation, setting: Setting) -> Legend:
    """Our meanings for the values that the mask holds, unless the anatomy speaks against them."""
    target = setting.target
    documented = documented_names(target)
    values = sorted({segment.number or 0 for segment in plain.filled})
    readings = [{values[0]: target.undivided}] if values in ([1], [255]) else []
    # One part alone is what remains when the other was missed, and that shows only beside another mask.
    if set(values) <= documented.keys() and (values[1:] or setting.organ_ml):
        readings.append({value: documented[value] for value in values})
    causes = []
    for keys in readings:
        legend = Legend(keys)
        reason = doubt(plain.with_legend(legend), Legend(documented | keys), setting)
        # We draw the neighbours together. Other numberings, such as PANORAMA's, end before our last.
        if not reason and values[-1] in target.neighbours.values() and values[-1] != max(documented):
            reason = f"the {documented[max(documented)]} would be missing"
        if not reason:
            return legend
        causes.append(f"which cannot mean {legend.listing()} as in our label maps: {reason}")
    if not causes:
        reason = size_doubt(plain.mask(), plain, setting) if len(values) == 1 else ""
        causes.append(f"unlike our label maps of the {target.title}" + (f", and {reason}" if reason else ""))
    raise refusal(plain, causes[0], setting)


def with_meaning(mask: Segmentation, setting: Setting | None, source: str = "") -> Segmentation:
    """Raises LegendNeeded where the meaning is in doubt. Without an organ, unnamed values stay numbers."""
    mask = mask.without_background()
    if mask.legend:
        _check_declared(mask, mask.legend, setting, source)
        return replace(mask, legend=None)
    if setting is None or not names_nothing(mask):
        return mask
    legend = _documented_legend(mask, replace(setting, source=source))
    note = f"{title_of_mask(source)} names nothing, so its values were read as ours: {legend.listing()}."
    return replace(mask.with_legend(_in_titles(legend.names)), legend=None, notes=(*mask.notes, note))


def named_if_clear(mask: Segmentation, organ: str) -> Segmentation:
    """For showing a mask: values in doubt keep their numbers."""
    with suppress(LegendNeeded):
        return with_meaning(mask, Setting(target_of(organ)))
    return mask


def _organ_ml(mask: Segmentation, target: Target) -> float:
    tissue = (target.whole, *target.healthy_parts)
    voxels = sum(segment.mask.count for segment in mask.filled if counts_towards(segment.structure) in tissue)
    return voxels * mask.grid.voxel_ml


def each_with_meaning(masks: Mapping[str, Segmentation], organ: str | None) -> dict[str, Segmentation]:
    """Masks of one scan, by source. Each keeps its own legend; they share only the organ."""
    organ = organ or organ_of(*masks.values())
    named = dict(masks)
    for source, mask in masks.items():
        setting = None
        if organ:
            target = target_of(organ)
            setting = Setting(target, organ_ml=max(_organ_ml(other, target) for other in named.values()))
        named[source] = with_meaning(mask, setting, source)
    return named


def legend_of_source(samples: Iterable[Segmentation], organ: str, source: str) -> Legend | None:
    """One legend for all of a model's unnamed masks, so that a bad one among them is scored and not asked about.

    Raises LegendNeeded if our values suit none of the samples.
    """
    setting = Setting(target_of(organ), source)
    keys: dict[int, str] = {}
    refusals = []
    for mask in samples:
        if mask.legend or not names_nothing(mask):
            continue
        try:
            names = _documented_legend(mask, setting).names
        except LegendNeeded as error:
            refusals.append(error)
        else:
            keys = max(keys, dict(names), key=len)
    if refusals and not keys:
        raise refusals[0]
    return _in_titles(keys) if keys else None
