"""Score any model on a cohort, with the patients that it learned from kept apart."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ...cohort.case import Cohort
from ...cohort.cases import read_cohort
from ...core.errors import InputError, needs_extra
from ...core.files import check_folder_writable, check_output, read_json, write_json
from ...core.ownership import adopt, own_folder
from ...core.progress import Progress, part_of
from ...core.statistics import Estimate
from ...core.task import task
from ...figures.canvas import format_of
from ...migrations.training import adopt_model_folder
from ...models.card import CARD_NAME, ModelCard
from ...models.catalogue import Entry, find_model
from ...models.seen import SeenScans
from ...pipelines.lesions.finder import LesionFinder
from ...pipelines.registry import open_pipeline, pipeline_class
from ..model_folder import write_readme
from ..options import EvaluateOptions
from ..recipes.registry import RECIPES, SEGMENTER_EVALUATOR, Recipe, load_module, recipe_name
from ..scans import list_scans
from .selection import Selection, has_test_rows, select

Results = dict[str, Any]
_NOT_FOR_A_CARD = ("per_patient", "per_case", "declined", "curves", "froc", "notes", "seen_ids")


class Evaluation(TypedDict):
    """What `evaluate` returns. Each kind of model adds further entries of its own."""

    model: str
    summary: str
    unseen_patients: NotRequired[int]
    seen_patients: NotRequired[int]
    seen: NotRequired[Results]
    """The same figures for the patients that the model learned from."""
    dice: NotRequired[dict[str, float]]
    """A segmenter's mean, by structure."""
    auc: NotRequired[float | None]
    metrics: NotRequired[dict[str, Estimate]]
    notes: NotRequired[list[str]]


def _recipe(card: ModelCard) -> Recipe:
    if recipe_name(card) in RECIPES:
        return RECIPES[recipe_name(card)]
    if issubclass(pipeline_class(card), LesionFinder):
        return RECIPES["prostate-lesions"]
    if card.task not in ("segmentation", "refinement"):
        raise InputError(f"The {CARD_NAME} of {card.name} names no recipe, so there is no way to measure it.")
    return Recipe("", evaluator=SEGMENTER_EVALUATOR)


def _apart(unseen: Results, seen: Results) -> Results:
    """The headline figures are those of the patients that the model has not seen."""
    both = unseen | {"seen": seen, "summary": f"{unseen['summary']} Apart from those: {seen['summary']}"}
    if "per_patient" in unseen:
        names = {**unseen["per_patient"], **seen["per_patient"]}
        both["per_patient"] = {
            name: unseen["per_patient"].get(name, {}) | seen["per_patient"].get(name, {}) for name in names
        }
        both["notes"] = list(dict.fromkeys([*unseen.get("notes", ()), *seen.pop("notes", ())]))
    return both


def measure(model: Entry, data: Path | Cohort | None, split: str | None, progress: Progress) -> Results:
    recipe = _recipe(model.card)
    with needs_extra("torch", f"Measuring {model.card.name}"):
        evaluator = load_module(recipe.evaluator)
    if not recipe.needs_data:
        return evaluator.measure(model, Selection(Path()), progress)
    if data is None:
        raise InputError(f"Measuring {model.card.name} needs a cohort. Give it with --data.")
    scans = list_scans(data, model.card.organ)
    seen = SeenScans.of(model)
    if recipe.patches and split is None and not has_test_rows(scans):
        return evaluator.cross_validated(model, Selection(data).table, progress)

    if not recipe.patches:
        scans = [scan for scan in scans if scan.mask or scan.split != "check"]
    progress(0.0, "Looking for scans that the model learned from")
    groups = select(data, scans, split, seen)
    seen_ids = sorted(groups.seen.patients) if groups.seen else []
    share = len(groups.unseen.patients) / (len(groups.unseen.patients) + len(seen_ids)) if groups.unseen else 0
    if groups.unseen:
        results = evaluator.measure(model, groups.unseen, part_of(progress, 0, share))
        if groups.seen:
            try:
                results = _apart(results, evaluator.measure(model, groups.seen, part_of(progress, share, 1)))
            except InputError as error:
                results["summary"] += f" {groups.seen.who(len(seen_ids))} left out."
                results["notes"] = [*results.get("notes", ()), f"The training patients were not scored: {error}"]
    else:
        results = evaluator.measure(model, groups.seen, progress)
        results["summary"] += " The model learned from these scans, so this says nothing about new patients."
    if groups.unseen and not seen.complete:
        results["summary"] += " Its card does not list its training scans, so it may have learned from these."
    unseen_count = len(groups.unseen.patients) if groups.unseen else 0
    return results | {"unseen_patients": unseen_count, "seen_patients": len(seen_ids), "seen_ids": seen_ids}


def for_card(results: Results) -> Results:
    """A card may be shared, so it keeps no id and no figure of a single patient."""
    kept = {name: value for name, value in results.items() if name not in _NOT_FOR_A_CARD}
    return kept | {name: for_card(kept[name]) for name in ("seen", "baseline") if isinstance(kept.get(name), dict)}


def _check_recordable(model: Entry, overwrite: bool) -> None:
    if not (model.folder / CARD_NAME).is_file():
        raise InputError(f"{model.card.name} has no {CARD_NAME} to record the figures in. Leave out --record.")
    check_folder_writable(model.folder)
    if model.is_shipped and not overwrite:
        raise InputError(
            f"{model.card.name} is a shipped model, and its published figures would be replaced. "
            "Leave out --record, or add --overwrite if you mean that."
        )


def _record(model: Entry, results: Results, overwrite: bool) -> None:
    """Only the results change, since the rest of a card may have been typed by hand."""
    if results.get("unseen_patients") == 0 and model.card.results and (model.is_shipped or not overwrite):
        raise InputError(
            f"{model.card.name} learned from all these patients, so its card keeps the figures that it has. "
            "Leave out --record, or give other patients."
        )
    path = model.folder / CARD_NAME
    with own_folder(model.folder):
        adopt_model_folder(model.folder)
        if ModelCard.read(model.folder) != model.card:
            raise InputError(f"{model.card.name} changed while it was being measured. Measure it again.")
        stored = read_json(path) | {"results": for_card(results)}
        adopt(path)
        write_json(path, stored)
        if "command" in model.card.training:
            write_readme(model.folder, replace(model.card, results=stored["results"]))


@task(EvaluateOptions)
def evaluate(options: EvaluateOptions, progress: Progress) -> Evaluation:
    """With `record`, the figures are also written into the model's card, and then travel with its results."""
    model = find_model(options.model)
    if options.record:
        _check_recordable(model, options.overwrite)
    if options.curves:
        format_of(Path(options.curves))
        check_output(Path(options.curves), options.overwrite)
    if options.download:
        open_pipeline(model).load(True, progress)
    data: Path | Cohort | None = Path(options.data) if options.data else None
    if options.data and options.labels:
        data = read_cohort(options.data).with_labels(options.labels, model.card.organ)
    results = measure(model, data, options.split, progress)
    if options.curves and "froc" in results:
        from .lesions import draw_froc

        draw_froc(model.card.name, results, Path(options.curves))
    elif options.curves:
        from .classifier import draw_classifier_curves

        if "curves" not in results:
            raise InputError(f"{model.card.name} is not a classifier, so it has no curves. Leave out --curves.")
        draw_classifier_curves({model.card.name: results}, Path(options.curves))
    if options.record:
        _record(model, results, options.overwrite)
    return cast(Evaluation, {"model": model.card.name, **results})
