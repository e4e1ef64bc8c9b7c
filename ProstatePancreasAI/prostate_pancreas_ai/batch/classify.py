"""Score a whole cohort."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..anatomy.targets import target_of
from ..cohort.case import Case, Cohort
from ..cohort.organ import organ_for
from ..core.errors import InputError
from ..core.files import safe_name
from ..core.ownership import own_folder
from ..core.progress import Progress, part_of
from ..core.table import write_table
from ..core.task import Option, Options, task
from ..core.workbook import write_workbook
from ..imaging.authorship import Maker
from ..imaging.formats.suffixes import is_study
from ..models.card import ModelCard
from ..models.catalogue import Entry, find_model
from ..models.defaults import default_lesion_model, default_segmenter
from ..pipelines.findings.study_scorer import StudyScorer
from ..pipelines.registry import open_pipeline
from ..report.dictionary import results_dictionary
from ..report.document import remove_document
from ..tasks.classify import pancreas
from ..tasks.classify.performance import unmarked_performance
from ..tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from .options import BatchClassifyOptions
from .outcomes import Run, cases_to_report, results_of, truth_of, write_outcome_report
from .records import SUPPORTING_MODELS, Record, defaults_of
from .rows import BatchDetails
from .run import BatchResult, open_batch, public_cases, run_cohort
from .tables import cut_off_column, outcome_columns, psa_problem
from .work import TaskWork, behaviour_of, cards_behind


class _Scoring(NamedTuple):
    task: type[Options]
    default_model: Callable[[], str]
    takes_psa: bool = False
    finds_lesions: bool = False


_SCORINGS = {
    "prostate": _Scoring(ClassifyProstateOptions, default_lesion_model, takes_psa=True, finds_lesions=True),
    "pancreas": _Scoring(ClassifyPancreasOptions, lambda: pancreas.DEFAULT_PANCREAS_CLASSIFIER),
}
_KEPT = ("score", "threshold", "psa_density", "volumes_ml", "cut_off", "notes", "models", "models_disagree")


@dataclass(frozen=True)
class ClassifyWork(TaskWork):
    finder: str = ""
    outliner: str = ""
    """As `models`: of the model that finds the lesions, and of the one that outlines the organ."""

    def settings(self, case: Case) -> dict[str, Any]:
        return super().settings(case) | {SUPPORTING_MODELS: [self.finder, self.outliner]}

    def arguments(self, case: Case) -> dict[str, Any]:
        if case.image is None:
            raise InputError("It has no image. Add a column named image.")
        if self.task is ClassifyPancreasOptions:
            return super().arguments(case)
        usable = replace(case, psa_text="") if psa_problem(case) else case
        return super().arguments(usable) | {"study" if is_study(case.image) else "t2": case.image}

    def run(self, case: Case) -> Record:
        """The case's own folder has the details."""
        record = super().run(case)
        result = {"score": record.result.get("patient_score"), **record.result.get("patient", {})}
        return replace(record, result=result | {name: record.result[name] for name in _KEPT if name in record.result})


def _check_options_suit(options: BatchClassifyOptions, organ: str) -> None:
    own = {option.name for option in _SCORINGS[organ].task.declared()} | {"download"}
    for option in (*ClassifyProstateOptions.declared(), *ClassifyPancreasOptions.declared()):
        if option.name not in own and getattr(options, option.name, option.default) != option.default:
            raise InputError(f"Scoring a {organ} takes no {option.name}. Leave out {option.word}.")


def _row(case: Case, record: Record, card: ModelCard, finder: ModelCard | None) -> dict[str, Any]:
    row = {"case": case.id, "status": record.status, "score": None} | outcome_columns(record) | cut_off_column(record)
    if _SCORINGS[card.organ].takes_psa:
        row["message"] = f"{psa_problem(case)} {row['message']}".strip()
    # The cohort's further columns may hold names or dates, so only the PSA that was used is repeated.
    used = {"psa": case.psa} if "psa_density" in record.result else {}
    model = next(iter(record.result.get("models", ())), {}) if record.other_options else card.identity
    performance = model.get("performance")
    if finder and not case.findings and not record.other_options:
        performance = unmarked_performance(finder)
    makers = (str(Maker(model["name"], model.get("sha256", ""))) for model in record.result.get("models", ()))
    return row | used | {"model": model.get("name"), "scored_by": " and ".join(makers), "performance": performance}


