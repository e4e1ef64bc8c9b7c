"""The report: one HTML file that needs nothing else."""

import base64
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .. import __version__
from ..cohort.cases import Case
from ..core.errors import InputError
from ..core.files import write_text
from ..core.statistics import RESAMPLES, format_estimate
from ..core.structures import ORGANS
from ..imaging.reading import read_volume
from ..measure.meaning import mask_of
from ..tasks.compare import CompareOptions, Comparison
from .figures import AI_COLOR, MANUAL_COLOR, overlay, structure_plots
from .summary import Row, result_rows, summarise

_WORST_SHOWN = 6


def _estimate(entry: Any, digits: int = 3) -> str:
    return format_estimate(entry, digits) if entry else ""


def _number(value: Any, digits: int = 3) -> str:
    return f"{value:.{digits}f}" if isinstance(value, int | float) else "n/a"


def _overlay(case: Case, comparison: Comparison, row: Row) -> bytes:
    scan = None
    is_ct = any(pair.name == ORGANS["pancreas"].whole for pair in comparison.pairs)
    # Without a readable scan the outlines are still worth seeing.
    with suppress(InputError):
        scan = read_volume(case.image, "CT" if is_ct else "MR", case.series) if case.image else None
    pair = next(pair for pair in comparison.pairs if pair.name == row["name"])
    outlines = [
        (mask_of(comparison.reference, pair.reference), MANUAL_COLOR),
        (mask_of(comparison.prediction, pair.prediction), AI_COLOR),
    ]
    return overlay(scan, comparison.reference.grid, outlines, np.array(row["worst_position_lps"]))


def write_report(
    path: Path,
    title: str,
    cases: list[Case],
    records: list[dict[str, Any]],
    rows: list[Row],
    summary: dict[str, Any],
    options: CompareOptions,
    comparison_of: Callable[[Case, str], Comparison],
) -> None:
    scored = [row for row in rows if row.get("dice") is not None]
    plotted: dict[str, dict[str, list[Row]]] = {}
    for row in scored:
        plotted.setdefault(row["name"], {}).setdefault(row["source"], []).append(row)
    worst: dict[str, Row] = {}
    for row in sorted(scored, key=lambda row: row["dice"]):
        worst.setdefault(row["case"] if len(cases) > 1 else row["name"], row)
    by_id = {case.id: case for case in cases}
    shown = [(row, by_id[row["case"]]) for row in list(worst.values())[:_WORST_SHOWN]]
    made_by = {
        (source, model) for r in records for source, one in r.get("sources", {}).items() for model in one["made_by"]
    }

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "estimate": _estimate,
        "number": _number,
        "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
    }
    page = environment.get_template("report.html").render(
        title=title,
        case_count=len(cases),
        patient_count=len({case.person for case in cases}),
        summary=summary,
        rows=[row for row in rows if row["name"]],
        problems=list(dict.fromkeys((row["case"], row["source"], row["problem"]) for row in rows if row["problem"])),
        plots={name: structure_plots(sources) for name, sources in plotted.items()} if len(cases) > 1 else {},
        worst=[(row, _overlay(case, comparison_of(case, row["source"]), row)) for row, case in shown],
        made_by=sorted(made_by),
        options=options,
        version=__version__,
        resamples=RESAMPLES,
        colors=(MANUAL_COLOR, AI_COLOR),
    )
    write_text(path, page)


def write_pair_report(path: Path, comparison: Comparison, image: Path | None = None) -> None:
    cases = [Case("1", image)]
    records = [
        {"sources": {"prediction": {"structures": comparison.structures, "problem": "", "made_by": comparison.made_by}}}
    ]
    rows = result_rows(cases, records)
    write_report(
        path,
        "Comparison of two masks",
        cases,
        records,
        rows,
        summarise(rows, records),
        comparison.options,
        lambda *_: comparison,
    )
