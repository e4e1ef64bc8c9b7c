"""Go on training a segmentation model on the user's masks, and judge it against its origin on unseen patients."""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..anatomy.structures import structure_of
from ..anatomy.targets import structure_key
from ..cohort.case import Cohort
from ..cohort.cases import read_cohort
from ..cohort.labelled import read_case
from ..cohort.slices import is_slice_table
from ..core.errors import InputError, private
from ..core.files import write_bytes
from ..core.progress import Progress, part_of
from ..core.wording import counted, listed
from ..migrations.training import run_without_fingerprints
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import Entry, companion, shipped_models
from ..models.seen import FINGERPRINTS, PREDECESSOR, SeenScans, models_in
from .evaluation.evaluate import for_card, measure
from .evaluation.old_and_new import old_against_new
from .evaluation.selection import has_test_rows
from .model_folder import MODEL_FILES, check_free, with_parts
from .model_run import Places, run_recipe
from .recipes.registry import FINE_TUNING, SECOND_STAGE, recipe_name
from .run_setup import NothingToLearn, Setup
from .scans import Scan, list_scans

_HELD_OUT_SHARE = 0.25
_FEWEST_PATIENTS = 4


def with_held_out(cohort: Cohort, seen: set[str]) -> Cohort:
    """A cohort's own splits, or else a quarter of its patients, taking first those that are not in `seen`."""
    if any(case.split == "test" for case in cohort.cases):
        return cohort
    patients = {case.person for case in cohort.rows("train")}
    if len(patients) < _FEWEST_PATIENTS:
        raise InputError(
            f"Fine-tuning needs masks of at least {_FEWEST_PATIENTS} patients, two of them to judge it on, and "
            f"{private(cohort.source)} has {len(patients)}. Annotate more cases."
        )
    # By a hash, so that a growing cohort keeps most of its held-out patients.
    order = sorted(patients, key=lambda patient: (patient in seen, hashlib.sha256(patient.encode()).hexdigest()))
    held_out = set(order[: max(2, round(_HELD_OUT_SHARE * len(patients)))])
    splits = dict.fromkeys(patients, "train") | dict.fromkeys(held_out, "test")
    return replace(cohort, cases=[replace(case, split=splits.get(case.person, case.split)) for case in cohort.cases])


def _split_cohort(base: Entry, cohort: Cohort, folder: Path) -> Cohort:
    seen = SeenScans.of(base)
    scans = list_scans(cohort, base.card.organ)
    if has_test_rows(scans):
        return cohort
    # A run that began without fingerprints must hold out the same patients when it resumes.
    by_id = bool(run_without_fingerprints(folder))
    known = {scan.patient for scan in scans if seen.include("" if by_id else scan.fingerprint, scan.patient)}
    return with_held_out(cohort, known)


def _caveats(cohort: Cohort | None) -> list[str]:
    count = sum(bool(case.prediction and not case.corrected) for case in cohort.rows("test")) if cohort else 0
    return [f"{count} of the held-out masks may have begun as an AI's, which favours that AI."] if count else []


def _unlearned(base: Entry, cohort: Cohort) -> list[str]:
    """A sentence that names what the masks hold and the model has no output for, if there is any."""
    outputs = {label for model in models_in(base) for label in model.card.labels}
    counts: Counter[str] = Counter()
    for case in cohort.rows("train"):
        labelled = read_case(case, cohort, base.card.organ)
        names = {*labelled.inside, *labelled.outside}
        if labelled.lesions is not None and labelled.lesions.any():
            names.add("tumor")
        counts.update({structure_key(name) for name in names} - outputs)
    if not counts:
        return []
    named = [f"{structure_of(key).title} ({counted(count, 'mask')})" for key, count in sorted(counts.items())]
    return [
        f"Not learned, since {base.card.name} has no output for it: {listed(named)}. An export for nnU-Net keeps it."
    ]


