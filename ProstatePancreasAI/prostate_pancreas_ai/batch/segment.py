"""Segment a whole cohort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..anatomy.targets import target_of
from ..cohort.case import Case
from ..cohort.case_rows import case_columns
from ..cohort.channels import further_options, further_scans
from ..cohort.organ import organ_for
from ..core.ownership import remove_ours
from ..core.progress import Progress
from ..core.table import write_table
from ..core.task import task
from ..models.card import ModelCard
from ..models.catalogue import find_model
from ..models.defaults import default_segmenter
from ..pipelines.base import Pipeline
from ..pipelines.registry import open_segmenter
from ..tasks.options.segment import SegmentOptions
from .options import BatchSegmentOptions
from .records import Record, defaults_of
from .run import BatchResult, open_batch, run_cohort
from .tables import cut_off_column, outcome_columns
from .work import TaskWork, behaviour_of


@dataclass(frozen=True)
class SegmentWork(TaskWork):
    with_uncertainty: bool = False
    model_inputs: tuple[str, ...] = ()

    def arguments(self, case: Case) -> dict[str, Any]:
        return super().arguments(case) | further_options(case, self.model_inputs)

    def inputs(self, case: Case) -> dict[str, Path]:
        further = {name: path for name, path in further_scans(case).items() if name in self.model_inputs}
        return super().inputs(case) | further

    def _uncertainty(self, case: Case) -> Path:
        """In a folder apart, where it cannot pass for a mask."""
        suffix = self.suffix if self.suffix in (".nii.gz", ".nii", ".mha") else ".nrrd"
        return self.folder / "uncertainty" / f"{case.file_stem}{suffix}"

    def settings(self, case: Case) -> dict[str, Any]:
        settings = {name: value for name, value in super().settings(case).items() if name != "channels"}
        return settings | ({"uncertainty": True} if self.with_uncertainty else {})

    def clear(self, case: Case) -> None:
        super().clear(case)
        remove_ours(self._uncertainty(case))

    def run(self, case: Case) -> Record:
        uncertainty = self._uncertainty(case) if self.with_uncertainty else None
        outputs: dict[str, Any] = {"output": self.target(case), "uncertainty": uncertainty, "overwrite": True}
        summary = self.task(**self.arguments(case) | outputs).run().summary()
        if uncertainty is None:
            remove_ours(self._uncertainty(case))
        return Record(case.id, "ok", result=summary)


def _inner_cards(pipeline: Pipeline) -> Iterator[ModelCard]:
    for part in getattr(pipeline, "parts", ()):
        if part.leaves != [part]:
            yield part.card
            yield from _inner_cards(part)


def deciding_cards(pipeline: Pipeline) -> list[ModelCard]:
    """Its own, its networks', and those of the ensembles in between, which hold thresholds of their own."""
    return [pipeline.card, *(leaf.model.card for leaf in pipeline.leaves), *_inner_cards(pipeline)]


def segment_work(options: BatchSegmentOptions, organ: str, progress: Progress) -> SegmentWork:
    with defaults_of(options.output):
        pipeline = open_segmenter(organ, options.model or default_segmenter(target_of(organ)))
    pipeline.load(options.download, progress)
    # A cohort's mask is the one to judge the result by, so it must not guide it.
    unused = {"mask", "adc", "high_b"} - set(pipeline.main.card.inputs)
    fixed = dict.fromkeys(unused) | {
        "channels": (),
        "organ": organ,
        "model": find_model(options.model).key if options.model else None,
    }
    models = behaviour_of(deciding_cards(pipeline))
    checksums = tuple(identity["sha256"] for identity in pipeline.identities)
    inputs = tuple(pipeline.main.card.inputs)
    return SegmentWork(
        options, SegmentOptions, options.suffix, fixed, models, options.uncertainty, inputs, checksums=checksums
    )


def _row(case: Case, record: Record, work: SegmentWork) -> dict[str, Any]:
    prediction = {"prediction": work.as_recorded(record).output(case).name if record.status == "ok" else ""}
    outcome = {"status": record.status, "message": "", "confidence": None} | outcome_columns(record)
    return case_columns(case, work.folder) | prediction | outcome | cut_off_column(record)


def _write_cases(work: SegmentWork, cases: list[Case], records: list[Record]) -> None:
    write_table(work.folder / "cases.csv", [_row(*pair, work) for pair in zip(cases, records, strict=True)])


@task(BatchSegmentOptions)
def batch_segment(options: BatchSegmentOptions, progress: Progress) -> BatchResult:
    """Write one mask for each case, and cases.csv with the volumes. A second call does only what is missing."""
    cohort = open_batch(options, "cases.csv")
    organ = organ_for(cohort, options.organ, options.model)
    work = segment_work(options, organ, progress)
    result = run_cohort(work, cohort, progress, partial(_write_cases, work))
    return replace(result, details={"organ": organ, **result.details})
