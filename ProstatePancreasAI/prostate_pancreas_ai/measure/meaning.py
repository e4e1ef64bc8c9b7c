"""What a mask with named structures says about an organ: its whole, its parts and its lesions."""

from dataclasses import dataclass, field, replace

from ..anatomy.legend import IGNORE
from ..anatomy.structures import counts_towards, structure_of
from ..anatomy.targets import Target, target_of
from ..core.errors import InputError
from ..imaging.segments import Mask, Segmentation
from .anatomy import boxes_touch, can_be_zones, is_cut_from, is_horseshoe
from .legend_doubts import LARGEST_LESION_SHARE, Setting
from .legends import named_if_clear as named_if_clear
from .legends import names_nothing, with_meaning
from .lesions import Lesion, find_lesions
from .overlap import shared_voxels

Indices = tuple[int, ...]
_HOW_TO_NAME = "Say what the values mean with --labels. Or name the segments in a .seg.nrrd."
_MOST_LISTED = 10


def mask_of(segmentation: Segmentation, indices: Indices) -> Mask:
    return Mask.union(segmentation.segments[index].mask for index in indices)


def indices_of(segmentation: Segmentation, *keys: str) -> Indices:
    """The segments that count towards these structures."""
    segments = enumerate(segmentation.segments)
    return tuple(index for index, segment in segments if counts_towards(segment.structure) in keys)


