"""Pair the structures of two segmentations: by terminology, then name, then value."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.structures import ORGANS, coded_type, key_for_name, plain_name
from ..imaging.segments import Mask, Segment, Segmentation

WHOLE = "whole"
Indices = tuple[int, ...]


@dataclass(frozen=True)
class Pair:
    name: str
    reference: Indices
    prediction: Indices
    paired_by: str


def _is_unnamed(segment: Segment) -> bool:
    return bool(re.fullmatch(r"(segment_?)?\d*", plain_name(segment.name)))


def _groups(segmentation: Segmentation) -> list[Indices]:
    """Segments that mean the same, such as several lesions, are one structure."""
    groups: dict[Any, Indices] = {}
    for index, segment in enumerate(segmentation.segments):
        meaning = segment.key or plain_name(segment.label) or index
        groups[meaning] = (*groups.get(meaning, ()), index)
    return list(groups.values())


def _value(segmentation: Segmentation, segment: Segment) -> int | None:
    """A known part has its value from our label maps, whatever place it has in its own file."""
    for organ in ORGANS.values():
        if segment.key in organ.parts and (segment.key != "tumor" or organ_of(segmentation) == "pancreas"):
            return organ.parts.index(segment.key) + 1
    return 1 if segment.value == 255 and len(segmentation.segments) == 1 else segment.value


def organ_of(*segmentations: Segmentation) -> str | None:
    keys = {segment.key for segmentation in segmentations for segment in segmentation.segments} - {"tumor"}
    return next((name for name, organ in ORGANS.items() if keys & {organ.whole, *organ.parts}), None)


def mask_of(segmentation: Segmentation, indices: Indices) -> Mask:
    return Mask.union(segmentation.segments[index].mask for index in indices)


def _dice(first: Mask, second: Mask) -> float:
    return 2 * np.count_nonzero(first.voxels & second.over(first.box)) / max(first.count + second.count, 1)


def _select(segmentation: Segmentation, text: str, side: str, required: bool) -> Indices:
    """The segments that the user means by a name, a value, or several joined with +."""
    labels = [segment.label for segment in segmentation.segments]
    chosen: list[int] = []
    for term in [text] if text in labels else filter(None, map(str.strip, text.split("+"))):
        key = key_for_name(term)
        parts = next((organ.parts for organ in ORGANS.values() if organ.whole == key), ())
        tests: list[Callable[[Segment], bool]] = [
            lambda one: one.label.casefold() == term.casefold(),  # noqa: B023
            lambda one: bool(key) and one.key in (key, *parts),  # noqa: B023
            lambda one: str(one.value) == term,  # noqa: B023
        ]
        found = next(
            filter(None, ([at for at, one in enumerate(segmentation.segments) if test(one)] for test in tests)), []
        )
        if not found and required and labels:
            raise InputError(f"The {side} has no structure {term!r}; it has {', '.join(labels)}. Correct the pairing.")
        chosen += found
    return tuple(chosen)


class _Pairing:
    def __init__(self, reference: Segmentation, prediction: Segmentation) -> None:
        self.sides = (reference, prediction)
        self.open = [_groups(reference), _groups(prediction)]
        self.pairs: list[Pair] = []

    def first(self, side: int, group: Indices) -> Segment:
        return self.sides[side].segments[group[0]]

    def add(self, left: Indices, right: Indices, paired_by: str, name: str = "") -> None:
        segments = [self.first(side, group) for side, group in enumerate((left, right)) if group]
        names = [*(one.key for one in segments), *(one.name for one in segments if not _is_unnamed(one))]
        self.pairs.append(Pair(name or next(filter(None, names), segments[0].label), left, right, paired_by))
        for side, used in enumerate((left, right)):
            self.open[side] = [
                rest for group in self.open[side] if (rest := tuple(at for at in group if at not in used))
            ]

    def match(self, paired_by: str, meaning: Callable[[int, Segment], Any]) -> None:
        """Pair where exactly one structure on each side has a meaning."""
        meanings = [{group: meaning(side, self.first(side, group)) for group in self.open[side]} for side in (0, 1)]
        for wanted in dict.fromkeys(filter(None, meanings[0].values())):
            left, right = ([group for group, one in found.items() if one == wanted] for found in meanings)
            if len(left) == len(right) == 1 and (paired_by != "value" or self._may_share_value(left[0], right[0])):
                self.add(left[0], right[0], paired_by)

    def _may_share_value(self, left: Indices, right: Indices) -> bool:
        ours, theirs = self.first(0, left), self.first(1, right)
        if ours.key and theirs.key:
            return False
        return _is_unnamed(ours) or _is_unnamed(theirs) or self.dice(left, right) > 0

    def dice(self, left: Indices, right: Indices) -> float:
        return _dice(mask_of(self.sides[0], left), mask_of(self.sides[1], right))

    def check_overlap(self, lefts: list[Indices], rights: list[Indices]) -> None:
        """Stop where structures without a meaning clearly lie on other partners than their values say."""
        overlap = np.array([[self.dice(left, right) for right in rights] for left in lefts]).reshape(
            len(lefts), len(rights)
        )
        paired = np.array(
            [[any((p.reference, p.prediction) == (a, b) for p in self.pairs) for b in rights] for a in lefts]
        )
        own = overlap * paired.reshape(overlap.shape)
        better = [
            (lefts[row], rights[column])
            for row, column in np.argwhere(overlap > 0.3)
            if overlap[row, column] > 1.25 * max(own[row].max(), own[:, column].max())
            and overlap[row, column] == overlap[row].max() == overlap[:, column].max()
            and (_is_unnamed(self.first(0, lefts[row])) or _is_unnamed(self.first(1, rights[column])))
        ]
        if not better:
            return
        everything = (sum(lefts, ()), sum(rights, ()))
        if min(overlap.shape) == 1 and self.dice(*everything) > overlap.max():
            better = [everything]
        texts = [
            "=".join("+".join(self.sides[s].segments[at].label for at in pair[s]) for s in (0, 1)) for pair in better
        ]
        flags = " ".join(f'--pair "{text}"' if " " in text else f"--pair {text}" for text in texts)
        raise InputError(
            f"The labels overlap in another way than their values say. If that is right, give the pairing {flags} "
            "(reference=prediction); to keep the values, pair them explicitly, as in --pair 1=1."
        )


def _members(segmentation: Segmentation, pairs: list[Pair], side: str, names: Iterable[str]) -> Indices:
    keys = tuple(names)
    paired = {index for pair in pairs if pair.name in keys for index in getattr(pair, side)}
    return tuple(at for at, one in enumerate(segmentation.segments) if at in paired or one.key in keys)


def pair_structures(
    reference: Segmentation, prediction: Segmentation, given: Iterable[str] = (), in_cohort: bool = False
) -> list[Pair]:
    """Both are on one lattice. `given` holds the user's "REFERENCE=PREDICTION" choices, where a side may be empty.

    In a cohort, a case may lack a structure that `given` names, and always has a row for the whole.
    """
    pairing = _Pairing(reference, prediction)
    for text in given:
        sides = [side.strip() for side in text.split("=")]
        if len(sides) != 2 or not any(sides):
            raise InputError(f"The pairing {text!r} must read REFERENCE=PREDICTION, as in 1=2.")
        left = _select(reference, sides[0], "reference", not in_cohort)
        right = _select(prediction, sides[1], "prediction", not in_cohort)
        known = next(filter(None, (key_for_name(side) for side in sides if "+" not in side)), "")
        single = len(left) == 1 and len(right) <= 1 and not in_cohort
        if left or right:
            pairing.add(left, right, "user", known or ("" if single else sides[0] or sides[1]))
    pairing.match("terminology", lambda _, one: coded_type(one.terminology))
    pairing.match("name", lambda _, one: one.key or (not _is_unnamed(one) and plain_name(one.name)))
    undecided = list(pairing.open[0]), list(pairing.open[1])
    organ = ORGANS.get(organ_of(reference, prediction) or "")
    # A whole organ drawn as one segment is compared with the other side's parts together.
    whole_only = bool(organ) and any(
        {one.key for one in side.segments} == {organ.whole} for side in pairing.sides if organ
    )
    if not whole_only:
        pairing.match("value", lambda side, one: _value(pairing.sides[side], one))
        pairing.check_overlap(*undecided)
    for group in pairing.open[0]:
        pairing.add(group, (), "nothing")
    for group in pairing.open[1]:
        pairing.add((), group, "nothing")
    pairs = sorted(pairing.pairs, key=lambda pair: (not pair.reference, pair.reference, pair.prediction))
    everything = tuple(range(len(reference.segments))), tuple(range(len(prediction.segments)))

    if organ is None:
        pairs = pairs or [Pair("1", (), (), "value")]
        return [*pairs, Pair(WHOLE, *everything, "all parts")] if len(pairs) > 1 or in_cohort else pairs
    names = [organ.whole, *organ.parts]
    chosen = next((pair for pair in pairs if pair.name == organ.whole and pair.paired_by == "user"), None)
    members = [_members(reference, pairs, "reference", names), _members(prediction, pairs, "prediction", names)]
    if whole_only:
        members = [found or every for found, every in zip(members, everything, strict=True)]
    # Parts that one side never set out to draw are neither missed nor spurious.
    outlined = chosen or whole_only or any(_lacks_parts(side, organ.whole, organ.parts) for side in pairing.sides)
    parts = [
        pair
        for pair in pairs
        if pair.name != organ.whole
        and not (
            outlined
            and pair.paired_by == "nothing"
            and {*pair.reference} <= {*members[0]}
            and {*pair.prediction} <= {*members[1]}
        )
    ]
    return [*parts, chosen or Pair(organ.whole, members[0], members[1], "all parts")]


def _lacks_parts(segmentation: Segmentation, whole: str, parts: tuple[str, ...]) -> bool:
    keys = {one.key for one in segmentation.segments}
    return whole in keys and not keys & set(parts)
