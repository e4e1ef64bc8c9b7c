"""The files that a cohort's comparison ends in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from ..cohort.case import Case
from ..core.table import write_table
from ..measure.options import MetricOptions
from ..report.document import PAGE_NAME, write_document
from ..report.page import ComparisonOf, Results, comparison_document
from ..report.summary import Record, summary_rows
from ..review.readings.page import with_readings
from ..review.readings.summary import Readings
from .rows import BatchDetails

FILES = ("results.csv", "summary.csv", PAGE_NAME)


def write_cohort_report(
    folder: Path,
    title: str,
    cases: Sequence[Case],
    records: Sequence[Record],
    options: MetricOptions,
    comparison_of: ComparisonOf,
    readings: Readings | None = None,
    notes: Sequence[str] = (),
) -> BatchDetails:
    """Returns the summary."""
    results = Results(cases, records)
    flat = [{key: value for key, value in row.items() if not isinstance(value, list | dict)} for row in results.rows]
    tables = {"results.csv": flat, "summary.csv": summary_rows(results.summary)}
    for name, rows in tables.items():
        write_table(folder / name, rows)
    document = comparison_document(title, results, options, comparison_of)
    document = with_readings(replace(document, warnings=[*notes, *document.warnings]), readings)
    report_path = write_document(document, folder, tables)
    summary = {"report": str(report_path), **results.summary, "notes": [*notes, *results.notes]}
    summary |= {"readings": readings.summary} if readings else {}
    return cast(BatchDetails, summary)