def listed(segmentation: Segmentation) -> str:
    labels = [segment.label for segment in segmentation.filled]
    more = len(labels) - _MOST_LISTED
    return ", ".join(labels[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def check_fully_labelled(segmentation: Segmentation) -> None:
    if segmentation.mask(IGNORE).count:
        raise InputError(
            "The mask has an ignore label, so it is drawn only in part. It can be the reference of a comparison, "
            "but gives no whole structure."
        )


def whole_members(segmentation: Segmentation, organ: str, also: Indices = ()) -> Indices:
    """The segments that make up the organ: its parts, those in `also`, and whatever was painted over them."""
    target = target_of(organ)
    members = {*indices_of(segmentation, *target.members), *also}
    tissue = mask_of(segmentation, tuple(members))
    # An organ with zones is one body. The pancreas curves around its neighbours, which it flanks along one axis.
    axes = 1 if target.has_zones else 2
    for index, segment in enumerate(segmentation.segments if target.parts else ()):
        mask = segment.mask
        may_be_inside = segment.key in (None, "tumor", "urethra", "pancreatic_duct")
        if index in members or not may_be_inside or not 0 < mask.count < tissue.count * 2:
            continue
        if is_cut_from(mask, tissue, axes) or (segment.key == "tumor" and _replaced_its_edge(mask, tissue)):
            members.add(index)
    return tuple(sorted(members))


def _replaced_its_edge(lesion: Mask, tissue: Mask) -> bool:
    """A lesion on a layer of its own overlaps the zones, which then show the whole gland already."""
    return not shared_voxels(lesion, tissue) and boxes_touch(lesion, tissue)


def shows_whole(segmentation: Segmentation, organ: str) -> bool:
    """One zone alone does not show the gland."""
    target = target_of(organ)
    drawn = {counts_towards(segment.structure) for segment in segmentation.filled}
    return target.whole in drawn or (bool(target.parts) and drawn >= set(target.healthy_parts))


@dataclass(frozen=True, eq=False)
class OrganMask:
    """What a mask knows about one organ, on the mask's own lattice."""

    whole: Mask
    parts: dict[str, Mask] = field(default_factory=dict)
    """Both zones, or the pancreas and its tumor. Empty where the mask outlines only the whole organ."""
    lesions: Mask | None = None
    """None where the mask says nothing about lesions."""
    inside: dict[str, Mask] = field(default_factory=dict)
    """Other things drawn within it, such as the urethra, by structure."""
    outside: dict[str, Mask] = field(default_factory=dict)
    """The remaining structures. An unnamed one goes by its value."""


def _parts(segmentation: Segmentation, target: Target, whole: Mask) -> dict[str, Mask]:
    drawn = {part: mask_of(segmentation, indices_of(segmentation, part)) for part in target.parts}
    if "tumor" not in drawn:
        return drawn if all(mask.count for mask in drawn.values()) else {}
    if not indices_of(segmentation, "tumor"):
        return {}
    return drawn | {target.undivided: whole.without(drawn["tumor"])}


def _check_shows_whole(segmentation: Segmentation, target: Target) -> None:
    if not segmentation.filled or target.may_be_absent or shows_whole(segmentation, target.name):
        return
    needed = structure_of(target.undivided).title
    if target.has_zones:
        needed += ", or " + " and ".join(structure_of(part).title for part in target.parts)
    raise InputError(f"The mask holds {listed(segmentation)}, but it needs {needed}. {_HOW_TO_NAME}")


def organ_in(segmentation: Segmentation, organ: str) -> OrganMask:
    """For a mask to learn from or to judge by. Raises InputError where its meaning is in doubt."""
    target = target_of(organ)
    named = with_meaning(segmentation, Setting(target))
    if not named.filled:
        return OrganMask(Mask.union([]))
    check_fully_labelled(named)
    _check_shows_whole(named, target)
    whole = mask_of(named, whole_members(named, organ))
    inside: dict[str, Mask] = {}
    outside: dict[str, Mask] = {}
    for segment in named.filled:
        if counts_towards(segment.structure) in (*target.members, "tumor"):
            continue
        is_inside = 0.9 * segment.mask.count <= shared_voxels(segment.mask, whole) < whole.count / 2
        if is_inside and not segment.name:
            raise InputError(f"The mask's value {segment.label} lies in the {organ} and has no name. {_HOW_TO_NAME}")
        place = inside if is_inside else outside
        name = segment.structure or segment.label
        place[name] = Mask.union([place.get(name, segment.mask), segment.mask])
    tumors = indices_of(named, "tumor")
    lesions = mask_of(named, tumors) if tumors else None
    return OrganMask(whole, _parts(named, target, whole), lesions, inside, outside)


def _form_one_body(segmentation: Segmentation, target: Target) -> bool:
    smaller, larger = sorted((segment.mask for segment in segmentation.filled), key=lambda mask: mask.count)
    if is_cut_from(smaller, larger, axes=1):
        return True
    are_zones = can_be_zones(smaller, larger, segmentation.grid) or can_be_zones(larger, smaller, segmentation.grid)
    return target.has_zones and are_zones and boxes_touch(smaller, larger)


def whole_organ(segmentation: Segmentation, organ: str) -> Mask:
    """For a mask that the user gave as the organ: one segment, or two values that form one body, need no name."""
    target = target_of(organ)
    segmentation = segmentation.without_background()
    filled = segmentation.filled
    if len(filled) == 1 and not filled[0].key:
        if target.has_zones and is_horseshoe(filled[0].mask, segmentation.grid):
            raise InputError("The mask is hollow, like the peripheral zone alone. Give the whole gland.")
        return filled[0].mask
    if len(filled) == 2 and names_nothing(segmentation) and _form_one_body(segmentation, target):
        return segmentation.mask()
    return organ_in(segmentation, organ).whole


def findings_in(segmentation: Segmentation, gland_ml: float) -> list[Lesion]:
    """The lesions that a reader drew, without the anatomy drawn beside them. Each separate piece is one."""
    findings = []
    for segment in segmentation.without_background().segments:
        if segment.key not in (None, "tumor"):
            continue
        if not segment.mask.count:
            raise InputError(f"The finding {segment.label} is an empty segment. Draw it, or remove it.")
        volume_ml = segment.mask.count * segmentation.grid.voxel_ml
        if not segment.key and volume_ml > LARGEST_LESION_SHARE * gland_ml:
            raise InputError(
                f"The finding {segment.label} takes {volume_ml:.0f} ml, like a zone or an organ. Give the lesions "
                "alone, or name them Lesion 1, Lesion 2 and so on, and the rest by what it is."
            )
        pieces = find_lesions(segment.mask, segmentation.grid)
        pieces = [piece for piece in pieces if piece.mask.count >= pieces[0].mask.count / 20]  # not the brush's specks
        for number, piece in enumerate(pieces, 1):
            findings.append(replace(piece, name=f"{segment.label} ({number})" if pieces[1:] else segment.label))
    if segmentation.segments and not findings:
        raise InputError(f"The findings hold only anatomy: {listed(segmentation)}. Draw a lesion, or mark a point.")
    return findings
