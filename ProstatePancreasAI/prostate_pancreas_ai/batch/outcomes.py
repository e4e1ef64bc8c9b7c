"""Set a scored cohort beside its outcomes and its true lesions, and write the report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from ..anatomy.targets import target_of
from ..cohort.case import Case, Cohort
from ..cohort.outcomes import TrueLesions, outcome_heading, outcomes_in, true_lesions
from ..core.errors import InputError, describe_publicly
from ..core.wording import counted
from ..core.workbook import Rows
from ..imaging.authorship import Maker
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.reading import read_volume
from ..imaging.segments import PROBABILITY_TAG
from ..measure.detection import POINT_TOLERANCE_MM
from ..measure.lesions import Lesion, LesionMatch
from ..models.card import ModelCard
from ..models.defaults import default_segmenter
from ..models.seen import SeenScans
from ..report.document import in_words, write_document
from ..report.methods import LESION_RULE
from ..report.scores import CohortScores, ModelScores
from ..report.scores_page import scores_document
from ..review.stored.references import AIDED
from ..review.stored.verdicts import DRAWN_COLUMN, EDITED_FROM_AI, UNCHANGED_AI
from .records import Record, defaults_of, task_in
from .rows import BatchDetails
from .run import BatchResult
from .work import TaskWork, cards_behind


class Run(NamedTuple):
    """One model over the cohort."""

    name: str
    cards: Sequence[ModelCard]
    finder: ModelCard | None
    work: TaskWork
    result: BatchResult
    rows: Rows
    """Of its results.csv."""

    @property
    def records(self) -> dict[str, Record]:
        """By case: those that stand, and are from this run's options."""
        return {record.case: record for record in self.result.standing if not record.other_options}


@dataclass
class Truth:
    outcomes: dict[str, bool] = field(default_factory=dict)
    lesions: dict[str, TrueLesions] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _has_empty_cells_for_none(cohort: Cohort) -> bool:
    """Only a person's own table says "no lesion" by leaving a cell empty. A missing file says nothing."""
    is_own_table = cohort.source.is_file() and not task_in(cohort.source.parent)
    return is_own_table and any(case.lesions for case in cohort.cases)


def _add_lesions(truth: Truth, cohort: Cohort) -> None:
    cases = cohort.cases
    truth.lesions = {case.id: found for case in cases if (found := true_lesions(case)) is not None}
    if not truth.lesions:
        return
    unlisted = [case.id for case in cases if case.id not in truth.lesions]
    if truth.outcomes and any(case.lesions for case in cases):
        truth.lesions |= {case: TrueLesions() for case in unlisted if truth.outcomes.get(case) is False}
    elif unlisted and _has_empty_cells_for_none(cohort):
        truth.lesions |= {case: TrueLesions() for case in unlisted}
        truth.notes.append(f"Cases that count as negative, since their cell for lesions is empty: {len(unlisted)}.")
    if unknown := len(cases) - len(truth.lesions):
        part = "the figures for lesions" if truth.outcomes else "the report"
        truth.notes.append(f"Cases left out of {part}, since their lesions are not given: {unknown}.")
    if negative := sum(bool(found) and truth.outcomes.get(case) is False for case, found in truth.lesions.items()):
        truth.notes.append(f"Cases whose lesions count as true, though their outcome is negative: {negative}.")
    drawn = [case.columns.get(DRAWN_COLUMN, "") for case in cases if case.id in truth.lesions and not case.lesions]
    if led := sum(how in (EDITED_FROM_AI, UNCHANGED_AI) or how.endswith(AIDED) for how in drawn):
        truth.notes.append(f"Cases whose reference lesions began from an AI's mask, which flatters that AI: {led}.")
    if benign := sum(found.benign for found in truth.lesions.values()):
        truth.methods.append(f"The reference leaves out {counted(benign, 'lesion')} scored PI-RADS 1 or 2.")
    if not truth.outcomes:
        truth.outcomes = {case: bool(found) for case, found in truth.lesions.items()}
        truth.methods.append("A case is positive if the reference has a lesion in it.")
    if any(found.mask is not None for found in truth.lesions.values()):
        truth.methods.append(LESION_RULE)
    if any(len(found.points) for found in truth.lesions.values()):
        truth.methods.append(f"A marked point is found by the best candidate within {POINT_TOLERANCE_MM:g} mm of it.")
    truth.methods.append("In a case that could not be scored, every lesion counts as missed.")


def truth_of(cohort: Cohort, named: str | None, finds_lesions: bool) -> Truth:
    """Read before any case is scored, so that a slip in the table costs no time."""
    cases = cohort.cases
    truth = Truth()
    heading = outcome_heading(cases, named)
    try:
        truth.outcomes = outcomes_in(cases, heading) if heading else {}
    except InputError as error:
        if named:
            raise
        truth.notes.append(f"The column {heading} was not taken as the outcome. {describe_publicly(error)}")
    if truth.outcomes:
        truth.methods.append(f"The outcome was taken from the cohort's column \u201c{heading}\u201d.")
        if unknown := len(cases) - len(truth.outcomes):
            truth.notes.append(f"Cases left out of the report, since they have no outcome: {unknown}.")
    # A model that is shown where the findings are has detected nothing.
    if finds_lesions and not any(case.findings for case in cases):
        _add_lesions(truth, cohort)
    return truth


