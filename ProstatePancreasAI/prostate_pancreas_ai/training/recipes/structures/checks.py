"""What is wrong with a cohort, and what its owner should know, case by case and before any training."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

import numpy as np

from ....anatomy.structures import STRUCTURES, structure_of
from ....core.errors import InputError
from ....core.wording import counted, listed
from .survey import Surveyed

Problem = tuple[str, str]
"""A case's id, and what is wrong with it."""
_MOST_LISTED = 20
_SIMILAR_SPELLING = 0.8
_TELLS_APART = re.compile(r"\d+|left|right|upper|lower|superior|inferior|anterior|posterior|(?<![^_])[a-z](?![^_])")
_FEWEST_TO_COMPARE = 4
_UNUSUAL_FACTOR = 5
_UNUSUAL_HU = 150
_MODALITY_NAMES = {"CT": "a CT", "MR": "an MRI"}


def refusal(problems: Sequence[Problem]) -> InputError:
    """Cases with the same fault are named together."""
    cases = defaultdict(list)
    for case, fault in problems:
        cases[fault].append(case)
    sentences = [f"{'Cases' if ids[1:] else 'Case'} {listed(ids, 50)}: {fault}" for fault, ids in cases.items()]
    more = len(sentences) - _MOST_LISTED
    count = counted(len({case for case, _ in problems}), "case")
    rest = [f"There are {more} more faults, which --json lists."] if more > 0 else []
    error = InputError(" ".join([f"Nothing was trained, because of {count}.", *sentences[:_MOST_LISTED], *rest]))
    error.details = {"problems": [{"case": case, "message": fault} for case, fault in problems]}
    return error


def _mixed_modalities(cases: Sequence[Surveyed], channels: Sequence[str]) -> Iterator[Problem]:
    for index, channel in enumerate(["scan", *channels]):
        ((usual, count),) = Counter(case.modalities[index] for case in cases).most_common(1)
        for case in cases:
            if (own := case.modalities[index]) != usual:
                kinds = [_MODALITY_NAMES.get(kind, kind) for kind in (own, usual)]
                yield (
                    case.id,
                    f"The {channel} is {kinds[0]}, and {kinds[1]} in {counted(count, 'case')}. Train on one kind.",
                )


def _median_ml(name: str, cases: Sequence[Surveyed]) -> float:
    return float(np.median([case.shapes[name].volume_ml for case in cases if name in case.shapes] or [0]))


def _may_mean(rare: str, usual: str, cases: Sequence[Surveyed]) -> bool:
    """Two names for one thing never share a mask. They are spelt alike, or one mask has the one for the other."""
    with_rare = [case for case in cases if rare in case.names]
    if {rare, usual} <= STRUCTURES.keys() or any(usual in case.names for case in with_rare):
        return False
    marks = [_TELLS_APART.findall(name) for name in (rare, usual)]
    if all(marks) and marks[0] != marks[1] and len(marks[0]) == len(marks[1]):
        return False
    if SequenceMatcher(None, rare, usual).ratio() >= _SIMILAR_SPELLING:
        return True
    is_in_all_others = sum(usual in case.names for case in cases) == len(cases) - 1 >= _FEWEST_TO_COMPARE - 1
    return is_in_all_others and _median_ml(usual, cases) / 3 < _median_ml(rare, cases) < 3 * _median_ml(usual, cases)


def _misspellings(cases: Sequence[Surveyed], wanted: Collection[str]) -> Iterator[Problem]:
    """A name that the user has asked for is meant as it is."""
    counts = Counter(name for case in cases for name in sorted(case.names))
    ranked = sorted(counts, key=lambda name: (name not in wanted, -counts[name], name not in STRUCTURES))
    for place, rare in enumerate(ranked):
        likelier = [name for name in ranked[:place] if not wanted or name in wanted]
        usual = next((name for name in likelier if rare not in wanted and _may_mean(rare, name, cases)), None)
        if usual:
            fault = (
                f"The mask names {structure_of(rare).title}, in place of the {structure_of(usual).title} of "
                f"{counted(counts[usual], 'other')}. Rename it. If both are meant, list the structures with --organ."
            )
            yield from ((case.id, fault) for case in cases if rare in case.names)


def problems_in(cases: Sequence[Surveyed], channels: Sequence[str], wanted: Collection[str]) -> Iterator[Problem]:
    for case in cases:
        if case.unnamed and not (case.names and (wanted or case.member.cohort.legend)):
            fault = f"The mask holds {listed(case.unnamed)} without a name. Say what each value means with --labels."
            yield case.id, fault
    if cases:
        yield from _mixed_modalities(cases, channels)
        yield from _misspellings(cases, wanted)


def _outliers(name: str, cases: Sequence[Surveyed]) -> Iterator[str]:
    shapes = {case.id: case.shapes[name] for case in cases if name in case.shapes}
    if len(shapes) < _FEWEST_TO_COMPARE or name == "tumor":
        return
    title = structure_of(name).title
    usual_ml = _median_ml(name, cases)
    usual_hu = np.median([shape.values[1] for shape in shapes.values()])
    for case, shape in shapes.items():
        if not usual_ml / _UNUSUAL_FACTOR < shape.volume_ml < usual_ml * _UNUSUAL_FACTOR:
            yield f"Check case {case}: {title} measures {shape.volume_ml:.1f} ml, and usually {usual_ml:.1f}."
        if cases[0].modalities[0] == "CT" and abs(shape.values[1] - usual_hu) > _UNUSUAL_HU:
            yield f"Check case {case}: {title} lies on {shape.values[1]:.0f} HU, and usually on {usual_hu:.0f}."


def notes_on(cases: Sequence[Surveyed], structures: Sequence[str], known: Collection[str]) -> Iterator[str]:
    """`known` are further names that the model has a use for."""
    for name in structures:
        title = structure_of(name).title
        if lacking := [case.id for case in cases if name not in case.names]:
            yield f"{title} counts as unknown where the mask does not outline it: {listed(lacking)}."
        if sparse := [f"{case.id} ({case.sparse[name]})" for case in cases if name in case.sparse]:
            yield f"{title} is drawn on, or spread from, a few slices. The others count as unknown: {listed(sparse)}."
        yield from _outliers(name, cases)
    if others := sorted({name for case in cases for name in (*case.names, *case.unnamed)} - {*structures, *known}):
        yield f"Also in the masks, and not learned as a structure of its own: {listed(others)}."
    sequences = Counter(case.sequence for case in cases if case.sequence)
    for sequence, _ in sequences.most_common()[1:]:
        odd = listed(case.id for case in cases if case.sequence == sequence)
        yield f"By their headers most scans are {sequences.most_common(1)[0][0]}, but these are {sequence}: {odd}."
