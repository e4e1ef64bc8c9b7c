"""A SIMULATED reader replaces a few slices of the default model's draft with the manual mask's, and spreads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....anatomy.targets import target_of
from ....cohort.labelled import Labelled, read_case
from ....cohort.organ import organ_for
from ....core.progress import Progress
from ....imaging.segments import Mask, Segment, Segmentation
from ....measure.overlap import Overlap
from ....models.catalogue import Entry
from ....tasks.refine import spread_edits
from ....tasks.segment import segment
from ...evaluation.scores import DiceTally, dice_report
from ...evaluation.selection import Selection

_SLICES = 3


def evenly_spaced(truth: np.ndarray, count: int) -> list[int]:
    """The middles of `count` equal slabs."""
    holding = np.flatnonzero(truth.any((1, 2)))
    return sorted(set(holding[((np.arange(count) + 0.5) * len(holding) / count).astype(int)].tolist()))


def truth_of(labelled: Labelled) -> dict[str, np.ndarray]:
    target = target_of(labelled.organ)
    return labelled.parts if target.has_zones and labelled.parts else {target.undivided: labelled.whole}


def draft_of(labelled: Labelled) -> Segmentation:
    """With the structures of `truth_of`."""
    drawn = segment(labelled.organ, labelled.scan, anyway=True).segmentation
    keys = list(truth_of(labelled))
    masks = {key: drawn.mask(key) if keys[1:] else drawn.mask() for key in keys}
    return Segmentation(drawn.grid, tuple(Segment.known(key, mask) for key, mask in masks.items()))


def with_slices_fixed(draft: Segmentation, truth: dict[str, np.ndarray], slices: Sequence[int]) -> Segmentation:
    segments = []
    for own, manual in zip(draft.segments, truth.values(), strict=True):
        voxels = own.mask.on(draft.grid)
        voxels[list(slices)] = manual[list(slices)]
        segments.append(replace(own, mask=Mask.of(voxels)))
    return replace(draft, segments=tuple(segments))


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    cohort, cases = selection.cohort(), selection.cases()
    organ = organ_for(cohort, None, None)
    spread, unspread = DiceTally(), DiceTally()
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Correcting case {case.id}")
        labelled = read_case(case, cohort, organ)
        truth, draft = truth_of(labelled), draft_of(labelled)
        slices = evenly_spaced(labelled.whole, _SLICES)
        edited = with_slices_fixed(draft, truth, slices)
        result = spread_edits(labelled.scan, edited, draft, slices, model=model.key).segmentation
        for tally, mask in ((spread, result), (unspread, edited)):
            tally.add(target_of(organ).whole, case.person, Overlap.of_masks(Mask.of(labelled.whole), mask.mask()))
            for own, (key, manual) in zip(mask.segments, truth.items(), strict=True) if len(truth) > 1 else ():
                tally.add(key, case.person, Overlap.of_masks(Mask.of(manual), own.mask))
    report = dice_report(spread, unspread, "the same slices replaced, and nothing spread", selection)
    report["summary"] += f" A simulated reader corrected {_SLICES} evenly spaced slices of the default model's draft."
    return report
