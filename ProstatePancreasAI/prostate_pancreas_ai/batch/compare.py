"""Compare a whole cohort's predictions with its manual masks, and write the report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..anatomy.legend import Legend
from ..anatomy.legend_option import legends_by_source
from ..cohort.case import Case, Cohort
from ..cohort.case_rows import public_message
from ..core.errors import InputError, private
from ..core.progress import Progress, part_of
from ..core.task import task
from ..imaging.segments import Mask, Segment, Segmentation
from ..measure.comparison import SIDES, Comparison, compare_segmentations
from ..measure.legend_doubts import LegendNeeded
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
from .source_legends import SourceLegends, samples_of, settle_legends
from .work import Work

_NO_PREDICTION = "There is no prediction."


def _values_of(options: MetricOptions) -> dict[str, Any]:
    return {
        field.name: getattr(options, field.name)
        for field in fields(MetricOptions)
        if field.compare and field.name != "labels"
    }


@dataclass(frozen=True)
class CompareWork(Work):
    metrics: MetricOptions
    sources: tuple[Source, ...]
    """Without their files: each case carries its own in `others`, so that a worker is sent only those."""
    nothing: tuple[Segment, ...]
    """What stands in for a missing prediction."""
    legends: SourceLegends

    def inputs(self, case: Case) -> dict[str, Path]:
        files = {"mask": case.mask, "image": case.image}
        files |= {f"prediction {at}": case.others.get(source.name) for at, source in enumerate(self.sources, 1)}
        return {role: path for role, path in files.items() if path}

    def settings(self, case: Case) -> dict[str, Any]:
        metrics = _values_of(self.metrics) | self.legends.as_setting({"reference": case.mask, **case.others})
        about_sources = [(source.name, source.models) for source in self.sources]
        context: dict[str, Any] = {
            "series": case.series,
            "sources": about_sources,
            "names": [segment.name for segment in self.nothing],
        }
        context["drawn"] = case.columns.get(DRAWN_COLUMN)
        return metrics | context | {"software": __version__}

    def comparison(self, case: Case, source: str) -> tuple[Comparison, str]:
        """A prediction that is absent or unusable is scored as empty, so that failing never improves a summary.

        A doubt about the reference, or about what the labels mean, is no fault of the prediction, and fails the case.
        """
        if case.mask is None:
            raise InputError("It has no manual mask.")
        path = case.others.get(source)
        prediction = None
        problem = _NO_PREDICTION
        try:
            prediction = self.legends.read(source, path) if path else None
        except InputError as error:
            problem = public_message(error, case)
        reference = self.legends.read("reference", case.mask, prediction.grid if prediction else None)
        try:
            if prediction:
                return compare_segmentations(reference, prediction, self.metrics, in_cohort=True), ""
        except InputError as error:
            is_reference_misplaced = isinstance(error, Misplaced) and error.side == "reference"
            if isinstance(error, PairingInDoubt | LegendNeeded) or is_reference_misplaced:
                raise
            problem = public_message(error, case)
        empty = Segmentation(reference.grid, self.nothing)
        return compare_segmentations(reference, empty, self.metrics, in_cohort=True), self.batch.fit_advice(problem)

    def run(self, case: Case) -> Record:
        outcomes = {}
        unusable = []
        for source in self.sources:
            comparison, problem = self.comparison(case, source.name)
            outcomes[source.name] = outcome_of(case, comparison, problem, source.seen)
            if problem and source.name in case.others:
                unusable.append(problem)
        return Record(case.id, "failed" if unusable else "ok", "".join(unusable[:1]), {"sources": outcomes})


def _declared(options: BatchCompareOptions, cohort: Cohort, sources: list[Source]) -> dict[str, Legend]:
    """By source. One for `prediction` serves every folder that has none of its own."""
    names = [source.name for source in sources]
    given = legends_by_source(options.labels, list(dict.fromkeys([*SIDES, *names])), options.organ)
    legends = {"reference": given.get("reference") or cohort.legend}
    for source in sources:
        own = given.get(source.name)
        legends[source.name] = own if own and not own.is_shared else given.get("prediction")
    return {name: legend for name, legend in legends.items() if legend}


def _work_for(options: BatchCompareOptions, cohort: Cohort, cases: list[Case], sources: list[Source]) -> CompareWork:
    declared = _declared(options, cohort, sources)
    samples = {source.name: samples_of(source.files.values(), declared.get(source.name)) for source in sources}
    predicted = [mask for masks in samples.values() for mask in masks]
    samples["reference"] = samples_of((case.mask for case in cases if case.mask), declared.get("reference"))
    models = [] if options.pairs else [source.name for source in sources]
    legends = settle_legends(samples, declared, models, options.organ)
    metrics = replace(MetricOptions(**_values_of(options)), organ=legends.organ)
    # A missing prediction is scored under the names of those that are there.
    named = [segment for segment in predicted[0].without_background().segments if segment.name] if predicted else []
    nothing = tuple(replace(segment, mask=Mask.union([]), tags={}) for segment in named)
    light = tuple(replace(source, files={}, failures={}, notes=()) for source in sources)
    return CompareWork(options, metrics, light, nothing, legends)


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
    work = _work_for(options, cohort, cases, sources)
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
        Readings.of(review, {case.id: case for case in chosen}, len(chosen) < len(cohort.cases)) if is_review else None
    )
    details = write_cohort_report(
        work.folder,
        options.title,
        cases,
        records,
        work.metrics,
        lambda case, source: work.comparison(case, source)[0],
        readings,
        notes,
    )
    return BatchResult(of_named_cases(outcomes, options), work.folder, details, outcomes)
