"""Pair the structures of two segmentations: by terminology, by name, and unnamed ones by value."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np

from ..anatomy.structures import coded_type, counts_towards, key_for_name, plain_name
from ..anatomy.targets import PRESETS, Target, target_of
from ..core.errors import InputError
from ..imaging.segments import Segment, Segmentation
from .legends import organ_of
from .meaning import Indices, indices_of, mask_of
from .overlap import Overlap, shared_voxels
from .pairs import CLEARLY_BETTER, LIES_ON, ORGAN_KEYS, WHOLE, Pair, PairingInDoubt, structures_of
from .whole_pair import outlines_only, with_whole_organ, without_rest_of_body


def _find(segmentation: Segmentation, term: str) -> Indices:
    segments = list(enumerate(segmentation.segments))
    key = key_for_name(term)
    parts = next((target.parts for target in PRESETS.values() if target.whole == key), ())
    by_label = tuple(index for index, segment in segments if segment.label.casefold() == term.casefold())
    by_meaning = indices_of(segmentation, key, *parts) if key else ()
    return by_label or by_meaning or tuple(index for index, segment in segments if str(segment.value) == term)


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


class _Pairing:
    """The pairs so far, and the structures of each side that are still open."""

    def __init__(self, reference: Segmentation, prediction: Segmentation, target: Target | None) -> None:
        self.sides = (reference, prediction)
        self.target = target
        self.open = [structures_of(reference), structures_of(prediction)]
        self.pairs: list[Pair] = []

    def first(self, side: int, group: Indices) -> Segment:
        return self.sides[side].segments[group[0]]

    def _dice_table(self, lefts: list[Indices], rights: list[Indices]) -> np.ndarray:
        """Two structures that we know to differ are no match, however they overlap."""
        wanted = [mask_of(self.sides[0], group) for group in lefts]
        offered = [mask_of(self.sides[1], group) for group in rights]
        table = np.zeros((len(lefts), len(rights)))
        for row, column in np.ndindex(table.shape):
            are_known = self.first(0, lefts[row]).key and self.first(1, rights[column]).key
            if not are_known and shared_voxels(wanted[row], offered[column]):
                table[row, column] = Overlap.of_masks(wanted[row], offered[column]).dice
        return table

    def _name(self, left: Indices, right: Indices) -> str:
        segments = [self.first(side, group) for side, group in enumerate((left, right)) if group]
        ours = {*ORGAN_KEYS, *(self.target.structures if self.target else ())}
        known = [key for segment in segments if (key := counts_towards(segment.structure)) in ours]
        typed = [segment.name for segment in segments if not segment.is_unnamed]
        return next(filter(None, (*known, *typed)), segments[0].label)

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
        name = next((key for key in keys if key in ORGAN_KEYS), "")
        is_single = len(left) == 1 and len(right) <= 1 and (not in_cohort or self.target)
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
        return segment.number

    def pair_by_value(self) -> None:
        """A name's place in its file means nothing, so there the overlap has to bear the value out."""
        lefts = list(self.open[0])
        rights = list(self.open[1])
        overlap = self._dice_table(lefts, rights)
        taken = np.zeros_like(overlap)
        for left, right in self.candidates(self._value):
            at = lefts.index(left), rights.index(right)
            fits_best = overlap[at] == max(overlap[at[0]].max(), overlap[:, at[1]].max())
            is_borne_out = fits_best and overlap[at] > (0 if overlap.size == 1 else LIES_ON)
            if is_borne_out or self._values_have_meaning(left, right):
                self.add(left, right, "value")
                taken[at] = overlap[at]
        self._check_overlap(lefts, rights, overlap, taken)

    def _values_have_meaning(self, left: Indices, right: Indices) -> bool:
        are_unnamed = [self.first(0, left).is_unnamed, self.first(1, right).is_unnamed]
        are_alone = all(len(side.segments) == 1 for side in self.sides)
        return any(are_unnamed) if are_alone else all(are_unnamed)

    def _check_overlap(self, lefts: list[Indices], rights: list[Indices], dice: np.ndarray, taken: np.ndarray) -> None:
        """Stop where structures without a meaning clearly lie on other partners than they were given."""
        better = [
            (lefts[row], rights[column])
            for row, column in np.argwhere(dice > LIES_ON)
            if dice[row, column] > CLEARLY_BETTER * max(taken[row].max(), taken[:, column].max())
            and dice[row, column] == dice[row].max() == dice[:, column].max()
        ]
        if min(dice.shape) == 1 and max(dice.shape) > 1 and dice.max() > LIES_ON:
            # One label against several may stand for them all.
            all_left = sum(lefts, ())
            all_right = sum(rights, ())
            together = self._dice_table([all_left], [all_right]).max()
            if together > dice.max() * (1 if better else CLEARLY_BETTER):
                better = [(all_left, all_right)]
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
        keys = [[segment.key for segment in side.segments] for side in self.sides]
        finer = [key for key in dict.fromkeys(keys[0]) if key in keys[1] and key and counts_towards(key) != key]
        if any(counts_towards(key) == "central_gland" for key in finer) and all("central_gland" in own for own in keys):
            finer.insert(0, "central_gland")
        pairs = []
        for key in finer:
            left, right = (tuple(index for index, drawn in enumerate(own) if drawn == key) for own in keys)
            pairs.append(Pair("transition_zone" if key == "central_gland" else key, left, right, "name"))
        return pairs


def pair_structures(
    reference: Segmentation,
    prediction: Segmentation,
    given: Iterable[str] = (),
    in_cohort: bool = False,
    organ: str | None = None,
) -> list[Pair]:
    """Both are named, and on one lattice. `given` holds the user's "REFERENCE=PREDICTION" choices.

    In a cohort, a case may lack a structure that `given` names, and always has a row for the whole.
    """
    organ = organ or organ_of(reference, prediction)
    target = target_of(organ) if organ else None
    pairing = _Pairing(reference, prediction, target)
    for text in given:
        pairing.add_given(text, in_cohort)
    for left, right in pairing.candidates(lambda _, segment: not segment.key and coded_type(segment.terminology)):
        pairing.add(left, right, "terminology")
    for left, right in pairing.candidates(lambda _, segment: _name_to_pair_by(segment)):
        is_coded = all(coded_type(pairing.first(side, group).terminology) for side, group in enumerate((left, right)))
        pairing.add(left, right, "terminology" if is_coded else "name")
    lone_sides = [side for side in pairing.sides if len(structures_of(side)) == 1]
    if not (target and any(outlines_only(side, target) for side in lone_sides)):
        pairing.pair_by_value()
    for group in pairing.open[0]:
        pairing.add(group, (), "nothing")
    for group in pairing.open[1]:
        pairing.add((), group, "nothing")
    pairs = sorted(pairing.pairs, key=lambda pair: (not pair.reference, pair.reference, pair.prediction))
    pairs += pairing.finer_pairs()
    if target:
        pairs = without_rest_of_body(pairs, reference, prediction, target)
        return with_whole_organ(pairs, reference, prediction, target)
    pairs = pairs or [Pair("1", (), (), "value")]
    everything = Pair(WHOLE, tuple(range(len(reference.segments))), tuple(range(len(prediction.segments))), "all parts")
    return [*pairs, everything] if len(pairs) > 1 or in_cohort else pairs


def _name_to_pair_by(segment: Segment) -> str | None:
    return counts_towards(segment.key) or (None if segment.is_unnamed else plain_name(segment.name))