def _refiner(base: Entry) -> Entry | None:
    """The last stage of a cascade, if it is a model of its own recipe that can learn from the same masks."""
    if not base.card.cascade or base.card.cascade[-1] == ITSELF:
        return None
    last = companion(base, base.card.cascade[-1])
    is_tunable = recipe_name(last.card) in FINE_TUNING and recipe_name(last.card) != recipe_name(base.card)
    return last if is_tunable else None


def _copy_untrained_parts(base: Entry, card: ModelCard, staged: Path) -> None:
    for part in with_parts(base.folder)[1:]:
        name = part.relative_to(base.folder)
        target = staged / name
        if name.parts[0] in (*card.cascade, *card.ensemble) and not target.exists():
            for path in filter(Path.is_file, (part / name for name in MODEL_FILES)):
                write_bytes(target / path.name, path.read_bytes())


def _knowing(card: ModelCard, scans: list[Scan]) -> ModelCard:
    """The old model may have known these held-out scans only by their ids, or by another scan of the patient."""
    fingerprints = {*card.training[FINGERPRINTS], *(scan.fingerprint for scan in scans)}
    return replace(card, training=card.training | {FINGERPRINTS: sorted(fingerprints)})


def fine_tune(setup: Setup, steps: int | None, places: Places, overwrite: bool, progress: Progress) -> ModelCard:
    base = setup.base
    assert base
    if not is_slice_table(setup.data):
        setup = replace(setup, cohort=_split_cohort(base, setup.cohort or read_cohort(setup.data), places.folder))
    elif not has_test_rows(list_scans(setup.data, base.card.organ)):
        raise InputError(f"{private(setup.data)} has no rows with split test to judge the new model on. Add some.")
    data = setup.cohort or setup.data
    refiner = _refiner(base) if setup.cohort else None
    inside = [part.relative_to(base.folder) for part in with_parts(base.folder)[1:]]
    for name in (*inside, *([Path(SECOND_STAGE)] if refiner else [])):
        check_free(places.folder / name, overwrite)

    unlearned = _unlearned(base, setup.cohort) if setup.cohort else []
    for sentence in unlearned:
        progress(0.0, sentence)

    # The old model goes first, so that an unusable held-out case is found before the training and not after.
    old = measure(base, data, "test", part_of(progress, 0, 0.05))
    halfway = 0.55 if refiner else 0.95
    card = run_recipe(recipe_name(base.card), setup, steps, places, overwrite, part_of(progress, 0.05, halfway))
    if refiner:
        stage = places / SECOND_STAGE
        own_setup = replace(setup, base=refiner, also=())
        try:
            second = run_recipe(
                recipe_name(refiner.card), own_setup, steps, stage, overwrite, part_of(progress, halfway, 0.95)
            )
            replace(second, results={"summary": f"Measured together with {card.name}."}).write(stage.staged)
            card = replace(card, cascade=[*card.cascade[:-1], SECOND_STAGE])
        except NothingToLearn:
            progress(0.95, f"The masks have nothing to teach {refiner.card.name}, so it stays as it is")
    _copy_untrained_parts(base, card, places.staged)
    is_successor = card.name == base.card.name and base.card.name in [entry.card.name for entry in shipped_models()]
    if is_successor:
        predecessor = {"sha256": base.card.sha256, FINGERPRINTS: sorted(SeenScans.of(base).fingerprints)}
        card = replace(card, training=card.training | {PREDECESSOR: predecessor})
    else:
        card = replace(card, description=f"{base.card.description.partition(', fine-tuned')[0]}, fine-tuned")
    card = _knowing(card, [scan for scan in list_scans(data, card.organ) if scan.patient in old["seen_ids"]])
    card.write(places.staged)

    new = measure(Entry(places.staged, card), data, "test", part_of(progress, 0.95, 1))
    comparison = old_against_new(base.card.name, old, new, _caveats(setup.cohort) + unlearned)
    summary = new["summary"] if is_successor else f"{new['summary']} {comparison['summary']}"
    return replace(card, results=for_card(new | {"summary": summary, "comparison": comparison}))
