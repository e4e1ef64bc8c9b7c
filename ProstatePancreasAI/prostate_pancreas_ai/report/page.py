"""The report of a comparison, for one pair of masks or a cohort."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ..anatomy.structures import title_of
from ..cohort.case import Case
from ..core.statistics import format_number, format_p
from ..core.wording import counted
from ..figures.overlay import overlay
from ..measure.comparison import Comparison
from ..measure.meaning import mask_of
from ..measure.metrics import METRICS, Metric
from ..measure.options import MetricOptions
from .charts import MOST_STRUCTURES, structure_charts
from .document import INTERVALS, Column, Document, Figure, Part, Picture, Section, Table
from .methods import LESION_RULE, how_compared, how_masks_were_made, how_resampled, warnings_about
from .outcome import Outcome, scan_for
from .summary import Record, Row, apart_by_training, by_structure_and_source, result_rows, summarise

REFERENCE_COLOR = "#56b4e9"
PREDICTION_COLOR = "#e69f00"
ComparisonOf = Callable[[Case, str], Comparison]
"""Compares a case with one source again, for its picture."""
_WORST_SHOWN = 6
_HEADLINE = ("dice", "surface_dice", "hd_percentile_mm", "assd_mm", "volume_difference_ml")
_WHAT = (Column("structure", "Structure"), Column("source", "Source"))
_COUNTS = (
    Column("cases", "Scored"),
    Column("missed", "Missed", alarming=True),
    Column("spurious", "Spurious", alarming=True),
    Column("both_empty", "Empty in both"),
)
_FAULTS = {"missed": "Missed", "spurious": "Spurious", "both_empty": "Empty in both"}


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

    @property
    def patients(self) -> int:
        return len({case.person for case in self.cases})


def metric_columns(metrics: Iterable[Metric], options: MetricOptions, pooled: bool) -> list[Column]:
    columns = []
    for metric in metrics:
        heading = metric.heading(options.tolerance_mm, options.percentile)
        statistic = f", {metric.pooling.name}" if pooled and metric.pooling else ""
        columns.append(Column(metric.key, heading + statistic, metric.digits))
    return columns


def _picture(case: Case, comparison: Comparison, row: Row, is_cohort: bool) -> Picture:
    pair = next(pair for pair in comparison.pairs if pair.name == row["name"])
    outlines = [
        (mask_of(comparison.reference, pair.reference), REFERENCE_COLOR),
        (mask_of(comparison.prediction, pair.prediction), PREDICTION_COLOR),
    ]
    scan = scan_for(case, comparison)
    worst = np.array(row["worst_position_lps"])
    files = {kind: overlay(scan, comparison.reference.grid, outlines, worst, kind=kind) for kind in ("png", "svg")}
    fault = "" if row["status"] == "ok" else f", {row['status']}"
    caption = f"{title_of(row['name'])} ({row['source']}): Dice {format_number(row['dice'])}{fault}."
    return Picture(f"worst-{case.file_stem}-{row['name']}", f"{case.id}, {caption}" if is_cohort else caption, files)


def _worst(results: Results, scored: list[Row], comparison_of: ComparisonOf) -> list[Part]:
    """The worst structure of each case; or, for a single case, its worst structures."""
    worst: dict[str, Row] = {}
    is_cohort = len(results.cases) > 1
    for row in sorted(scored, key=lambda row: row["dice"]):
        worst.setdefault(row["case"] if is_cohort else row["name"], row)
    cases = {case.id: case for case in results.cases}
    shown = [(row, cases[row["case"]]) for row in list(worst.values())[:_WORST_SHOWN]]
    key = "Axial slices through the largest surface distance. The reference is blue, and the prediction orange."
    return [
        key if shown else "",
        *(_picture(case, comparison_of(case, row["source"]), row, is_cohort) for row, case in shown),
    ]


def _figures(scored: list[Row]) -> list[Part]:
    """Of a whole body's structures, those that most cases have."""
    groups = by_structure_and_source(scored)
    commonest = sorted(groups, key=lambda name: -sum(map(len, groups[name].values())))[:MOST_STRUCTURES]
    return [
        Figure(
            name,
            f"{title_of(name)}: Dice of each case, and Bland-Altman plot of the volume.",
            structure_charts({source: apart_by_training(rows)[0] for source, rows in sources.items()}),
        )
        for name, sources in groups.items()
        if name in commonest
    ]


def _worded(entry: Row) -> Row:
    source = f"{entry['source']}{' (training scans)' if entry['seen'] else ''}"
    return (
        entry | entry["metrics"] | entry.get("lesions", {}) | {"structure": title_of(entry["name"]), "source": source}
    )


