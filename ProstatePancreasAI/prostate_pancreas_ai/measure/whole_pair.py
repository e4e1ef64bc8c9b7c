"""The row of the whole organ in a comparison."""

from ..anatomy.targets import Target
from ..imaging.segments import Segmentation
from .meaning import Indices, indices_of, mask_of, whole_members
from .pairs import ORGAN_KEYS, Pair


def without_rest_of_body(
    pairs: list[Pair], reference: Segmentation, prediction: Segmentation, target: Target
) -> list[Pair]:
    """Against a mask of our organ alone, a whole body's other structures are neither missed nor spurious."""
    ours = {*ORGAN_KEYS, *target.structures}
    others = [pair for pair in pairs if pair.name not in ours and pair.paired_by == "nothing"]
    own = [pair for pair in pairs if pair not in others]
    in_reference = [reference.segments[pair.reference[0]] for pair in others if pair.reference]
    in_prediction = [prediction.segments[pair.prediction[0]] for pair in others if pair.prediction]
    is_one_sided = not (in_reference and in_prediction) and all(pair.name in ours for pair in own)
    is_body = len(others) > 2 and not any(segment.is_unnamed for segment in in_reference + in_prediction)
    return own if is_one_sided and is_body else pairs


def outlines_only(side: Segmentation, target: Target) -> bool:
    """The whole organ, without its parts. A review offers empty zones, which a reader may leave so."""
    whole = indices_of(side, target.whole)
    parts = indices_of(side, *target.healthy_parts)
    if whole and parts:
        return bool(mask_of(side, whole).count) and not mask_of(side, parts).count
    return bool(whole)


def _left_to_whole(side: Segmentation, part: Indices, target: Target) -> bool:
    """Whether this side outlines the whole organ and does not draw this part of it."""
    return bool(side.mask(target.whole).count) and not mask_of(side, part).count


def _keyless(side: Segmentation) -> Indices:
    return tuple(index for index, segment in enumerate(side.segments) if not segment.key)


def with_whole_organ(
    pairs: list[Pair], reference: Segmentation, prediction: Segmentation, target: Target
) -> list[Pair]:
    """The whole organ comes last. Parts that one side never set out to draw are neither missed nor spurious."""
    own = [pair for pair in pairs if pair.name in target.members]
    is_of_lesions_alone = all(pair.name == "tumor" for pair in pairs) and reference.filled + prediction.filled
    if is_of_lesions_alone or not target.parts:
        return pairs or [Pair(target.whole, (), (), "name")]
    left = whole_members(reference, target.name, sum((pair.reference for pair in own), ()))
    right = whole_members(prediction, target.name, sum((pair.prediction for pair in own), ()))
    chosen = next((pair for pair in pairs if pair.name == target.whole and pair.paired_by == "user"), None)
    is_outline = chosen or outlines_only(reference, target) or outlines_only(prediction, target)
    if is_outline:
        # Against a whole organ, a side that names nothing of it counts with all that it holds.
        left = left or _keyless(reference)
        right = right or _keyless(prediction)

    def was_asked_for(pair: Pair) -> bool:
        if pair.paired_by == "user" or (pair.name == "tumor" and target.has_zones):
            return True
        sides = ((reference, pair.reference), (prediction, pair.prediction))
        if pair.name in target.healthy_parts and any(_left_to_whole(side, part, target) for side, part in sides):
            return False
        is_inside = set(pair.reference) <= set(left) and set(pair.prediction) <= set(right)
        return not (is_outline and is_inside and pair.paired_by == "nothing")

    kept = [pair for pair in pairs if pair.name != target.whole and was_asked_for(pair)]
    return [*kept, chosen or Pair(target.whole, left, right, "all parts")]