def _finder_of(entry: Entry) -> ModelCard | None:
    """The model that finds the lesions which this one scores, where none are marked."""
    pipeline = open_pipeline(entry)
    return pipeline.finder.card if isinstance(pipeline, StudyScorer) and pipeline.scores_findings else None


def _run(options: BatchClassifyOptions, name: str, entry: Entry, cohort: Cohort, progress: Progress) -> Run:
    cards = cards_behind(entry.key)
    finder = _finder_of(entry)
    with defaults_of(options.output):
        outliner = default_segmenter(target_of(entry.card.organ))
    work = ClassifyWork(
        options,
        _SCORINGS[entry.card.organ].task,
        fixed={"model": entry.key},
        models=behaviour_of(cards),
        finder=behaviour_of(cards_behind(finder.name)) if finder else "",
        outliner=behaviour_of(cards_behind(outliner)),
    )
    rows: list[dict[str, Any]] = []

    def write_results(cases: list[Case], records: list[Record]) -> None:
        rows.extend(_row(*pair, entry.card, finder) for pair in zip(cases, records, strict=True))
        write_table(work.folder / "results.csv", rows)

    return Run(name, cards, finder, work, run_cohort(work, cohort, progress, write_results), rows)


def _worst_records(runs: list[Run]) -> list[Record]:
    """The first model's, unless another failed on the case."""
    by_case = zip(*(run.result.outcomes for run in runs), strict=True)
    return [next((record for record in records if record.status == "failed"), records[0]) for records in by_case]


@task(BatchClassifyOptions)
def batch_classify(options: BatchClassifyOptions, progress: Progress) -> BatchResult:
    """Write each case's maps, and results.csv with the scores. A case's mask, if it has one, is its organ.

    A further model gets a folder of its own. With outcomes or true lesions, there is also a report.
    """
    cohort = open_batch(options, "results.csv")
    names = Option.values(options.model)
    organ = target_of(organ_for(cohort, options.organ, next(iter(names), None))).organ
    if organ not in _SCORINGS:
        raise InputError(f"No model scores cancer in the {target_of(organ).title}. Choose {' or '.join(_SCORINGS)}.")
    _check_options_suit(options, organ)
    with defaults_of(options.output):
        entries = [find_model(name) for name in names or [_SCORINGS[organ].default_model()]]
    if other := next((entry.card for entry in entries if entry.card.organ != organ), None):
        raise InputError(f"{other.name} is for the {other.organ}. Choose a {organ} model.")
    truth = truth_of(cohort, options.outcome, _SCORINGS[organ].finds_lesions)
    runs: list[Run] = []
    for index, entry in enumerate(entries):
        is_taken = any(run.name == entry.card.name for run in runs)
        name = f"{entry.card.name} ({index + 1})" if is_taken else entry.card.name
        own = replace(options, output=Path(options.output, "models", safe_name(name))) if index else options
        with own_folder(own.output):
            share = part_of(progress, index / len(entries), (index + 1) / len(entries))
            runs.append(_run(own, name, entry, cohort, share))
        if runs[-1].result.is_refused:
            return replace(runs[-1].result, outcomes=_worst_records(runs), folder=runs[0].work.folder)
    folder = runs[0].work.folder
    details: BatchDetails = {"notes": truth.notes}
    if cases := cases_to_report(cohort.cases, runs, truth):
        patients = {case.id: case.person for case in public_cases(cohort.cases, options)}
        details = write_outcome_report(folder, cases, patients, runs, truth)
    else:
        remove_document(folder)
        results = results_of(runs)
        write_workbook(folder, {**results, "dictionary": results_dictionary(results)})
    details["notes"] = [*runs[0].result.details["notes"], *details["notes"]]
    return BatchResult(_worst_records(runs), folder, details, runs[0].result.standing)