def _summaries(results: Results, metrics: list[Metric], options: MetricOptions) -> list[Part]:
    judged = [_worded(structure) for structure in results.summary["structures"]]
    seen = [_worded(structure) for structure in results.summary["seen_structures"]]
    pooled = len(results.cases) > 1
    headline = [*_WHAT, *_COUNTS, *metric_columns(map(METRICS.__getitem__, _HEADLINE), options, pooled)]
    further = [metric for metric in metrics if metric.pooling and metric.key not in _HEADLINE]
    others = metric_columns([metric for metric in further if not metric.needs_gland], options, pooled)
    thirds = metric_columns([metric for metric in further if metric.needs_gland], options, pooled)
    lesions = [
        Column("hits", "Found"),
        Column("misses", "Missed"),
        Column("false_positives", "False positives"),
        Column("average_precision", "Average precision"),
    ]
    flatter = "Scans seen in training. These flatter the model, so the other tables and the figures leave them out."
    return [
        Table("agreement", "Agreement with the reference.", headline, judged, INTERVALS),
        Table("training-scans", flatter, headline, seen),
        Table("further-metrics", "Further metrics.", [*_WHAT, *others], judged),
        Table("thirds", "By third of the gland.", [*_WHAT, *thirds], [row for row in judged if "dice_apex" in row]),
        Table("lesions", "Lesions.", [*_WHAT, *lesions], [row for row in judged if "hits" in row]),
    ]


def _paired(results: Results) -> Table:
    columns = [
        Column("structure", "Structure"),
        Column("difference", "Difference"),
        Column("cases", "Cases"),
        Column("dice_difference", "Mean Dice difference", signed=True),
        Column("second_better", "Better"),
        Column("second_worse", "Worse"),
        Column("p", "Wilcoxon p"),
    ]
    rows = []
    for pair in results.summary["paired"]:
        difference = f"{pair['second']} minus {pair['first']}{' (training scans)' if pair['seen'] else ''}"
        p = None if pair["wilcoxon_p"] is None else format_p(pair["wilcoxon_p"])
        rows.append(pair | {"structure": title_of(pair["name"]), "difference": difference, "p": p})
    return Table("paired", "Paired comparison.", columns, rows)


def _failures(results: Results) -> Table:
    problems = dict.fromkeys((row["case"], row["source"], row["problem"]) for row in results.rows if row["problem"])
    rows = [
        {
            "Case": case,
            "Source": source,
            "Cause": problem,
            "Counted as": "an empty prediction" if source else "not scored",
        }
        for case, source, problem in problems
    ]
    return Table("failures", "Failures.", [Column(key, key) for key in ("Case", "Source", "Cause", "Counted as")], rows)


def _every_case(rows: list[Row], metrics: list[Metric], options: MetricOptions) -> Table:
    worded = []
    for row in rows:
        case = f"{row['case']}{' (training scan)' if row['seen'] else ''}"
        worded.append(
            row | {"case": case, "structure": title_of(row["name"]), "remark": _FAULTS.get(row["status"], "")}
        )
    columns = [Column("case", "Case"), *_WHAT, Column("remark", "Remark", alarming=True)]
    return Table(
        "every-case", "Every case.", [*columns, *metric_columns(metrics, options, False)], worded, is_folded=True
    )


def _methods(results: Results, options: MetricOptions) -> str:
    summary = results.summary
    has_thirds = any("dice_apex" in structure["metrics"] for structure in summary["structures"])
    sentences = [
        how_compared(options, "the reference mask's"),
        *how_masks_were_made(results.outcomes),
        "Added path length is the axial outline of the reference mask that the predicted outline lacks.",
        "Apex, middle and base are thirds of the axial slices that hold the reference gland." if has_thirds else "",
        LESION_RULE if any("lesions" in structure for structure in summary["structures"]) else "",
        "A missed or spurious structure, and a prediction that was absent or unusable, counts as Dice 0 and as a "
        "distance worse than any other, which is why distances are given as medians. A structure empty in both masks "
        "is counted but not scored.",
        how_resampled(results.patients),
    ]
    if any(pair["wilcoxon_p"] is not None for pair in summary["paired"]):
        sentences.append(
            "Paired differences are tested with the two-sided Wilcoxon signed-rank test over patients, in SciPy "
            f"{scipy.__version__}, without correction for multiple tests."
        )
    return " ".join(filter(None, sentences))


def comparison_document(title: str, results: Results, options: MetricOptions, comparison_of: ComparisonOf) -> Document:
    rows = [row for row in results.rows if row["name"]]
    scored = [row for row in rows if row.get("dice") is not None]
    repeated = "hd95_mm" if options.percentile == 95 else ""
    metrics = [metric for key, metric in METRICS.items() if key != repeated and any(key in row for row in rows)]
    failures = _failures(results)
    lead = f"{counted(len(results.cases), 'case')} of {counted(results.patients, 'patient')}."
    if failed := {row["Case"] for row in failures.rows}:
        lead += f" {len(failed)} with a failure, of which {results.summary['not_scored']} could not be scored."
    sections = [
        Section("Results", [*_summaries(results, metrics, options), _paired(results), failures]),
        Section("Figures", _figures(scored) if len(results.cases) > 1 else []),
        Section("Worst disagreements", _worst(results, scored, comparison_of)),
        Section("Cases", [_every_case(rows, metrics, options)]),
    ]
    return Document(title, lead, sections, [_methods(results, options)], results.notes)
