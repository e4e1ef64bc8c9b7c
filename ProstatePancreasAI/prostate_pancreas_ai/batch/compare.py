"""Compare a whole cohort's predictions with its manual masks, and write the report."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..cohort.case_rows import public_message
from ..cohort.cases import Case, Cohort
from ..core.errors import InputError, private
from ..core.progress import Progress, part_of
from ..core.task import task
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.segments import Mask, Segment, Segmentation
from ..measure.comparison import Comparison, compare_segmentations
from ..measure.options import MetricOptions
from ..measure.pairs import PairingInDoubt
from ..measure.placement import Misplaced
from ..report.outcome import outcome_of
from ..review.readings.summary import Readings
from ..review.stored.reviews import READERS
from ..review.stored.verdicts import DRAWN_COLUMN
from .compare_report import FILES, write_cohort_report
from .options import BatchCompareOptions
from .predictions import Source, prediction_sources
from .records import Record
from .run import (
    REFUSED,
    BatchResult,
    of_named_cases,
    open_batch,
    public_cases,
    run_cases,
    was_refused,
    with_earlier_cases,
)
from .work import Work

_NO_PREDICTION = "There is no prediction."


@dataclass(frozen=True)
class CompareWork(Work):
    metrics: MetricOptions
    sources: tuple[Source, ...]
    """Without their files: each case carries its own in `others`, so that a worker is sent only those."""
    nothing: tuple[Segment, ...]
    """What stands in for a missing prediction."""

    def inputs(self, case: Case) -> dict[str, Path]:
        files = {"mask": case.mask, "image": case.image}
        files |= {f"prediction {at}": case.others.get(source.name) for at, source in enumerate(self.sources, 1)}
        return {role: path for role, path in files.items() if path}

    def settings(self, case: Case) -> dict[str, Any]:
        metrics = {one.name: getattr(self.metrics, one.name) for one in fields(self.metrics) if one.compare}
        about_sources = [(source.name, source.models) for source in self.sources]
        context: dict[str, Any] = {
            "series": case.series,
            "sources": about_sources,
            "names": [one.name for one in self.nothing],
        }
        context["drawn"] = case.columns.get(DRAWN_COLUMN)
        return metrics | context | {"software": __version__}

    def comparison(self, case: Case, source: str) -> tuple[Comparison, str]:
        """A prediction that is absent or unusable is scored as empty, so that failing never improves a summary.

        A doubt about the reference, or about what the labels mean, is no fault of the prediction, and fails the case.
        """
        if case.mask is None:
            raise InputError("It has no manual mask.")
        path, prediction, problem = case.others.get(source), None, _NO_PREDICTION
        try:
            prediction = read_segmentation(path) if path else None
        except InputError as error:
            problem = public_message(error, case)
        reference = read_segmentation(case.mask, prediction.grid if prediction else None)
        try:
            if prediction:
                return compare_segmentations(reference, prediction, self.metrics, in_cohort=True), ""
        except InputError as error:
            if isinstance(error, PairingInDoubt) or (isinstance(error, Misplaced) and error.side == "reference"):
                raise
            problem = public_message(error, case)
        empty = Segmentation(reference.grid, self.nothing)
        return compare_segmentations(reference, empty, self.metrics, in_cohort=True), self.batch.fit_advice(problem)

    def run(self, case: Case) -> Record:
        outcomes, unusable = {}, []
        for source in self.sources:
            comparison, problem = self.comparison(case, source.name)
            outcomes[source.name] = outcome_of(case, comparison, problem, source.seen)
            if problem and source.name in case.others:
                unusable.append(problem)
        return Record(case.id, "failed" if unusable else "ok", "".join(unusable[:1]), {"sources": outcomes})


def _named_template(sources: list[Source]) -> tuple[Segment, ...]:
    """Empty segments with the predictions' names, so that a missing prediction is scored under those names too."""
    for path in [path for source in sources for path in source.files.values()][:5]:
        with suppress(InputError):
            named = [one for one in read_segmentation(path).segments if one.name]
            return tuple(replace(one, mask=Mask.union([]), tags={}) for one in named)
    return ()


def _chosen(cohort: Cohort, options: BatchCompareOptions) -> list[Case]:
    cases = cohort.named(options.only)
    if options.split and not any(case.split for case in cases):
        raise InputError(f"{private(cohort.source)} has no column named split. Add one, or leave out --split.")
    cases = [case for case in cases if options.split in (None, case.split)]
    if not cases:
        raise InputError(f"{private(cohort.source)} has no rows with split {options.split}.")
    if not any(case.mask for case in (cohort.cases if options.only else cases)):
        raise InputError(
            f"{private(cohort.source)} has no manual masks. Add a column named mask, or a folder named masks."
        )
    return cases


def _with_model_failures(records: list[Record], sources: list[Source]) -> Iterator[Record]:
    """A case on which a model failed is scored as a miss, and the batch says why."""
    for record in records:
        failures = [source.failures[record.case] for source in sources if record.case in source.failures]
        yield replace(record, status="failed", message=failures[0]) if failures and record.status == "ok" else record


def _files_of(case: Case, sources: list[Source]) -> Mapping[str, Path]:
    return {source.name: source.files[case.id] for source in sources if case.id in source.files}


@task(BatchCompareOptions)
def batch_compare(options: BatchCompareOptions, progress: Progress) -> BatchResult:
    """Predictions come from folders, from models, from the table's `prediction` column, or else from the
    default model.
    """
    cohort = open_batch(options, *FILES)
    named = _chosen(cohort, options)
    in_split = [case for case in cohort.cases if options.split in (None, case.split)]
    chosen = with_earlier_cases(in_split, named, Path(options.output))
    sources = prediction_sources(options, cohort, chosen, part_of(progress, 0, 0.8))
    cases = [replace(case, others=dict(_files_of(case, sources))) for case in chosen]
    given = {one.name: getattr(options, one.name) for one in fields(MetricOptions) if one.compare}
    metrics = replace(MetricOptions(**given), reference_names=options.reference_names or cohort.label_names)
    light = tuple(replace(source, files={}, failures={}, notes=()) for source in sources)
    work = CompareWork(options, metrics, light, _named_template(sources))
    start = 0.8 if any(source.models for source in sources) else 0
    outcomes = list(_with_model_failures(run_cases(work, cases, part_of(progress, start, 0.95)), sources))
    if was_refused(outcomes) and not any(record.is_settled for record in outcomes):
        return BatchResult(outcomes, work.folder, {"structures": [], "seen_structures": [], "notes": [REFUSED]})
    stand_ins = {case.id: case.patient for case in public_cases(cohort.cases, options)}
    cases = [replace(case, patient=stand_ins[case.id]) for case in cases]
    notes = [*cohort.notes, *(note for source in sources for note in source.notes)]
    if waiting := len(in_split) - len(cases):
        notes.append(f"Cases left out, since they have not been run: {waiting}.")
    progress(0.95, "Writing the report")
    records = [record.flat() for record in outcomes]
    # A reader's own table stands for their folder.
    review = cohort.source if cohort.source.is_dir() else cohort.source.parent
    is_review = cohort.source.is_dir() or review.parent.name == READERS
    readings = (
        Readings.of(review, {one.id: one for one in chosen}, len(chosen) < len(cohort.cases)) if is_review else None
    )
    details = write_cohort_report(
        work.folder,
        options.title,
        cases,
        records,
        metrics,
        lambda case, source: work.comparison(case, source)[0],
        readings,
        notes,
    )
    return BatchResult(of_named_cases(outcomes, options), work.folder, details, outcomes)
