"""The three files that a cohort's comparison ends in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..core.table import write_table
from ..tasks.options.compare import MetricOptions
from .page import ComparisonOf, Results, write_report
from .summary import Record, summary_rows

FILES = ("results.csv", "summary.csv", "report.html")


def write_cohort_report(
    folder: Path,
    title: str,
    cases: Sequence[Case],
    records: Sequence[Record],
    options: MetricOptions,
    comparison_of: ComparisonOf,
) -> dict[str, Any]:
    """Returns the summary."""
    results_path, summary_path, report_path = (folder / name for name in FILES)
    results = Results(cases, records)
    flat = [{key: value for key, value in row.items() if not isinstance(value, list | dict)} for row in results.rows]
    write_table(results_path, flat)
    write_table(summary_path, summary_rows(results.summary))
    write_report(report_path, title, results, options, comparison_of)
    return {"report": str(report_path), **results.summary, "notes": results.notes}
