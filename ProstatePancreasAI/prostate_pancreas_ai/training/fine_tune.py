"""Go on training a segmentation model on the user's masks, and judge it against its origin on unseen patients."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cohort.case import Cohort
from ..cohort.cases import read_cohort
from ..cohort.slices import is_slice_table
from ..core.errors import InputError, private
from ..core.files import write_bytes
from ..core.progress import Notice, Progress, part_of
from ..core.wording import counted
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import Entry, companion, shipped_models
from ..models.seen import FINGERPRINTS, PREDECESSOR, SeenScans
from ..pipelines.registry import open_pipeline
from .added_structures import AddedStructures
from .evaluation.evaluate import for_card, measure
from .evaluation.old_and_new import Judges, old_against_new
from .evaluation.selection import has_test_rows
from .held_out import split_cohort
from .model_folder import MODEL_FILES, check_free, with_parts
from .model_run import Places, prepare_run, run_recipe
from .recipes.registry import FINE_TUNING, SECOND_STAGE, STRUCTURES, recipe_name
from .run_setup import NothingToLearn, Setup
from .scans import Scan, list_scans

_FEW_PATIENTS = 15
_FEW_PATIENTS_NOTE = (
    "Only {} will be learned from. So few may adapt a model to your scanner or your way of outlining, but seldom mend "
    "its hard cases: in a trial, six corrected scans left the pancreas no better on the next twelve."
)


def _refiner(base: Entry) -> Entry | None:
    """The last stage of a cascade, if it is a model of its own recipe that can learn from the same masks."""
    stages = [name for name in base.card.cascade if name != STRUCTURES]
    if not stages or stages[-1] == ITSELF:
        return None
    last = companion(base, stages[-1])
    is_tunable = recipe_name(last.card) in FINE_TUNING and recipe_name(last.card) != recipe_name(base.card)
    return last if is_tunable else None


def _with_refiner_tuned(
    card: ModelCard, setup: Setup, steps: int | None, places: Places, overwrite: bool, progress: Progress
) -> ModelCard:
    """`setup.base` is the refiner."""
    assert setup.base
    stage = places / SECOND_STAGE
    try:
        second = run_recipe(recipe_name(setup.base.card), setup, steps, stage, overwrite, progress)
    except NothingToLearn:
        progress(1.0, f"The masks have nothing to teach {setup.base.card.name}, so it stays as it is")
        return card
    replace(second, results={"summary": f"Measured together with {card.name}."}).write(stage.staged)
    stages = [name for name in card.cascade if name != STRUCTURES]
    return replace(card, cascade=[*stages[:-1], SECOND_STAGE, *card.cascade[len(stages) :]])


def _say_what_to_expect(base: Entry, cohort: Cohort | None, warning: str, progress: Progress) -> None:
    count = len({case.person for case in cohort.rows("train")}) if cohort else _FEW_PATIENTS
    if base.is_shipped and count < _FEW_PATIENTS:
        progress(1.0, Notice(_FEW_PATIENTS_NOTE.format(counted(count, "patient"))))
    if warning:
        progress(1.0, Notice(warning))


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
        setup = replace(setup, cohort=split_cohort(base, setup.cohort or read_cohort(setup.data), places.folder))
    elif not has_test_rows(list_scans(setup.data, base.card.organ)):
        raise InputError(f"{private(setup.data)} has no rows with split test to judge the new model on. Add some.")
    data = setup.cohort or setup.data
    refiner = _refiner(base) if setup.cohort else None
    inside = [part.relative_to(base.folder) for part in with_parts(base.folder)[1:]]
    for name in (*inside, *([Path(SECOND_STAGE)] if refiner else [])):
        check_free(places.folder / name, overwrite)

    is_generic = recipe_name(base.card) == STRUCTURES
    added = None if is_generic else AddedStructures(setup, STRUCTURES not in setup.without)
    setup = replace(setup, without=tuple(part for part in setup.without if part != STRUCTURES))
    caveats = added.caveats if added else []
    for sentence in caveats:
        progress(0.0, Notice(sentence))
    # All that can be wrong with the data is found before the training, and not after.
    add_structures = added.prepare(steps, places, overwrite, part_of(progress, 0, 0.01)) if added else None
    run = prepare_run(recipe_name(base.card), setup, steps, places, overwrite, part_of(progress, 0.01, 0.03))
    old = measure(base, data, "test", part_of(progress, 0.03, 0.05))
    judges = Judges.among(setup.cohort.rows("test") if setup.cohort else [], old["seen_ids"])
    _say_what_to_expect(base, setup.cohort, judges.warning(base.card.name, old), part_of(progress, 0.05, 0.05))

    ends = 0.05 + 0.9 * np.cumsum(shares := [1, bool(refiner), bool(added and added.names)]) / sum(shares)
    card = run(part_of(progress, 0.05, ends[0]))
    if refiner:
        own_setup = replace(setup, base=refiner, also=())
        card = _with_refiner_tuned(card, own_setup, steps, places, overwrite, part_of(progress, ends[0], ends[1]))
    card = add_structures(card, part_of(progress, ends[1], ends[2])) if add_structures else card
    _copy_untrained_parts(base, card, places.staged)
    is_successor = card.name == base.card.name and base.card.name in [entry.card.name for entry in shipped_models()]
    if is_successor:
        predecessor = {"sha256": base.card.sha256, FINGERPRINTS: sorted(SeenScans.of(base).fingerprints)}
        card = replace(card, training=card.training | {PREDECESSOR: predecessor})
    elif not is_generic:
        card = replace(card, description=f"{base.card.description.partition(', fine-tuned')[0]}, fine-tuned")
    card = _knowing(card, [scan for scan in list_scans(data, card.organ) if scan.patient in old["seen_ids"]])
    card.write(places.staged)

    new = measure(Entry(places.staged, card), data, "test", part_of(progress, 0.95, 1))
    new_names = open_pipeline(Entry(places.staged, card)).structures.keys() - open_pipeline(base).structures.keys()
    comparison = old_against_new(base.card.name, old, new, caveats, judges, sorted(new_names & new["dice"].keys()))
    summary = new["summary"] if is_successor else f"{new['summary']} {comparison['summary']}"
    return replace(card, results=for_card(new | {"summary": summary, "comparison": comparison}))
