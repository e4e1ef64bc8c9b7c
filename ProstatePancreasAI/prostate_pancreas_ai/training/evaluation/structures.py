"""A model of any structures as users run it, against masks that may leave out structures and slices."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...anatomy.targets import PROSTATE, target_with
from ...cohort.case import Cohort
from ...cohort.case_rows import public_message
from ...core.errors import InputError
from ...core.progress import Progress
from ...imaging.resample import resize
from ...imaging.segments import Mask
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...pipelines.registry import open_segmenter
from ..recipes.structures.outlines import Outlines, read_outlines
from ..run_setup import Member
from .scores import DiceTally, Pair, Scores, dice_report
from .segmenters import as_users_get_it
from .selection import Selection

TOGETHER = "all_together"
_ATLAS_SHAPE, _ATLAS_CASES, _ATLAS_SHARE = (32, 64, 64), 10, 0.4


def _read(member: Member, organ: str) -> Outlines:
    try:
        return read_outlines(member, organ=organ)
    except InputError as error:
        raise InputError(f"Case {member.case.id}: {public_message(error, member.case)}") from error


def _atlas(cohort: Cohort, organ: str) -> dict[str, np.ndarray]:
    """How often each structure lies at each place in the field of view, in the first train rows."""
    samples = defaultdict(list)
    for case in [case for case in cohort.cases if case.split == "train" and case.image and case.mask][:_ATLAS_CASES]:
        outlines = _read(Member(case, cohort), organ)
        for name, mask in outlines.masks.items():
            samples[name].append(resize(mask.on(outlines.grid), _ATLAS_SHAPE))
    return {name: np.mean(masks, 0) for name, masks in samples.items()}


def _pairs(outlines: Outlines, predicted: Mapping[str, Mask], structures: Sequence[str]) -> Iterator[Pair]:
    """Each structure that the mask outlines, and all of them together. Unchecked voxels count on neither side."""
    known = [name for name in structures if name in outlines.masks]
    labels = outlines.label_map({name: value for value, name in enumerate(known, 1)})

    def pair(name: str, manual: Mask, manual_names: Sequence[str], drawn_names: Sequence[str]) -> Pair:
        unchecked = Mask.union([Mask.of(outlines.unchecked(manual_names)), outlines.ignored])
        drawn = Mask.union(predicted[own] for own in drawn_names if own in predicted)
        return Pair(name, manual.without(unchecked), drawn.without(unchecked))

    for value, name in enumerate(known, 1):
        yield pair(name, Mask.of(labels == value), [name], [name])
    gland = [PROSTATE.whole] if PROSTATE.whole in outlines.masks else PROSTATE.parts
    if set(PROSTATE.parts) <= set(structures) and set(gland) <= outlines.masks.keys():
        yield pair(PROSTATE.whole, Mask.union(outlines.masks[name] for name in gland), gland, PROSTATE.parts)
    elif len(known) == len(structures) > 1:
        yield pair(TOGETHER, Mask.of(labels), known, known)


def measure(model: Entry, selection: Selection, progress: Progress, asked: str = "") -> dict[str, Any]:
    """With `asked`, a model that can draw more is held to that target."""
    pipeline = open_segmenter(asked or model.card.organ, model.key)
    structures = list(pipeline.structures)
    organ = pipeline.target.name
    drawn = target_with([pipeline.target.organ, *structures]).name if asked else ""
    cohort = selection.cohort()
    cases = selection.cases()
    atlas = _atlas(cohort, organ)
    scores = Scores()
    baseline = DiceTally()
    declined = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Scoring {model.card.name} on case {case.id}")
        outlines = _read(Member(case, cohort), organ)
        prediction = as_users_get_it(model, case, pipeline.main.card.inputs, False, drawn)
        if prediction is None:
            declined.append(case.id)
        predicted = {name: prediction.mask(name) for name in prediction.masks} if prediction else {}
        for pair in _pairs(outlines, predicted, structures):
            scores.add(case.person, pair, outlines.grid)
        usual = {name: Mask.of(resize(share, outlines.grid.shape) > _ATLAS_SHARE) for name, share in atlas.items()}
        for pair in _pairs(outlines, usual, structures) if usual else ():
            baseline.add(pair.structure, case.person, Overlap.of_masks(pair.manual, pair.predicted))
    report = dice_report(scores.dice, baseline, "the mean training mask, at the same place in the scan", selection)
    if declined:
        report["summary"] += f" {len(declined)} declined, and scored 0."
    return report | {"structures": scores.structures(), "declined": declined, "notes": list(cohort.notes)}
