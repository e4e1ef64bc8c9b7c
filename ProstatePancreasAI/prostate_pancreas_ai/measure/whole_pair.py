"""The whole organ in a comparison: a lone mask that outlines it, and its row."""

from ..anatomy.targets import target_of
from ..imaging.segments import Segment, Segmentation
from .anatomy import is_horseshoe, is_too_small_for
from .meaning import Indices, indices_of, is_unnamed, mask_of, whole_members, with_keys
from .overlap import Overlap
from .pairs import CLEARLY_BETTER, LIES_ON, ORGAN_KEYS, Pair, PairingInDoubt, structures_of


def _is_whole_organ(lone: Segment, side: Segmentation, other: Segmentation, organ: str, is_reference: bool) -> bool:
    """Whether the only segment of one side, which has no name that we know, outlines the whole organ."""
    if organ == "prostate" and is_horseshoe(lone.mask, side.grid):
        return False
    members = whole_members(other, organ) or tuple(range(len(other.segments)))
    whole = mask_of(other, members)
    parts = (mask_of(other, group) for group in structures_of(other) if set(group) != set(members))
    with_whole = Overlap.of_masks(lone.mask, whole).dice or 0
    with_part = max((Overlap.of_masks(lone.mask, part).dice or 0 for part in parts), default=0)
    fits_best = with_whole > max(0.5, with_part)
    if not is_unnamed(lone):
        return fits_best
    if lone.value == 2:
        # A prediction of the second part alone has missed the first, and that must show.
        return fits_best and is_reference and len(members) > 1
    if with_part > max(LIES_ON, CLEARLY_BETTER * with_whole):
        return False
    if is_reference and whole.count > 5 * lone.mask.count and is_too_small_for(organ, lone.mask, side.grid):
        raise PairingInDoubt(
            f"The reference holds only the value {lone.label}, which is too small for a whole {organ}. "
            f"Name its segment, or say what it is, as in --pair {lone.label}=tumor."
        )
    return True


def with_whole_named(side: Segmentation, other: Segmentation, organ: str, is_reference: bool) -> Segmentation:
    """`side` itself, unless its only segment is recognised as the organ."""
    filled = [index for index, one in enumerate(side.segments) if one.mask.count]
    if len(filled) != 1 or side.segments[filled[0]].key:
        return side
    if not _is_whole_organ(side.segments[filled[0]], side, other, organ, is_reference):
        return side
    # A pancreas without a tumor label is still compared as a pancreas, so that a missed or false tumor shows.
    return with_keys(side, {filled[0]: "gland" if organ == "prostate" else "pancreas"})


def without_rest_of_body(pairs: list[Pair], reference: Segmentation, prediction: Segmentation) -> list[Pair]:
    """Against a mask of our organ alone, a whole body's other structures are neither missed nor spurious."""
    others = [pair for pair in pairs if pair.name not in ORGAN_KEYS and pair.paired_by == "nothing"]
    own = [pair for pair in pairs if pair not in others]
    in_reference = [reference.segments[pair.reference[0]] for pair in others if pair.reference]
    in_prediction = [prediction.segments[pair.prediction[0]] for pair in others if pair.prediction]
    is_one_sided = not (in_reference and in_prediction) and all(pair.name in ORGAN_KEYS for pair in own)
    is_body = len(others) > 2 and not any(map(is_unnamed, in_reference + in_prediction))
    return own if is_one_sided and is_body else pairs


def _healthy_parts(organ: str) -> set[str]:
    return set(target_of(organ).parts) - {"tumor"}


def outlines_only(side: Segmentation, organ: str) -> bool:
    """The whole organ, without its parts. A review offers empty zones, which a reader may leave so."""
    whole, parts = indices_of(side, target_of(organ).whole), indices_of(side, *_healthy_parts(organ))
    if whole and parts:
        return bool(mask_of(side, whole).count) and not mask_of(side, parts).count
    return bool(whole)


def with_whole_organ(pairs: list[Pair], reference: Segmentation, prediction: Segmentation, organ: str) -> list[Pair]:
    """The whole organ comes last. Parts that one side never set out to draw are neither missed nor spurious."""
    whole, parts = target_of(organ).whole, target_of(organ).parts
    own = [pair for pair in pairs if pair.name in (whole, *parts)]
    left = whole_members(reference, organ, sum((pair.reference for pair in own), ()))
    right = whole_members(prediction, organ, sum((pair.prediction for pair in own), ()))
    chosen = next((pair for pair in pairs if pair.name == whole and pair.paired_by == "user"), None)
    is_outline = chosen or outlines_only(reference, organ) or outlines_only(prediction, organ)
    if is_outline:
        # Against a whole organ, a side that names nothing of it counts with all that it holds.
        left = left or tuple(index for index, one in enumerate(reference.segments) if not one.key)
        right = right or tuple(index for index, one in enumerate(prediction.segments) if not one.key)

    def was_asked_for(pair: Pair) -> bool:
        if pair.paired_by == "user" or (pair.name == "tumor" and organ == "prostate"):
            return True
        sides = ((reference, pair.reference), (prediction, pair.prediction))
        if pair.name in _healthy_parts(organ) and any(_left_to_whole(side, own, organ) for side, own in sides):
            return False
        is_inside = set(pair.reference) <= set(left) and set(pair.prediction) <= set(right)
        return not (is_outline and is_inside and pair.paired_by == "nothing")

    kept = [pair for pair in pairs if pair.name != whole and was_asked_for(pair)]
    return [*kept, chosen or Pair(whole, left, right, "all parts")]


def _left_to_whole(side: Segmentation, part: Indices, organ: str) -> bool:
    """Whether this side outlines the whole organ and does not draw this part of it."""
    return bool(mask_of(side, indices_of(side, target_of(organ).whole)).count) and not mask_of(side, part).count
