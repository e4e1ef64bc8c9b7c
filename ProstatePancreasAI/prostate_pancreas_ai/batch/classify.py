"""Score a whole cohort."""

from dataclasses import replace
from typing import Any

from ..cohort.cases import Case
from ..cohort.organ import organ_for
from ..core.errors import InputError
from ..core.files import read_json, stamp
from ..core.progress import Progress
from ..core.table import write_table
from ..core.task import Options, task
from ..imaging.suffixes import is_study
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import companion, find_model
from ..tasks.classify import pancreas, prostate
from ..tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from .options import BatchClassifyOptions
from .records import Record
from .run import BatchResult, open_batch, run_batch
from .tables import cut_off_column, outcome_columns
from .work import TaskWork, behaviour_of

_TASKS: dict[str, tuple[type[Options], str]] = {
    "prostate": (ClassifyProstateOptions, prostate.DEFAULT_MODEL),
    "pancreas": (ClassifyPancreasOptions, pancreas.DEFAULT_MODEL),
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


@task(BatchClassifyOptions)
def batch_classify(options: BatchClassifyOptions, progress: Progress) -> BatchResult:
    """Write each case's maps, and results.csv with the scores. A case's mask, if it has one, is its organ."""
    cohort = open_batch(options, "results.csv")
    cases, organ = cohort.named(options.only), organ_for(cohort, options.organ, options.model)
    _check_options_suit(options, organ)
    task_options, default_model = _TASKS[organ]
    entry = find_model(options.model or default_model)
    if entry.card.organ != organ:
        raise InputError(f"{entry.card.name} is for the {entry.card.organ}. Choose a {organ} model.")
    cards = [entry.card, *(companion(entry, name).card for name in entry.card.ensemble if name != ITSELF)]
    work = ClassifyWork(options, task_options, fixed={"model": entry.key}, models=behaviour_of(cards))
    records = run_batch(work, cases, progress)
    if len(cases) == len(cohort.cases):
        write_table(work.folder / "results.csv", [_row(*pair, entry.card) for pair in zip(cases, records, strict=True)])
    return BatchResult(records, work.folder, {"notes": list(cohort.notes)})
