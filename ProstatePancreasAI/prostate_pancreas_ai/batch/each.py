"""The batch that any task has: a folder for each case, and results.csv with the figures of its summary."""

from ..core.ownership import own_folder
from ..core.table import write_table
from .options import BatchOptions
from .run import BatchResult, open_batch, run_batch
from .tables import outcome_columns
from .work import TaskWork


def run_each(options: BatchOptions) -> BatchResult:
    with own_folder(options.output, options.paths()):
        return _run(options)


def _run(options: BatchOptions) -> BatchResult:
    cohort, work = open_batch(options, "results.csv"), TaskWork(options, options.tasks[0])
    cases = cohort.named(options.only)
    records = run_batch(work, cases, options.progress)
    if len(cases) == len(cohort.cases):
        outcomes = [outcome_columns(record) for record in records]
        # A table from an earlier batch must not lend its figures to a case that failed in this one.
        blank = dict.fromkeys(name for outcome in outcomes for name in outcome)
        rows = [{"case": case.id} | case.columns | blank | one for case, one in zip(cases, outcomes, strict=True)]
        write_table(work.folder / "results.csv", rows)
    return BatchResult(records, work.folder, {"notes": list(cohort.notes)})
