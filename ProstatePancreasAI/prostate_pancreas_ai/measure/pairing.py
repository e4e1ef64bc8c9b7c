"""Pair the structures of two segmentations: by terminology, by name, by anatomy, and unnamed ones by value."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import InputError
from ..core.structures import ORGANS, coded_type, counts_towards, key_for_name, plain_name
from ..imaging.segments import Segment, Segmentation
from .anatomy import is_horseshoe
from .meaning import Indices, indices_of, is_unnamed, mask_of, order_of_parts, organ_of, whole_members, with_keys
from .overlap import Overlap

WHOLE = "whole"
_OUR_KEYS = {key for organ in ORGANS.values() for key in (organ.whole, *organ.parts)}
# A Dice that says "the same structure", and how much better another partner must fit to contradict the values.
_LIES_ON, _CLEARLY_BETTER = 0.3, 1.25


class PairingInDoubt(InputError):
    """The user has to say which structure is which. It is no fault of the prediction."""


@dataclass(frozen=True)
class Pair:
    name: str
    reference: Indices
    prediction: Indices
    paired_by: str


def _groups(segmentation: Segmentation) -> list[Indices]:
    """Segments that mean the same, such as several lesions or the inner zones, are one structure."""
    groups: dict[Hashable, Indices] = {}
    for index, segment in enumerate(segmentation.segments):
        meaning = counts_towards(segment.key) or plain_name(segment.label) or index
        groups[meaning] = (*groups.get(meaning, ()), index)
    return list(groups.values())


def _dice(first: Segmentation, left: Indices, second: Segmentation, right: Indices) -> float:
    return Overlap.of_masks(mask_of(first, left), mask_of(second, right)).dice or 0.0


def _find(segmentation: Segmentation, term: str) -> Indices:
    segments = list(enumerate(segmentation.segments))
    key = key_for_name(term)
    parts = next((organ.parts for organ in ORGANS.values() if organ.whole == key), ())
    by_label = tuple(index for index, one in segments if one.label.casefold() == term.casefold())
    by_meaning = indices_of(segmentation, key, *parts) if key else ()
    return by_label or by_meaning or tuple(index for index, one in segments if str(one.value) == term)


def _select(segmentation: Segmentation, text: str, side: str, required: bool) -> Indices:
    """The segments that the user means by a name, a value, or several joined with +."""
    labels = [segment.label for segment in segmentation.segments]
    chosen: Indices = ()
    for term in [text] if text in labels else filter(None, map(str.strip, text.split("+"))):
        found = _find(segmentation, term)
        if not found and required and labels:
            raise InputError(f"The {side} has no structure {term!r}; it has {', '.join(labels)}. Correct the pairing.")
        chosen += found
    return chosen


def _is_whole_organ(lone: Segment, side: Segmentation, other: Segmentation, organ: str) -> bool:
    """Whether the only segment of one side, which has no name that we know, outlines the whole organ."""
    if organ == "prostate" and is_horseshoe(lone.mask, side.grid):
        return False
    members = whole_members(other, organ) or tuple(range(len(other.segments)))
    with_whole = Overlap.of_masks(lone.mask, mask_of(other, members)).dice or 0
    others = (mask_of(other, group) for group in _groups(other) if set(group) != set(members))
    with_part = max((Overlap.of_masks(lone.mask, mask).dice or 0 for mask in others), default=0)
    if not is_unnamed(lone):
        return with_whole > max(0.5, with_part)
    if lone.value == 2:
        return with_whole > max(0.5, with_part) and len(members) > 1
    return with_part <= max(_LIES_ON, _CLEARLY_BETTER * with_whole)


def _with_whole_named(side: Segmentation, other: Segmentation, organ: str) -> Segmentation:
    filled = [index for index, one in enumerate(side.segments) if one.mask.count]
    if len(filled) != 1 or (lone := side.segments[filled[0]]).key or not _is_whole_organ(lone, side, other, organ):
        return side
    # A pancreas without a tumor label is still compared as a pancreas, so that a missed or false tumor shows.
    return with_keys(side, {filled[0]: "gland" if organ == "prostate" else "pancreas"})


class _Pairing:
    """The pairs so far, and the structures of each side that are still open."""

    def __init__(self, reference: Segmentation, prediction: Segmentation, organ: str | None) -> None:
        self.sides = (reference, prediction)
        self.organ = organ
        self.open = [_groups(reference), _groups(prediction)]
        self.pairs: list[Pair] = []
        self._values = [self._part_values(0), self._part_values(1)]
        self._guesses = [self._guessed_parts(side) for side in self.sides]

    def _part_values(self, side: int) -> dict[str | None, int]:
        """A known part has its value from our label maps, whatever place it has in its own file."""
        organ = organ_of(self.sides[side]) or self.organ
        return {part: value for value, part in enumerate(ORGANS[organ].parts, 1)} if organ else {}

    def _guessed_parts(self, side: Segmentation) -> dict[int | None, str]:
        """The parts that unnamed values stand for, where the user has named the organ."""
        if not self.organ:
            return {}
        parts = ORGANS[self.organ].parts
        is_reversed = all(map(is_unnamed, side.segments)) and order_of_parts(side, self.organ) == "reversed"
        return dict(enumerate(parts[::-1] if is_reversed else parts, 1))

    def first(self, side: int, group: Indices) -> Segment:
        return self.sides[side].segments[group[0]]

    def dice(self, left: Indices, right: Indices) -> float:
        return _dice(self.sides[0], left, self.sides[1], right)

    def _name(self, left: Indices, right: Indices) -> str:
        firsts = [(side, self.first(side, group)) for side, group in enumerate((left, right)) if group]
        known = [key for _, one in firsts if (key := counts_towards(one.key)) in _OUR_KEYS]
        typed = [one.name for _, one in firsts if not is_unnamed(one)]
        guessed = [self._guesses[side].get(one.value) for side, one in firsts]
        return next(filter(None, (*known, *typed, *guessed)), firsts[0][1].label)

    def add(self, left: Indices, right: Indices, paired_by: str, name: str = "") -> None:
        self.pairs.append(Pair(name or self._name(left, right), left, right, paired_by))
        for side, used in enumerate((left, right)):
            rests = (tuple(index for index in group if index not in used) for group in self.open[side])
            self.open[side] = [rest for rest in rests if rest]

    def add_given(self, text: str, in_cohort: bool) -> None:
        terms = [term.strip() for term in text.split("=")]
        if len(terms) != 2 or not any(terms):
            raise InputError(f"The pairing {text!r} must read REFERENCE=PREDICTION, as in 1=2.")
        left = _select(self.sides[0], terms[0], "reference", not in_cohort)
        right = _select(self.sides[1], terms[1], "prediction", not in_cohort)
        keys = (key_for_name(term) for term in terms if "+" not in term)
        name = next((key for key in keys if key in _OUR_KEYS), "")
        is_single = len(left) == 1 and len(right) <= 1 and (not in_cohort or self.organ)
        if left or right:
            self.add(left, right, "user", name or ("" if is_single else terms[0] or terms[1]))

    def candidates(self, meaning: Callable[[int, Segment], Hashable]) -> list[tuple[Indices, Indices]]:
        """Where exactly one open structure on each side has a meaning."""
        by_meaning: dict[Hashable, tuple[list[Indices], list[Indices]]] = {}
        for side, groups in enumerate(self.open):
            for group in groups:
                by_meaning.setdefault(meaning(side, self.first(side, group)), ([], []))[side].append(group)
        return [
            (left[0], right[0]) for key, (left, right) in by_meaning.items() if key and len(left) == len(right) == 1
        ]

    def _value(self, side: int, segment: Segment) -> int | None:
        if segment.value == 255 and len(self.sides[side].segments) == 1:
            return 1
        return self._values[side].get(counts_towards(segment.key), segment.value)

    def pair_by_value(self) -> None:
        """A name's place in its file means nothing, so there the overlap has to bear the value out."""
        lefts, rights = list(self.open[0]), list(self.open[1])
        overlap = np.zeros((len(lefts), len(rights)))
        for row, column in np.ndindex(overlap.shape):
            if not (self.first(0, lefts[row]).key and self.first(1, rights[column]).key):
                overlap[row, column] = self.dice(lefts[row], rights[column])
        taken = np.zeros_like(overlap)
        for left, right in self.candidates(self._value):
            at = lefts.index(left), rights.index(right)
            fits_best = overlap[at] == max(overlap[at[0]].max(), overlap[:, at[1]].max())
            is_borne_out = fits_best and overlap[at] > (0 if overlap.size == 1 else _LIES_ON)
            if is_borne_out or self._values_have_meaning(left, right):
                self.add(left, right, "value")
                taken[at] = overlap[at]
        self._check_overlap(lefts, rights, overlap, taken)

    def _values_have_meaning(self, left: Indices, right: Indices) -> bool:
        segments = self.first(0, left), self.first(1, right)
        if all(len(side.segments) == 1 for side in self.sides):
            return any(map(is_unnamed, segments))
        has_our_value = (counts_towards(one.key) in self._values[side] for side, one in enumerate(segments))
        meant = [is_unnamed(one) or ours for one, ours in zip(segments, has_our_value, strict=True)]
        return all(meant) and any(map(is_unnamed, segments))

    def _check_overlap(self, lefts: list[Indices], rights: list[Indices], dice: np.ndarray, taken: np.ndarray) -> None:
        """Stop where structures without a meaning clearly lie on other partners than they were given."""
        better = [
            (lefts[row], rights[column])
            for row, column in np.argwhere(dice > _LIES_ON)
            if dice[row, column] > _CLEARLY_BETTER * max(taken[row].max(), taken[:, column].max())
            and dice[row, column] == dice[row].max() == dice[:, column].max()
        ]
        everything = sum(lefts, ()), sum(rights, ())
        is_lone = min(dice.shape) == 1 and max(dice.shape) > 1 and dice.max() > _LIES_ON
        if is_lone and self.dice(*everything) > dice.max() * (1 if better else _CLEARLY_BETTER):
            better = [everything]
        if not better:
            return
        texts = [f"{self._labels(0, left)}={self._labels(1, right)}" for left, right in better]
        flags = " ".join(f'--pair "{text}"' if " " in text else f"--pair {text}" for text in texts)
        raise PairingInDoubt(
            f"The labels overlap in another way than their names and values say: {', '.join(texts)} "
            f"(reference=prediction). If that is right, give the pairing {flags} and run again; to keep the values, "
            "pair them explicitly, as in --pair 1=1."
        )

    def _labels(self, side: int, group: Indices) -> str:
        return "+".join(self.sides[side].segments[index].label for index in group)

    def finer_pairs(self) -> list[Pair]:
        """Rows for the central zone, the pancreas's head and the like, where both sides draw them."""
        keys = [[one.key for one in side.segments] for side in self.sides]
        finer = [key for key in dict.fromkeys(keys[0]) if key in keys[1] and key and counts_towards(key) != key]
        if any(counts_towards(key) == "central_gland" for key in finer) and all("central_gland" in own for own in keys):
            finer.insert(0, "central_gland")
        pairs = []
        for key in finer:
            left, right = (tuple(index for index, one in enumerate(own) if one == key) for own in keys)
            pairs.append(Pair("transition_zone" if key == "central_gland" else key, left, right, "name"))
        return pairs


