"""Follow every patient of a cohort from each exam to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..anatomy.legend import Legend
from ..anatomy.legend_option import legend_of_cohort
from ..cohort.case import Case
from ..cohort.cases import read_cohort
from ..cohort.exam_pairs import BEFORE_CASE, DAYS, MATCH, exam_pairs
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.task import task
from ..report.document import PAGE_NAME
from ..report.follow_up_columns import is_follow_up_column
from ..tasks.follow_up.files import FILES, write_report
from ..tasks.options.follow_up import FollowUpOptions
from .options import BatchFollowUpOptions
from .records import Record
from .run import BatchResult, open_batch, run_cohort
from .work import TaskWork


@dataclass(frozen=True)
class FollowUpWork(TaskWork):
    series: Mapping[str, str | None] = field(default_factory=dict)
    """By exam."""
    legend: Legend | None = None

    def inputs(self, case: Case) -> dict[str, Path]:
        return case.others

    def _keywords(self, case: Case) -> dict[str, Any]:
        return self.batch.shared_with(self.task) | {
            "days": float(case.columns[DAYS]),
            "match": [text for text in case.columns.get(MATCH, "").split(";") if text.strip()],
            "before_series": self.series[case.columns[BEFORE_CASE]],
            "after_series": case.series,
            **self.fixed,
        }

    def settings(self, case: Case) -> dict[str, Any]:
        return self._keywords(case) | {"labels": self.legend.as_setting() if self.legend else []}

    def run(self, case: Case) -> Record:
        files: dict[str, Any] = dict(case.others)
        for side in ("before", "after"):
            files[side] = [files.pop(f"{side}_{name}", None) for name in ("image", "mask")]
            if None in files[side]:
                raise InputError("One of its two exams lacks an image or a mask. Fill in both columns.")
        own: dict[str, Any] = {"labels": self.legend, "output": self.target(case), "overwrite": True}
        return Record(case.id, "ok", result=self.task(**self._keywords(case) | files | own).run().summary())


def _write_tables(folder: Path, cases: Sequence[Case], records: Sequence[Record]) -> None:
    followed = []
    for case, record in zip(cases, records, strict=True):
        who = {"case": case.id, BEFORE_CASE: case.columns.get(BEFORE_CASE, ""), "patient": case.person}
        for heading, text in case.columns.items():
            if heading not in (BEFORE_CASE, DAYS, MATCH):
                who[f"cohort_{heading}" if is_follow_up_column(heading) else heading] = text
        followed.append((who | {"status": record.status, "message": record.remarks}, record.result))
    write_report(folder, followed)


@task(BatchFollowUpOptions)
def batch_follow_up(options: BatchFollowUpOptions, progress: Progress) -> BatchResult:
    """The cohort has a row for each exam. Each later exam gets a folder, and the cohort its tables and a report."""
    pairs, series = exam_pairs(read_cohort(options.cohort))
    cohort = open_batch(options, *FILES, cohort=pairs)
    shared = options.shared_with(FollowUpOptions)
    organ = shared["organ"] or cohort.organ or None
    legend = legend_of_cohort(shared["labels"], organ) or cohort.legend
    work = FollowUpWork(options, FollowUpOptions, fixed={"organ": organ}, series=series, legend=legend)
    result = run_cohort(work, cohort, progress, partial(_write_tables, work.folder))
    if result.is_refused:
        return result
    return replace(result, details=result.details | {"report": str(work.folder / PAGE_NAME)})
