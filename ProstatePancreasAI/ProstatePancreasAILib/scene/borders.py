"""Segments that did not overlap before a Spread stay apart."""

from collections.abc import Mapping

from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.measure.overlap import are_apart


def keptApart(
    before: Mask, spread: Mapping[str, Mask], others: Mapping[str, Mask], drafts: Mapping[str, Mask]
) -> dict[str, Mask]:
    """The new masks by their IDs: of those that were spread from `before`, and of the `others` that gave way.

    Another gives way if it is the larger, as an organ does to its tumor, or if the user has painted into its draft.
    """
    masks = dict(spread)
    apart = {one: other for one, other in others.items() if are_apart(before, other)}
    yielding = [one for one, other in apart.items() if other.count > before.count or not are_apart(before, drafts[one])]
    for one in apart.keys() - yielding:
        masks = {name: mask.without(apart[one].without(before)) for name, mask in masks.items()}
    gained = Mask.union(masks.values()).without(before)
    left = {one: apart[one].without(gained) for one in yielding}
    return masks | {one: mask for one, mask in left.items() if mask.count < apart[one].count}