def _without_rest_of_body(pairs: list[Pair], reference: Segmentation, prediction: Segmentation) -> list[Pair]:
    """Against a mask of our organ alone, a whole body's other structures are neither missed nor spurious."""
    others = [pair for pair in pairs if pair.name not in _OUR_KEYS and pair.paired_by == "nothing"]
    own = [pair for pair in pairs if pair not in others]
    in_reference = [reference.segments[pair.reference[0]] for pair in others if pair.reference]
    in_prediction = [prediction.segments[pair.prediction[0]] for pair in others if pair.prediction]
    is_one_sided = not (in_reference and in_prediction) and all(pair.name in _OUR_KEYS for pair in own)
    is_body = len(others) > 2 and not any(map(is_unnamed, in_reference + in_prediction))
    return own if is_one_sided and is_body else pairs


def _outlines_only(side: Segmentation, organ: str) -> bool:
    """The whole organ, without its parts."""
    parts = set(ORGANS[organ].parts) - {"tumor"}
    return bool(indices_of(side, ORGANS[organ].whole)) and not indices_of(side, *parts)


def _with_whole_organ(pairs: list[Pair], reference: Segmentation, prediction: Segmentation, organ: str) -> list[Pair]:
    """The whole organ comes last. Parts that one side never set out to draw are neither missed nor spurious."""
    whole, parts = ORGANS[organ].whole, ORGANS[organ].parts
    own = [pair for pair in pairs if pair.name in (whole, *parts)]
    left = whole_members(reference, organ, sum((pair.reference for pair in own), ()))
    right = whole_members(prediction, organ, sum((pair.prediction for pair in own), ()))
    chosen = next((pair for pair in pairs if pair.name == whole and pair.paired_by == "user"), None)
    is_outline = chosen or _outlines_only(reference, organ) or _outlines_only(prediction, organ)
    if is_outline:
        # Against a whole organ, a side that names nothing of it counts with all that it holds.
        left = left or tuple(index for index, one in enumerate(reference.segments) if not one.key)
        right = right or tuple(index for index, one in enumerate(prediction.segments) if not one.key)

    def is_within_whole(pair: Pair) -> bool:
        is_lesion = pair.name == "tumor" and organ == "prostate"
        inside = set(pair.reference) <= set(left) and set(pair.prediction) <= set(right)
        return pair.paired_by == "nothing" and inside and not is_lesion

    kept = [pair for pair in pairs if pair.name != whole and not (is_outline and is_within_whole(pair))]
    return [*kept, chosen or Pair(whole, left, right, "all parts")]


