"""The report: one HTML file that needs nothing else."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .. import __version__
from ..cohort.cases import Case
from ..core.files import write_text
from ..core.statistics import RESAMPLES, Estimate, format_estimate, format_number, format_p
from ..core.structures import title_of
from ..figures.charts import draw_charts
from ..figures.overlay import overlay
from ..measure.meaning import mask_of
from ..measure.metrics import METRICS, Metric
from ..tasks.compare import Comparison
from ..tasks.options.compare import MetricOptions
from .figures import structure_charts
from .methods import how_masks_were_made, warnings_about
from .outcome import Outcome, scan_for
from .summary import Record, Row, apart_by_training, by_structure_and_source, result_rows, summarise

REFERENCE_COLOR, PREDICTION_COLOR = "#56b4e9", "#e69f00"
ComparisonOf = Callable[[Case, str], Comparison]
"""Compares a case with one source again, for its picture."""
_WORST_SHOWN, _STRUCTURES_CHARTED = 6, 12
_HEADLINE = ("dice", "surface_dice", "hd_percentile_mm", "assd_mm", "volume_difference_ml")
_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


@dataclass(frozen=True)
class Results:
    cases: Sequence[Case]
    records: Sequence[Record]

    @cached_property
    def rows(self) -> list[Row]:
        return result_rows(self.cases, self.records)

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self.rows, self.records)

    @property
    def outcomes(self) -> list[dict[str, Outcome]]:
        return [record["sources"] for record in self.records if "sources" in record]

    @property
    def notes(self) -> list[str]:
        return warnings_about(self.outcomes)


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(content).decode()}"


def _overlay(case: Case, comparison: Comparison, row: Row) -> str:
    pair = next(pair for pair in comparison.pairs if pair.name == row["name"])
    outlines = [
        (mask_of(comparison.reference, pair.reference), REFERENCE_COLOR),
        (mask_of(comparison.prediction, pair.prediction), PREDICTION_COLOR),
    ]
    worst = np.array(row["worst_position_lps"])
    return _data_url(overlay(scan_for(case, comparison), comparison.reference.grid, outlines, worst), "png")


def _worst(results: Results, scored: list[Row], comparison_of: ComparisonOf) -> list[tuple[Row, str]]:
    """The worst structure of each case; or, for a single case, its worst structures."""
    worst: dict[str, Row] = {}
    for row in sorted(scored, key=lambda row: row["dice"]):
        worst.setdefault(row["case"] if len(results.cases) > 1 else row["name"], row)
    cases = {case.id: case for case in results.cases}
    shown = [(row, cases[row["case"]]) for row in list(worst.values())[:_WORST_SHOWN]]
    return [(row, _overlay(case, comparison_of(case, row["source"]), row)) for row, case in shown]


def _charts(scored: list[Row]) -> dict[str, dict[str, str]]:
    """For each structure, its charts in each format. Of a whole body's structures, those that most cases have."""
    groups = by_structure_and_source(scored)
    commonest = sorted(groups, key=lambda name: -sum(map(len, groups[name].values())))[:_STRUCTURES_CHARTED]
    drawn = {}
    for name in (name for name in groups if name in commonest):
        charts = structure_charts({source: apart_by_training(rows)[0] for source, rows in groups[name].items()})
        drawn[name] = {kind: _data_url(draw_charts(charts, kind), kind) for kind in _MEDIA_TYPES}
    return drawn


def _shown_metrics(rows: list[Row], options: MetricOptions) -> list[Metric]:
    repeated = "hd95_mm" if options.percentile == 95 else ""
    return [metric for key, metric in METRICS.items() if key != repeated and any(key in row for row in rows)]


def _estimate(entry: Estimate | None, digits: int = 3, signed: bool = False) -> str:
    return format_estimate(entry, digits, signed) if entry else ""


def _number(value: object, digits: int = 3) -> str:
    return format_number(value, digits) if isinstance(value, int | float) else "n/a"


def _environment(options: MetricOptions) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "estimate": _estimate,
        "number": _number,
        "p": lambda value: "n/a" if value is None else format_p(value),
        "structure": title_of,
        "heading": lambda metric: metric.heading(options.tolerance_mm, options.percentile),
    }
    return environment


def write_report(path: Path, title: str, results: Results, options: MetricOptions, comparison_of: ComparisonOf) -> None:
    rows = [row for row in results.rows if row["name"]]
    scored = [row for row in rows if row.get("dice") is not None]
    metrics = _shown_metrics(rows, options)
    problems = dict.fromkeys((row["case"], row["source"], row["problem"]) for row in results.rows if row["problem"])
    template = _environment(options).get_template("report.html")
    page = template.render(
        title=title,
        case_count=len(results.cases),
        patient_count=len({case.person for case in results.cases}),
        notes=results.notes,
        summary=results.summary,
        rows=rows,
        metrics=metrics,
        headline=[METRICS[key] for key in _HEADLINE],
        further=[metric for metric in metrics if metric.pooling and metric.key not in _HEADLINE],
        problems=list(problems),
        charts=_charts(scored) if len(results.cases) > 1 else {},
        worst=_worst(results, scored, comparison_of),
        how_made=how_masks_were_made(results.outcomes),
        options=options,
        version=__version__,
        resamples=RESAMPLES,
        colors=(REFERENCE_COLOR, PREDICTION_COLOR),
    )
    write_text(path, page)
