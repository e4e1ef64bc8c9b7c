"""Go on training a segmentation model on the user's masks, and judge it against its origin on unseen patients."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..cohort.cases import Cohort, read_cohort
from ..cohort.slices import is_slice_table, read_slices
from ..core.errors import InputError
from ..core.progress import Progress, part_of
from ..models.card import ModelCard
from ..models.catalogue import Entry, companion, find_model, remember_model
from .evaluation.old_and_new import old_against_new
from .evaluation.segmenters import evaluate_segmenter
from .model_run import publish, run_recipe, staging_folder
from .recipe import Options
from .recipes import SECOND_STAGE

_HELD_OUT_SHARE, _FEWEST_PATIENTS = 0.25, 4


def _pseudonym(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()[:8]


def with_held_out(cohort: Cohort, seen: set[str]) -> Cohort:
    """A cohort's own splits, or else a quarter of its patients, taking first those that the model has not seen."""
    if any(case.split == "test" for case in cohort.cases):
        return cohort
    cases = cohort.rows("train")
    patients = sorted({case.person for case in cases}, key=lambda who: (_pseudonym(who) in seen, _pseudonym(who)))
    if len(patients) < _FEWEST_PATIENTS:
        raise InputError(
            f"Fine-tuning needs masks of at least {_FEWEST_PATIENTS} patients, two of them to judge it on, and "
            f"{cohort.source} has {len(patients)}. Annotate more cases."
        )
    held_out = set(patients[: max(2, round(_HELD_OUT_SHARE * len(patients)))])
    return replace(cohort, cases=[replace(c, split="test" if c.person in held_out else "train") for c in cases])


def _caveats(cohort: Cohort, seen: set[str]) -> list[str]:
    held_out, caveats = cohort.rows("test"), []
    if count := len({case.person for case in held_out if _pseudonym(case.person) in seen}):
        caveats.append(f"The old model was trained on {count} of these patients, which flatters both models.")
    if count := sum(bool(case.prediction and not case.corrected) for case in held_out):
        caveats.append(f"{count} of the held-out masks may have begun as an AI's, which favours that AI.")
    return caveats


def fine_tune(base: Entry, options: Options, steps: int | None, folder: Path, progress: Progress) -> ModelCard:
    seen = set(base.card.training.get("seen", ()))
    if is_slice_table(options.data):
        if not read_slices(options.data, "test", base.card.task == "refinement", required=False):
            raise InputError(f"{options.data} has no rows with split test to judge the new model on. Add some.")
    else:
        options = replace(options, cohort=with_held_out(read_cohort(options.data), seen))
    cohort, staged = options.cohort, staging_folder(folder)
    # The old model goes first, so that an unusable held-out case is found before the training and not after.
    old = evaluate_segmenter(base, cohort or options.data, part_of(progress, 0, 0.05))
    follower = companion(base, base.card.followed_by) if base.card.followed_by else None
    # The tumor model needs slices with a tumor, and slices without.
    both = follower and cohort and len({one.labels is None for one in options.slices(crops=True)}) == 2
    halfway = 0.55 if both else 0.95
    recipe = base.card.training["recipe"]
    card = run_recipe(recipe, options, steps, folder, staged, part_of(progress, 0.05, halfway), base)
    if follower and both:
        places = folder / SECOND_STAGE, staged / SECOND_STAGE
        second = run_recipe("pancreas-tumor", options, steps, *places, part_of(progress, halfway, 0.95), follower)
        second.with_results({"summary": f"Measured together with {card.name}."}).write(places[1])
        card = replace(card, followed_by=SECOND_STAGE)
    elif follower and follower.folder.parent == base.folder:
        shutil.copytree(follower.folder, staged / SECOND_STAGE, dirs_exist_ok=True)
    card.write(staged)
    new = evaluate_segmenter(find_model(staged), cohort or options.data, part_of(progress, 0.95, 1))
    comparison = old_against_new(base.card.name, old, new, _caveats(cohort, seen) if cohort else [])
    trained_on = {_pseudonym(case.person) for case in cohort.rows("train")} if cohort else set()
    card = replace(
        card,
        description=f"{base.card.description.partition(', fine-tuned')[0]}, fine-tuned",
        training=card.training | {"seen": sorted(seen | trained_on)},
    ).with_results(new | {"summary": f"{new['summary']} {comparison['summary']}", "comparison": comparison})
    card.write(staged)
    publish(folder)
    # Where the home folder is read-only, as on many clusters, the model is still there under its path.
    with suppress(InputError):
        remember_model(folder)
    return card
