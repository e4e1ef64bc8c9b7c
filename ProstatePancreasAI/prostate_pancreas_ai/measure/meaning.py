"""What a user's mask means. Names decide; an unnamed value is a guess, which the anatomy must bear out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..anatomy.structures import STRUCTURES, counts_towards, plain_name
from ..anatomy.targets import PRESETS, target_of
from ..core.errors import InputError
from ..imaging.segments import Mask, Segment, Segmentation
from .anatomy import is_cut_from, is_horseshoe, is_too_small_for, pancreas_order, zone_order
from .lesions import Lesion, find_lesions
from .overlap import shared_voxels

Indices = tuple[int, ...]
_HOW_TO_NAME = "Name the segments in a .seg.nrrd, or the values in a dataset.json beside the cohort"
# A zone takes about a third of the gland; a lesion that large must be named as one.
_LARGEST_UNNAMED_FINDING = 0.3


def is_unnamed(segment: Segment) -> bool:
    return not segment.key and bool(re.fullmatch(r"(segment|label)?_?\d*", plain_name(segment.name)))


def mask_of(segmentation: Segmentation, indices: Indices) -> Mask:
    return Mask.union(segmentation.segments[index].mask for index in indices)


def indices_of(segmentation: Segmentation, *keys: str) -> Indices:
    """The segments that count towards these structures."""
    return tuple(index for index, one in enumerate(segmentation.segments) if counts_towards(one.structure) in keys)


def listed(segmentation: Segmentation) -> str:
    labels = [one.label for one in segmentation.segments]
    return ", ".join(labels[:10]) + (f" and {len(labels) - 10} more" if len(labels) > 10 else "")


def with_keys(segmentation: Segmentation, keys: Mapping[int, str]) -> Segmentation:
    """Name the segments at these indices."""
    segments = (
        replace(one, name=STRUCTURES[keys[index]].title) if index in keys else one
        for index, one in enumerate(segmentation.segments)
    )
    return replace(segmentation, segments=tuple(segments))


def organ_of(*segmentations: Segmentation) -> str | None:
    """The organ that the names point to. Masks of the whole body hold both; then it is the one that all share."""
    named = [{counts_towards(one.key) for one in side.segments} - {"tumor"} for side in segmentations]
    votes = {name: sum(bool(keys & {organ.whole, *organ.parts}) for keys in named) for name, organ in PRESETS.items()}
    return max(votes, key=lambda name: votes[name]) if any(votes.values()) else None


def is_painted_over(piece: Mask, tissue: Mask, organ: str) -> bool:
    # The pancreas curves around its neighbours, which the prostate does not.
    return is_cut_from(piece, tissue, axes=2 if organ == "pancreas" else 1)


def whole_members(segmentation: Segmentation, organ: str, also: Indices = ()) -> Indices:
    """The segments that make up the organ: its parts, those in `also`, and whatever was painted over them."""
    members = {*indices_of(segmentation, *target_of(organ).members), *also}
    tissue = mask_of(segmentation, tuple(members))
    for index, one in enumerate(segmentation.segments):
        may_be_inside = one.key in (None, "tumor", "urethra", "pancreatic_duct")
        if index in members or not may_be_inside or not 0 < one.mask.count < tissue.count * 2:
            continue
        if is_painted_over(one.mask, tissue, organ) or (one.key == "tumor" and _replaced_its_edge(one.mask, tissue)):
            members.add(index)
    return tuple(sorted(members))


def _replaced_its_edge(lesion: Mask, tissue: Mask) -> bool:
    """A lesion on a layer of its own overlaps the zones, which then show the whole gland already."""
    return not shared_voxels(lesion, tissue) and _touch(lesion, tissue)


def order_of_parts(segmentation: Segmentation, organ: str) -> str | None:
    """Whether the values 1 and 2 are the organ's parts "as given", "reversed", or neither."""
    masks = {one.value: one.mask for one in segmentation.segments if one.mask.count}
    if masks.keys() != {1, 2}:
        return None
    return (zone_order if organ == "prostate" else pancreas_order)(masks[1], masks[2], segmentation.grid)