def _candidates(run: Run, case: Case, record: Record) -> list[Lesion]:
    path = run.work.target(case) / "candidates.seg.nrrd"
    if record.status != "ok" or not path.exists():
        return []
    found = read_segmentation(path)
    return [Lesion(segment.mask, found.grid, float(segment.tags.get(PROBABILITY_TAG, 1))) for segment in found.segments]


def _scores(run: Run, cases: Sequence[Case], lesions: Mapping[str, TrueLesions]) -> ModelScores:
    scores = {}
    matches = dict[str, LesionMatch]()
    card = run.cards[0]
    threshold = None
    records = run.records
    for case in cases:
        record = records[case.id]
        if record.result.get("score") is not None:
            scores[case.id] = record.result["score"]
            threshold = record.result.get("threshold")
        try:
            if case.id in lesions:
                matches[case.id] = lesions[case.id].match(_candidates(run, case, record))
        except InputError as error:
            raise InputError(f"Case {case.id}: {error.wording} The scores are kept.") from error
    identity = str(Maker(card.name, card.sha256))
    if members := [str(Maker(member.name, member.sha256)) for member in run.cards[1:]]:
        identity += f", which runs {in_words(members)},"
    if run.finder and not all(case.findings for case in cases):
        identity = (
            identity.removesuffix(",") + f", on the lesions that {Maker(run.finder.name, run.finder.sha256)} found,"
        )
    return ModelScores(run.name, identity, threshold or card.threshold, scores, matches)


def _trained_on(runs: Sequence[Run], cases: Sequence[Case]) -> set[str]:
    """Of marked findings, the finder only draws the outline, which the score does not depend on."""
    cards = [card for run in runs for card in run.cards]
    by_scorers = SeenScans.by(*cards)
    by_all = SeenScans.by(*cards, *(run.finder for run in runs if run.finder))
    found = set()
    for case in cases if by_all.fingerprints else ():
        seen = by_scorers if case.findings else by_all
        with suppress(InputError):
            if seen.include(
                read_volume(case.image or "", target_of(cards[0].organ).modality, case.series), case.person
            ):
                found.add(case.id)
    return found


def cases_to_report(cases: Sequence[Case], runs: Sequence[Run], truth: Truth) -> list[Case]:
    """Those that every model has been run on. Empty, unless one of them has an outcome."""
    done = set.intersection(*(set(run.records) for run in runs))
    return [case for case in cases if case.id in done] if done & truth.outcomes.keys() else []


def results_of(runs: Sequence[Run]) -> dict[str, Rows]:
    return {"results" if index == 0 else f"results-{index + 1}": run.rows for index, run in enumerate(runs)}


def write_outcome_report(
    folder: Path, cases: Sequence[Case], patients: Mapping[str, str], runs: Sequence[Run], truth: Truth
) -> BatchDetails:
    """`patients` has every case of the cohort. Returns the summary."""
    notes = list(truth.notes)
    if waiting := len(patients) - len(cases):
        notes.append(f"Cases left out of the report, since they have not been run with these settings: {waiting}.")
    known = {case.id for case in cases if case.id in truth.outcomes or case.id in truth.lesions}
    seen = _trained_on(runs, cases) & known
    if seen >= known & truth.outcomes.keys():
        notes.append("A model trained on every scan, so its figures do not show how it does on new ones.")
        seen = set()
    elif seen:
        notes.append(f"Cases left out, since a model trained on their scans: {len(seen)}.")
    judged = known - seen
    lesions = {case: found for case, found in truth.lesions.items() if case in judged}
    outcomes = {case: is_positive for case, is_positive in truth.outcomes.items() if case in judged}
    cohort = CohortScores([_scores(run, cases, lesions) for run in runs], outcomes, patients)
    for model in (model for model in cohort.models if model not in cohort.ranked):
        notes.append(f"{model.name} has no ROC curve: that takes a score for both a positive and a negative case.")
    methods = list(truth.methods)
    if any(case.findings for case in cases):
        methods.append("Where the cohort marks findings, the models scored those, and did not search the gland.")
    if given := sum(bool(case.mask) for case in cases if case.id in outcomes):
        methods.append(
            f"In {counted(given, 'case')}, the models were given the organ's outline from the cohort's mask."
        )
    if outlined := sum(not case.mask for case in cases if case.id in outcomes):
        with defaults_of(folder):
            cards = cards_behind(default_segmenter(target_of(runs[0].cards[0].organ)))
        outliners = in_words([str(Maker(card.name, card.sha256)) for card in cards])
        methods.append(f"In {counted(outlined, 'case')}, the organ was outlined by {outliners}.")
    report = write_document(scores_document(cohort, methods, notes), folder, results_of(runs))
    return cast(BatchDetails, {"report": str(report), **cohort.summary, "notes": notes})
