"""The batch that any task has: a folder for each case, and results.csv with the figures of its summary."""

from functools import partial
from pathlib import Path

from ..cohort.case import Case
from ..core.table import write_table
from .options import BatchOptions
from .records import Record
from .run import BatchResult, open_batch, run_cohort
from .tables import outcome_columns
from .work import TaskWork


def _write_results(folder: Path, cases: list[Case], records: list[Record]) -> None:
    outcomes = [outcome_columns(record) for record in records]
    # A table from an earlier batch must not lend its figures to a case that failed in this one.
    blank = dict.fromkeys(name for outcome in outcomes for name in outcome)
    rows = [{"case": case.id} | case.columns | blank | outcome for case, outcome in zip(cases, outcomes, strict=True)]
    write_table(folder / "results.csv", rows)


def run_each(options: BatchOptions) -> BatchResult:
    cohort = open_batch(options, "results.csv")
    work = TaskWork(options, options.tasks[0])
    return run_cohort(work, cohort, options.progress, partial(_write_results, work.folder))
