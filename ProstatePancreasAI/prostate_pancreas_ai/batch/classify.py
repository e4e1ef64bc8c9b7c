"""Score a whole cohort."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..cohort.organ import organ_for
from ..core.errors import InputError
from ..core.files import read_json, safe_name, stamp
from ..core.ownership import own_folder
from ..core.progress import Progress, part_of
from ..core.table import write_table
from ..core.task import Option, Options, task
from ..imaging.suffixes import is_study
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import Entry, companion, find_model
from ..report.document import remove_document
from ..tasks.classify import pancreas, prostate
from ..tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from .options import BatchClassifyOptions
from .outcomes import Run, Truth, truth_of, write_outcome_report
from .records import Record
from .run import BatchResult, open_batch, run_batch
from .tables import cut_off_column, outcome_columns
from .work import TaskWork, behaviour_of

_TASKS: dict[str, tuple[type[Options], str]] = {
    "prostate": (ClassifyProstateOptions, prostate.DEFAULT_MODEL),
    "pancreas": (ClassifyPancreasOptions, pancreas.DEFAULT_PANCREAS_CLASSIFIER),
}
_KEPT = ("score", "threshold", "psa_density", "volumes_ml", "cut_off", "notes", "models")


def _psa_problem(case: Case) -> str:
    """A PSA such as <0.1 gives no density, but the score does not need it."""
    try:
        _ = case.psa
    except InputError as error:
        return f"{error} It has no PSA density."
    return ""


class ClassifyWork(TaskWork):
    def arguments(self, case: Case) -> dict[str, Any]:
        if case.image is None:
            raise InputError("It has no image. Add a column named image.")
        if self.task is ClassifyPancreasOptions:
            return super().arguments(case)
        usable = replace(case, psa_text="") if _psa_problem(case) else case
        return super().arguments(usable) | {"study" if is_study(case.image) else "t2": case.image}

    def run(self, case: Case) -> Record:
        """The case's own folder has the details."""
        record = super().run(case)
        result = {"score": record.result.get("patient_score"), **record.result.get("patient", {})}
        return replace(record, result=result | {name: record.result[name] for name in _KEPT if name in record.result})

    def confirms(self, case: Case, released: Record) -> bool:
        files = (case.image, case.mask, case.findings, *case.others.values())
        # The key holds the model's measured results as they were worded then.
        identity = read_json(self.output(case)).get("models", [{}])[0]
        if identity.get("sha256") != find_model(self.fixed["model"]).card.sha256:
            return False
        return self.has_only(case) and released.has_released_key(self.name, [identity, case.series, *map(stamp, files)])


def _check_options_suit(options: BatchClassifyOptions, organ: str) -> None:
    own = {option.name for option in _TASKS[organ][0].declared()} | {"download"}
    for option in (one for other, _ in _TASKS.values() for one in other.declared() if one.name not in own):
        if getattr(options, option.name, option.default) != option.default:
            raise InputError(f"Scoring a {organ} takes no {option.name}. Leave out {option.word}.")


def _row(case: Case, record: Record, card: ModelCard) -> dict[str, Any]:
    row = {"case": case.id, "status": record.status, "score": None} | outcome_columns(record) | cut_off_column(record)
    if card.organ == "prostate":
        row["message"] = f"{_psa_problem(case)} {row['message']}".strip()
    # The cohort's further columns may hold names or dates, so only the PSA that was used is repeated.
    used = {"psa": case.psa} if "psa_density" in record.result else {}
    return row | used | {"model": card.name, "performance": card.performance}


def _run(options: BatchClassifyOptions, entry: Entry, cases: list[Case], is_whole: bool, progress: Progress) -> Run:
    cards = [entry.card, *(companion(entry, name).card for name in entry.card.ensemble if name != ITSELF)]
    work = ClassifyWork(options, _TASKS[entry.card.organ][0], fixed={"model": entry.key}, models=behaviour_of(cards))
    records = run_batch(work, cases, progress)
    if is_whole:
        write_table(work.folder / "results.csv", [_row(*pair, entry.card) for pair in zip(cases, records, strict=True)])
    return Run(entry.card.name, cards, work, records)


def _worst_records(runs: list[Run]) -> list[Record]:
    """The first model's, unless another failed on the case."""
    by_case = zip(*(run.records for run in runs), strict=True)
    return [next((one for one in records if one.status == "failed"), records[0]) for records in by_case]


@task(BatchClassifyOptions)
def batch_classify(options: BatchClassifyOptions, progress: Progress) -> BatchResult:
    """Write each case's maps, and results.csv with the scores. A case's mask, if it has one, is its organ.

    A further model gets a folder of its own. With outcomes or true lesions, there is also a report.
    """
    cohort, names = open_batch(options, "results.csv"), Option.values(options.model)
    cases, organ = cohort.named(options.only), organ_for(cohort, options.organ, next(iter(names), None))
    _check_options_suit(options, organ)
    entries = [find_model(name) for name in names or [_TASKS[organ][1]]]
    if other := next((entry.card for entry in entries if entry.card.organ != organ), None):
        raise InputError(f"{other.name} is for the {other.organ}. Choose a {organ} model.")
    is_whole = len(cases) == len(cohort.cases)
    truth, runs = truth_of(cases, options.outcome, organ) if is_whole else Truth(), list[Run]()
    for index, entry in enumerate(entries):
        is_taken = any(run.name == entry.card.name for run in runs)
        name = f"{entry.card.name} ({index + 1})" if is_taken else entry.card.name
        own = replace(options, output=Path(options.output, "models", safe_name(name))) if index else options
        with own_folder(own.output):
            share = part_of(progress, index / len(entries), (index + 1) / len(entries))
            runs.append(_run(own, entry, cases, is_whole, share)._replace(name=name))
    folder, details = runs[0].work.folder, {"notes": truth.notes}
    if truth.outcomes:
        details = write_outcome_report(folder, cases, runs, truth)
    elif is_whole:
        remove_document(folder)
    return BatchResult(_worst_records(runs), folder, details | {"notes": [*cohort.notes, *details["notes"]]})