def guess_names(segmentation: Segmentation, organ: str) -> tuple[Segmentation, list[str]]:
    """For a mask in which nothing is named."""
    whole, parts = target_of(organ).whole, target_of(organ).parts
    filled = {index: one for index, one in enumerate(segmentation.segments) if one.mask.count}
    if len(filled) == 1:
        ((index, only),) = filled.items()
        if is_too_small_for(organ, only.mask, segmentation.grid):
            doubt = f"it is too small for a whole {organ}"
        elif organ == "prostate" and is_horseshoe(only.mask, segmentation.grid):
            doubt = "it is hollow, unlike a whole prostate"
        elif only.value == 2:
            doubt = f"2 stands for the {STRUCTURES[parts[1]].title.lower()} alone"
        else:
            return with_keys(segmentation, {index: whole}), []
        raise InputError(f"The mask holds only the value {only.label}, and {doubt}. {_HOW_TO_NAME}.")
    order = order_of_parts(segmentation, organ)
    if order is None:
        wanted = ", ".join(f"{value} = {part}" for value, part in enumerate(parts, 1))
        raise InputError(
            f"The mask holds the unnamed values {listed(segmentation)}, which do not look like {wanted}. "
            f"{_HOW_TO_NAME}."
        )
    by_value = dict(enumerate(parts if order == "as given" else parts[::-1], 1))
    notes = [] if order == "as given" else [f"By their shapes, 1 was read as {by_value[1]} and 2 as {by_value[2]}."]
    return with_keys(segmentation, {index: by_value[one.value or 0] for index, one in filled.items()}), notes


def named_if_clear(segmentation: Segmentation, organ: str) -> Segmentation:
    """For showing a mask: values in doubt keep their numbers."""
    if not all(map(is_unnamed, segmentation.segments)):
        return segmentation
    try:
        guessed, _ = guess_names(segmentation, organ)
    except InputError:
        return segmentation
    return with_keys(guessed, dict.fromkeys(indices_of(guessed, "organ"), "pancreas"))


@dataclass(frozen=True, eq=False)
class OrganMask:
    """What a mask knows about one organ, on the mask's own lattice."""

    whole: Mask
    parts: dict[str, Mask] = field(default_factory=dict)
    """Both zones, or the pancreas and its tumor. Empty where the mask outlines only the whole organ."""
    lesions: Mask | None = None
    """None where the mask says nothing about lesions."""
    inside: dict[str, Mask] = field(default_factory=dict)
    """Other things drawn within it, such as the urethra, by name."""
    outside: list[str] = field(default_factory=list)
    """The names of the remaining segments."""
    notes: list[str] = field(default_factory=list)


def _parts(segmentation: Segmentation, organ: str, whole: Mask) -> dict[str, Mask]:
    drawn = {part: mask_of(segmentation, indices_of(segmentation, part)) for part in target_of(organ).parts}
    if organ == "prostate":
        return drawn if all(mask.count for mask in drawn.values()) else {}
    if not indices_of(segmentation, "tumor"):
        return {}
    return drawn | {"pancreas": Mask.of(whole.voxels & ~drawn["tumor"].over(whole.box), whole.box)}


def _check_names_organ(segmentation: Segmentation, organ: str) -> None:
    """One zone alone does not show the gland."""
    drawn = {counts_towards(one.key) for one in segmentation.segments if one.mask.count}
    if drawn & {target_of(organ).whole, organ} or drawn >= set(target_of(organ).parts):
        return
    needed = "Prostate, or Peripheral zone and Central gland" if organ == "prostate" else "Pancreas"
    filled = replace(segmentation, segments=tuple(one for one in segmentation.segments if one.mask.count))
    raise InputError(f"The mask holds {listed(filled)}, but it needs {needed}. {_HOW_TO_NAME}.")


