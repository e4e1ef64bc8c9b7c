"""A segmenter as users run it, on whole scans, beside a baseline that never looks at the image."""

from typing import Any

import numpy as np

from ...anatomy.targets import target_of
from ...cohort.case import Case, Cohort
from ...cohort.case_rows import public_message
from ...cohort.channels import further_options
from ...cohort.labelled import Labelled, read_case
from ...cohort.slices import is_slice_table
from ...core.errors import InputError, NoConfidentResult, private
from ...core.progress import Progress
from ...imaging.resample import Lattice
from ...imaging.volume import Grid
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...pipelines.prediction import Prediction
from ...pipelines.registry import open_segmenter
from ...tasks.segment import segment
from .scores import DiceTally, Scores, dice_report, pairs_of
from .selection import Selection

_ATLAS_MM, _ATLAS_SHAPE, _ATLAS_CASES, _ATLAS_SHARE = 2.0, (64, 96, 96), 50, 0.4
_PREDICTIONS_NOTE = (
    "The cohort's own predictions were not scored, since evaluate runs the model itself. "
    "To score those, use: ppai batch compare"
)


def _centred(grid: Grid) -> Lattice:
    return Lattice.around((np.array(grid.shape) - 1) / 2, _ATLAS_MM / grid.spacing, _ATLAS_SHAPE)


def _atlas(cohort: Cohort, organ: str) -> dict[str, np.ndarray]:
    """How often each structure lies at each place around the centre of the scans in the train rows."""
    samples: dict[str, list[np.ndarray]] = {}
    for case in [case for case in cohort.cases if case.split == "train" and case.image and case.mask][:_ATLAS_CASES]:
        labelled = read_case(case, cohort, organ)
        for structure, mask in {target_of(organ).whole: labelled.whole, **labelled.parts}.items():
            samples.setdefault(structure, []).append(_centred(labelled.scan.grid).sample(mask))
    return {structure: np.mean(masks, 0) for structure, masks in samples.items()}


def _usual_masks(atlas: dict[str, np.ndarray], labelled: Labelled) -> Prediction:
    grid = labelled.scan.grid
    whole = target_of(labelled.organ).whole
    lattice = _centred(grid)
    box = lattice.reach(grid.shape)
    shares = {structure: lattice.paste(share, box) for structure, share in atlas.items()}
    inside = shares.pop(whole) > _ATLAS_SHARE
    if not shares:
        return Prediction(grid, box, masks={whole: inside})
    likeliest = np.argmax(list(shares.values()), 0)
    return Prediction(grid, box, masks={part: inside & (likeliest == index) for index, part in enumerate(shares)})


def as_users_get_it(model: Entry, case: Case, inputs: list[str], candidate: bool, organ: str = "") -> Prediction | None:
    assert case.image
    others = further_options(case, inputs)
    others |= {"model": model.key, "series": case.series, "candidate": candidate}
    try:
        return segment(organ or model.card.organ, case.image, **others).prediction
    except NoConfidentResult:
        return None
    except InputError as error:
        raise InputError(f"Case {case.id}: {public_message(error, case)}") from error


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if is_slice_table(selection.table):
        raise InputError(
            f"{private(selection.table)} lists CT slices, and {model.card.name} is not a model for those. "
            "Give it volumes."
        )
    pipeline = open_segmenter(model.card.organ, model.key)
    organ = pipeline.target.name
    cohort = selection.cohort()
    cases = selection.cases()
    atlas = _atlas(cohort, organ)
    draws_on_request = any(leaf.on_request for leaf in pipeline.leaves)
    scores = Scores()
    baseline = DiceTally()
    declined = []
    notes = [*cohort.notes, *([_PREDICTIONS_NOTE] if any(case.prediction for case in cases) else [])]
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Scoring {model.card.name} on case {case.id}")
        labelled = read_case(case, cohort, organ)
        # A step that runs only on request is scored as its user would use it: where there is a tumor.
        candidate = draws_on_request and bool(np.any(labelled.parts.get("tumor", False)))
        prediction = as_users_get_it(model, case, pipeline.main.card.inputs, candidate)
        notes += labelled.notes
        if prediction is None:
            declined.append(case.id)
        pairs = pairs_of(labelled, prediction, pipeline.structures)
        for pair in pairs:
            scores.add(case.person, pair, labelled.scan.grid, pairs[0].manual if pipeline.target.has_zones else None)
        if atlas:
            for pair in pairs_of(labelled, _usual_masks(atlas, labelled), pipeline.structures.keys() & atlas.keys()):
                baseline.add(pair.structure, case.person, Overlap.of_masks(pair.manual, pair.predicted))
    report = dice_report(scores.dice, baseline, "the mean training mask at the centre of the scan", selection)
    if declined:
        report["summary"] += f" {len(declined)} declined, and scored 0."
    return report | {"structures": scores.structures(), "declined": declined, "notes": notes}
