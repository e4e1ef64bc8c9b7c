"""Set a table's markers against an outcome."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from ..cohort.data_table import DataTable, read_data_table
from ..cohort.marker_study import characteristics_in, markers_in, with_outcome
from ..cohort.outcomes import HEADINGS
from ..core.files import read_json
from ..core.progress import Progress
from ..core.task import task
from ..report.document import DOCUMENT_FILES, write_document
from ..report.markers import Analysis, ComparisonRow, MarkerRow, combination
from ..report.markers_page import cautions, markers_document
from .measure_files import SETTINGS_NAME
from .options.analyze import AnalyzeOptions
from .outputs import check_folder, finish_folder


@dataclass(frozen=True)
class AnalyzeResult:
    outcome: str
    rows: int
    patients: int
    positive: int
    markers: list[MarkerRow]
    """The logistic model, if there is one, comes last."""
    comparisons: list[ComparisonRow]
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        return {**vars(self), "software": f"ProstatePancreasAI {__version__}"}


def _about_table(table: DataTable, options: AnalyzeOptions) -> str:
    """What our own tables record of the models behind them."""
    sentences = [f"Only rows with {' and '.join(options.where)} were used."] if options.where else []
    for key, opening in (("made_by", "Each mask was"), ("scored_by", "The scores were from")):
        if (variable := table.get(key)) and (counts := Counter(filter(None, variable.texts))):
            ways = [text if len(counts) == 1 else f"{text} in {count} rows" for text, count in counts.most_common()]
            sentences.append(f"{opening} {'; '.join(ways)}.")
    settings_path = Path(options.table).with_name(SETTINGS_NAME)
    if table.get("kind") and table.get("image") and settings_path.is_file():
        library = read_json(settings_path).get("library")
        sentences.append(f"IBSI features were computed with {library}, with the settings in {SETTINGS_NAME}.")
    return " ".join(sentences)


def _lines(table: DataTable) -> list[dict[str, Any]]:
    """A patient's id may identify them, so a row goes by its line and its case."""
    return [{"line": row.line} | ({"case": row.text("case")} if "case" in row.cells else {}) for row in table.rows]


@task(AnalyzeOptions)
def analyze(options: AnalyzeOptions, progress: Progress) -> AnalyzeResult:
    """Each marker's AUC, DeLong's test between them, and a report with Table 1 and the ROC curves."""
    check_folder(options.output, DOCUMENT_FILES, options.overwrite, tuple(options.paths()))
    headings = [options.outcome or HEADINGS[0], *options.markers, *options.lower, *options.higher]
    second = None if options.outcomes is None else Path(options.outcomes)
    table = read_data_table(Path(options.table), second, headings, options.sheet).where(options.where)
    table.check_rows_are_alike()
    table, outcome = with_outcome(table, options.outcome, options.positive, options.negative)
    patients = table.patients(options.patient)
    markers, marker_notes = markers_in(table, outcome, options.markers, options.lower, options.higher)
    taken = [outcome.heading, options.patient or "", *(marker.name for marker in markers)]
    characteristics, table_notes = characteristics_in(table, options.describe, taken)
    progress(0.3, "Analyzing")
    combines = options.combine or options.select
    combined = combination(markers, outcome.truth, patients, options.select) if combines else None
    analysis = Analysis(outcome.truth, patients, markers, combined)
    notes = list(dict.fromkeys([*table.notes, *marker_notes, *table_notes, *cautions(analysis)]))
    counts = (len(patients), len(set(patients)), int(outcome.truth.sum()))
    result = AnalyzeResult(outcome.heading, *counts, analysis.rows, analysis.comparisons, notes)
    if options.output is not None:
        progress(0.6, "Writing the report")
        about = _about_table(table, options)
        write_document(
            markers_document(analysis, outcome, characteristics, _lines(table), about, notes), Path(options.output)
        )
        finish_folder(Path(options.output), result.summary(), (), ())
    return result
