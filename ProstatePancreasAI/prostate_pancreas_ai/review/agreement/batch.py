"""Agreement among readers over a whole cohort, with the AI beside them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Any, cast

from ... import __version__
from ...anatomy.legend_option import legends_by_source
from ...batch.options import BatchAgreeOptions
from ...batch.records import Record
from ...batch.rows import BatchDetails
from ...batch.run import BatchResult, of_named_cases, open_batch, public_cases, run_cases, with_earlier_cases
from ...batch.source_legends import SourceLegends, samples_of, settle_legends
from ...batch.work import Work
from ...cohort.case import Case, Cohort
from ...core.errors import InputError, describe_publicly, private
from ...core.progress import Progress, part_of
from ...core.table import write_table
from ...core.task import Option, task
from ...imaging.authorship import Author
from ...imaging.formats.segment_files import write_segmentation
from ...imaging.segments import Segmentation
from ...measure.meaning import indices_of
from ...measure.origin import Origin, origin_of
from ...measure.reader_lesions import highest_pirads
from ...measure.shapes import Shapes
from ...report.document import PAGE_NAME, write_document
from ...report.outcome import Made, how_made
from ..readings.page import with_readings
from ..readings.summary import Readings
from ..stored.consensus import consensus_of
from .consensus_cohort import consensus_path, dropped_notes, settle_consensus
from .one_case import AI, AI_WITH_READER, AMONG_READERS, RaterPair, Reader, check_unpaired, named_raters, rater_rows
from .page import agreement_document
from .reader_masks import ReaderMasks, reader_masks
from .reader_origins import as_far_as_known, origin_notes
from .summary import CASE_PIRADS, AgreedCase, CohortAgreement, Row

_TABLE = "results.csv"


def _with_agreed_absences(rows: list[RaterPair], readers: Sequence[str], has_ai: bool) -> list[RaterPair | Row]:
    """Two raters who drew no lesion, where a third did, agree."""
    compared = {(row["first"], row["second"]) for row in rows if row["name"] == "tumor"}
    pairs = [*combinations(readers, 2), *product(readers, [AI] if has_ai else [])]
    absences = [
        {"name": "tumor", "kind": AI_WITH_READER if second == AI else AMONG_READERS, "first": first, "second": second}
        | {"status": "both_empty"}
        for first, second in pairs
        if compared and (first, second) not in compared
    ]
    return [*rows, *absences]


def _how_made(reader: Reader, in_review: str) -> Made:
    """One segment drawn with Assist says nothing of the others."""
    origin = origin_of(reader.drawn)
    is_unknown = origin.kind == "assisted" and Author.UNKNOWN in origin.authors and not in_review
    return how_made(Origin() if is_unknown else origin, in_review)


@dataclass(frozen=True)
class AgreeWork(Work):
    batch: BatchAgreeOptions
    has_ai: bool
    legends: SourceLegends

    def inputs(self, case: Case) -> dict[str, Path]:
        return case.others | ({AI: case.prediction} if case.prediction else {})

    def settings(self, case: Case) -> dict[str, Any]:
        metrics = {
            name: getattr(self.batch, name) for name in ("pairs", "tolerance_mm", "percentile", "organ", "lesions")
        }
        return metrics | {
            "readers": list(case.others),
            "drawn": case.columns,
            "ai": self.has_ai,
            **self.legends.as_setting(self.inputs(case)),
            "software": __version__,
            **({"consensus": True} if self.batch.consensus else {}),
        }

    def _reader(self, name: str, path: Path) -> Reader:
        try:
            return Reader(name, self.legends.read(name, path))
        except InputError as error:
            raise InputError(f"The mask of {name} cannot be used. {describe_publicly(error)}") from error

    def run(self, case: Case) -> Record:
        """An AI mask that is absent or unusable is scored as empty, so that failing never improves a figure."""
        raters = [self._reader(name, path) for name, path in case.others.items()]
        with suppress(InputError):
            raters += [self._reader(AI, case.prediction)] if case.prediction else []
        readers = named_raters(raters, self.batch.organ)
        ai = readers.pop() if readers[-1].name == AI else None
        made = {reader.name: _how_made(reader, case.columns[reader.name]) for reader in readers}
        pirads = {reader.name: highest_pirads(reader.drawn) for reader in readers}
        result: dict[str, Any] = {"made": made, "pirads": pirads}
        if ai:
            origin = origin_of(ai.drawn)
            made[AI] = how_made(origin)
            result |= {"seen": bool(origin.seen), "ai_reads_lesions": bool(indices_of(ai.drawn, "tumor"))}
        elif self.has_ai:
            ai = Reader(AI, Segmentation(readers[0].drawn.grid, ()))
        compared = rater_rows(readers, ai, self.batch, Shapes())
        rows = _with_agreed_absences(compared, list(case.others), self.has_ai)
        if self.batch.consensus:
            voted = consensus_of([reader.drawn for reader in readers], self.batch.organ)
            write_segmentation(voted.segmentation, consensus_path(self.folder, case))
            result["dropped"] = [piece.entry(list(case.others)) for piece in voted.dropped]
        return Record(case.id, "ok", result=result | {"pairs": rows})


def _agreed(case: Case, patient: str, record: Record, gathered: ReaderMasks, declared: str | None) -> AgreedCase:
    verdicts = {reader: verdict for reader in case.others if (verdict := gathered.verdicts.get((case.id, reader)))}
    grades = {
        CASE_PIRADS: {reader: score for reader, score in record.result["pirads"].items() if score},
        "Rating of the AI's mask": {reader: verdict.rating for reader, verdict in verdicts.items() if verdict.rating},
    }
    numbers = {}
    for field in (field for team in gathered.teams for field in team.review.protocol.fields):
        given: dict[str, Any] = {reader: verdict.own_answers.get(field.name) for reader, verdict in verdicts.items()}
        if field.kind == "choice":
            grades[field.name] = {
                reader: field.choices.index(answer) for reader, answer in given.items() if answer in field.choices
            }
        elif field.kind == "number":
            numbers[field.name] = {
                reader: answer for reader, answer in given.items() if isinstance(answer, int | float)
            }
    result = record.result
    outside_review = [reader for reader in case.others if reader not in verdicts]
    made = as_far_as_known(result["made"], outside_review, result["pairs"], declared)
    return AgreedCase(case.id, patient, result["pairs"], made, grades, numbers, result.get("seen", False))


def _ai_was_not_asked_for_lesions(records: Sequence[Record]) -> bool:
    """Judged over the whole cohort, so that a miss in one case still counts."""
    rows = [
        row
        for record in records
        for row in record.result.get("pairs", ())
        if (row["name"], row["second"]) == ("tumor", AI)
    ]
    drew_some = any(row.get("prediction_ml") for row in rows)
    return bool(rows) and not drew_some and not any(record.result.get("ai_reads_lesions") for record in records)


def _without_ai_lesions(case: AgreedCase) -> AgreedCase:
    return replace(case, rows=[row for row in case.rows if (row["name"], row["second"]) != ("tumor", AI)])


def _notes(cases: Sequence[AgreedCase], has_ai: bool, read_once: int, failed: int) -> Iterator[str]:
    if read_once:
        yield f"Cases left out, since only one reader has a mask of them: {read_once}."
    if failed:
        yield f"Cases left out, since their masks could not be compared: {failed}."
    if has_ai and (missing := sum(AI not in case.made for case in cases)):
        yield f"Cases in which the AI gave no usable mask, which counts as an empty one: {missing}."
    if (seen := sum(case.seen for case in cases)) == len(cases):
        yield "The AI trained on every scan, so its figures do not show how it does on new ones."
    elif seen:
        yield f"The AI trained on {seen} of the {len(cases)} scans. Its figures leave those out."


def _unscored(records: Sequence[Record]) -> list[str]:
    """Only in a study that scores its lesions."""
    scores = [score for record in records for score in record.result.get("pirads", {}).values()]
    if None in scores and set(scores) - {None, 1}:
        return [f"Readings left out of the kappa of a case's PI-RADS, since they lack a score: {scores.count(None)}."]
    return []


def _chosen(gathered: ReaderMasks, options: BatchAgreeOptions) -> Cohort:
    sources = [Path(folder).absolute() for folder in Option.values(options.cohort)]
    if Path(options.output).resolve() in {Path(folder).resolve() for folder in (*sources, options.ai or sources[0])}:
        raise InputError(f"{private(options.output)} holds masks to compare. Choose another folder for the results.")
    cases = []
    for case in gathered.cases.values():
        if len(case.others) < 2:
            continue
        verdicts = {reader: gathered.verdicts.get((case.id, reader)) for reader in case.others}
        cases.append(
            replace(case, columns={reader: verdict.drawn if verdict else "" for reader, verdict in verdicts.items()})
        )
    if not cases:
        raise InputError(
            f"No case has masks by two readers (found: {', '.join(gathered.readers) or 'no reader'}). Give a review in "
            "which two have accepted the same cases, or a folder for each reader with files of the same names."
        )
    return Cohort(sources[0], cases)


def _settled_legends(options: BatchAgreeOptions, gathered: ReaderMasks, cases: Sequence[Case]) -> SourceLegends:
    organ = options.organ or (gathered.teams[0].review.organ if gathered.teams else None)
    declared = legends_by_source(options.labels, [*gathered.readers, AI], organ)
    samples = {AI: samples_of((case.prediction for case in cases if case.prediction), declared.get(AI))}
    for reader in [] if organ else gathered.readers:
        paths = (case.others[reader] for case in cases if reader in case.others)
        samples[reader] = samples_of(paths, declared.get(reader))
    return settle_legends(samples, declared, [AI], organ)


def _flat(row: Row) -> Row:
    counts = row.get("lesions", {}) | ({"shared": len(row["lesions"]["shared"])} if "lesions" in row else {})
    return {key: value for key, value in row.items() if key != "lesions"} | {
        f"lesions_{key}": count for key, count in counts.items()
    }


@task(BatchAgreeOptions)
def batch_agree(options: BatchAgreeOptions, progress: Progress) -> BatchResult:
    """Of a blind reading, the mask and answers from before the AI's mask was shown are the ones that count."""
    check_unpaired(options)
    gathered = reader_masks(options)
    cohort = open_batch(options, _TABLE, PAGE_NAME, cohort=_chosen(gathered, options))
    cases = with_earlier_cases(cohort.cases, cohort.named(options.only), Path(options.output))
    legends = _settled_legends(options, gathered, cases)
    options = replace(options, organ=legends.organ)
    work = AgreeWork(options, any(case.prediction for case in cases), legends)
    records = run_cases(work, cases, part_of(progress, 0, 0.8))
    failures = {record.case: record.message for record in records if record.status != "ok"}
    if len(failures) == len(records):
        return BatchResult(records, work.folder)
    progress(0.8, "Working out the statistics")
    public = {case.id: case for case in public_cases(list(gathered.cases.values()), options)}
    agreed = [
        _agreed(case, public[case.id].person, record, gathered, options.made)
        for case, record in zip(cases, records, strict=True)
        if record.status == "ok"
    ]
    notes = list(_notes(agreed, work.has_ai, len(gathered.cases) - len(cohort.cases), len(failures)))
    notes += [*_unscored(records), *origin_notes(agreed), *dropped_notes(records)]
    if waiting := len(cohort.cases) - len(cases):
        notes.append(f"Cases left out, since they have not been run: {waiting}.")
    if _ai_was_not_asked_for_lesions(records):
        agreed = list(map(_without_ai_lesions, agreed))
        notes.append("The AI's masks hold no lesion in any case, so only the readers are compared on lesions.")
    agreement = CohortAgreement(agreed, options.margin)
    document = agreement_document(options.title, agreement, options, failures, notes)
    known = {case.id: case for case in (cases if waiting else gathered.cases.values())}
    readings = None if Option.values(options.cohort)[1:] else Readings.of(cohort.source, known, bool(waiting))
    rows = list(map(_flat, agreement.rows))
    write_table(work.folder / _TABLE, rows)
    report = write_document(with_readings(document, readings), work.folder, {_TABLE: rows})
    details = {"report": str(report), "readers": gathered.readers, **agreement.summary, "notes": notes}
    details |= settle_consensus(options, agreed, public, legends, part_of(progress, 0.85, 1))
    details |= {"readings": readings.summary} if readings else {}
    return BatchResult(of_named_cases(records, options), work.folder, cast(BatchDetails, details), records)