def organ_in(segmentation: Segmentation, organ: str) -> OrganMask:
    """For a mask to learn from, to judge by or to measure. Raises InputError where its meaning is in doubt."""
    filled = [one for one in segmentation.segments if one.mask.count]
    if not filled:
        return OrganMask(Mask.union([]))
    notes: list[str] = []
    if all(map(is_unnamed, filled)):
        segmentation, notes = guess_names(segmentation, organ)
    _check_names_organ(segmentation, organ)
    whole = mask_of(segmentation, whole_members(segmentation, organ))
    own = indices_of(segmentation, *target_of(organ).members, "tumor")
    inside: dict[str, Mask] = {}
    outside = []
    for one in (one for index, one in enumerate(segmentation.segments) if index not in own and one.mask.count):
        if not 0.9 * one.mask.count <= shared_voxels(one.mask, whole) < whole.count / 2:
            outside.append(one.label)
        elif name := one.key or one.name:
            inside[name] = Mask.union([inside.get(name, one.mask), one.mask])
        else:
            raise InputError(f"The mask's value {one.label} lies in the {organ} and has no name. {_HOW_TO_NAME}.")
    tumors = indices_of(segmentation, "tumor")
    lesions = mask_of(segmentation, tumors) if tumors else None
    return OrganMask(whole, _parts(segmentation, organ, whole), lesions, inside, outside, notes)


def whole_organ(segmentation: Segmentation, organ: str) -> Mask:
    """For a mask that the user gave as the organ: one segment, or two values that form one body, need no name."""
    filled = [one for one in segmentation.segments if one.mask.count]
    if len(filled) == 1 and not filled[0].key:
        if organ == "prostate" and is_horseshoe(filled[0].mask, segmentation.grid):
            raise InputError("The mask is hollow, like the peripheral zone alone. Give the whole gland.")
        return filled[0].mask
    if len(filled) == 2 and all(map(is_unnamed, filled)):
        smaller, larger = sorted((one.mask for one in filled), key=lambda mask: mask.count)
        if is_cut_from(smaller, larger, axes=1) or (order_of_parts(segmentation, organ) and _touch(smaller, larger)):
            return segmentation.mask()
    tissue = {*target_of(organ).members} - {"tumor"}
    if filled and not any(counts_towards(one.key) in tissue for one in filled):
        raise InputError(
            f"The mask holds {listed(segmentation)}, and none is named {organ}. Name that segment, or give it alone."
        )
    return organ_in(segmentation, organ).whole


def _touch(first: Mask, second: Mask) -> bool:
    return bool(second.over(tuple(slice(part.start - 1, part.stop + 1) for part in first.box)).any())


def findings_in(segmentation: Segmentation, gland_ml: float) -> list[Lesion]:
    """The lesions that a reader drew, without the anatomy drawn beside them. Each separate piece is one."""
    findings = []
    for one in segmentation.segments:
        if one.key not in (None, "tumor"):
            continue
        if not one.mask.count:
            raise InputError(f"The finding {one.label} is an empty segment. Draw it, or remove it.")
        volume_ml = one.mask.count * segmentation.grid.voxel_ml
        if not one.key and volume_ml > _LARGEST_UNNAMED_FINDING * gland_ml:
            raise InputError(
                f"The finding {one.label} takes {volume_ml:.0f} ml, like a zone or an organ. Give the lesions alone, "
                "or name them Lesion 1, Lesion 2 and so on, and the rest by what it is."
            )
        pieces = find_lesions(one.mask, segmentation.grid)
        pieces = [piece for piece in pieces if piece.mask.count >= pieces[0].mask.count / 20]  # not the brush's specks
        names = [f"{one.label} ({number})" for number in range(1, len(pieces) + 1)] if pieces[1:] else [one.label]
        findings += [replace(piece, name=name) for piece, name in zip(pieces, names, strict=True)]
    if segmentation.segments and not findings:
        raise InputError(f"The findings hold only anatomy: {listed(segmentation)}. Draw a lesion, or mark a point.")
    return findings