def pair_structures(
    reference: Segmentation,
    prediction: Segmentation,
    given: Iterable[str] = (),
    in_cohort: bool = False,
    organ: str | None = None,
) -> list[Pair]:
    """Both are on one lattice. `given` holds the user's "REFERENCE=PREDICTION" choices, where a side may be empty.

    In a cohort, a case may lack a structure that `given` names, and always has a row for the whole.
    """
    given, stated, as_read = tuple(given), organ, (reference, prediction)
    organ = organ or organ_of(reference, prediction)
    if organ and not given:
        reference, prediction = (
            _with_whole_named(reference, prediction, organ),
            _with_whole_named(prediction, reference, organ),
        )
    pairing = _Pairing(reference, prediction, stated)
    for text in given:
        pairing.add_given(text, in_cohort)
    for left, right in pairing.candidates(lambda _, one: not one.key and coded_type(one.terminology)):
        pairing.add(left, right, "terminology")
    for left, right in pairing.candidates(lambda _, one: _name_to_pair_by(one)):
        is_coded = all(coded_type(pairing.first(side, group).terminology) for side, group in enumerate((left, right)))
        pairing.add(left, right, "terminology" if is_coded else "name")
    if not (organ and any(_outlines_only(side, organ) and len(_groups(side)) == 1 for side in pairing.sides)):
        pairing.pair_by_value()
    for group in pairing.open[0]:
        pairing.add(group, (), "nothing")
    for group in pairing.open[1]:
        pairing.add((), group, "nothing")
    pairs = sorted(pairing.pairs, key=lambda pair: (not pair.reference, pair.reference, pair.prediction))
    pairs += pairing.finer_pairs()
    if organ:
        pairs = _without_rest_of_body(pairs, reference, prediction)
        *parts, whole = _with_whole_organ(pairs, reference, prediction, organ)
        is_guess = organ == "prostate" and (reference, prediction) != as_read
        return [*parts, replace(whole, paired_by="anatomy") if is_guess else whole]
    pairs = pairs or [Pair("1", (), (), "value")]
    everything = Pair(WHOLE, tuple(range(len(reference.segments))), tuple(range(len(prediction.segments))), "all parts")
    return [*pairs, everything] if len(pairs) > 1 or in_cohort else pairs


def _name_to_pair_by(segment: Segment) -> str | None:
    return counts_towards(segment.key) or (None if is_unnamed(segment) else plain_name(segment.name))
