"""The folder that measuring a case writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.files import write_bytes, write_json
from ..core.table import write_table
from ..core.workbook import WORKBOOK, Rows, write_workbook
from ..figures.case import case_figure
from ..figures.case_report import case_report
from ..figures.sector_map import sector_map
from ..imaging.alignment import on_own_region
from ..imaging.formats.segment_files import write_segmentation
from ..measure.dictionary import dictionary_rows
from .measure_result import MeasureResult
from .options.measure import MASK_NAME, MeasureOptions
from .outputs import finish_folder

REPORT_NAME = "report.pdf"
SETTINGS_NAME = "radiomics_settings.json"
TABLES = ("patients.csv", "structures.csv", "lesions.csv", "radiomics.csv", "dictionary.csv")
FILES = (*TABLES, WORKBOOK, MASK_NAME, REPORT_NAME, SETTINGS_NAME, "figure.png", "sector_map.svg")
_SETTINGS_VERSION = 1
_LEAST_LESION_COLUMNS = ("name", "volume_ml", "longest_axial_mm", "short_axis_mm")


def write_tables(
    folder: Path, tables: Mapping[str, Rows], own_columns: Sequence[str] = (), with_workbook: bool = True
) -> list[str]:
    """Those that have rows, and their dictionary. Returns their names. The table of lesions stays even if empty."""
    kept = {name: rows for name, rows in tables.items() if rows or name == "lesions.csv"}
    described = []
    for name, rows in kept.items():
        write_table(folder / name, rows, _LEAST_LESION_COLUMNS)
        described += dictionary_rows(name, dict.fromkeys(key for row in rows for key in row), own_columns)
    write_table(folder / "dictionary.csv", described)
    if not with_workbook:
        return [*kept, "dictionary.csv"]
    headed = {name: rows or [dict.fromkeys(_LEAST_LESION_COLUMNS)] for name, rows in kept.items()}
    write_workbook(folder, headed | {"dictionary.csv": described})
    return [*kept, "dictionary.csv", WORKBOOK]


def write_radiomics_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    write_json(folder / SETTINGS_NAME, {"format_version": _SETTINGS_VERSION, **settings})


def _pictures(result: MeasureResult, options: MeasureOptions) -> dict[str, bytes]:
    found = result.measurements
    view = result.view
    pictures = {REPORT_NAME: case_report(view, found, result.summary(), options.case or options.name)}
    if options.case:
        return pictures  # in a batch, the report's own pictures are enough
    pictures["figure.png"] = case_figure(view)
    if any(sectors := [lesion.sectors for lesion in found.lesions]):
        pictures["sector_map.svg"] = sector_map(sectors, "svg")
    return pictures


def write_folder(result: MeasureResult, options: MeasureOptions, folder: Path) -> None:
    found = result.measurements
    radiomics = result.radiomics
    pictures = _pictures(result, options) if options.report else {}
    tables = {
        "patients.csv": [result.patient],
        "structures.csv": [structure.row() for structure in found.structures],
        "lesions.csv": [lesion.row() for lesion in found.lesions],
        "radiomics.csv": radiomics.rows if radiomics else [],
    }
    written = [*write_tables(folder, tables, with_workbook=not options.case), *pictures]
    for name, content in pictures.items():
        write_bytes(folder / name, content)
    if radiomics:
        written.append(SETTINGS_NAME)
        write_radiomics_settings(folder, radiomics.settings)
    if options.mask is None or options.save_mask:
        written.append(MASK_NAME)
        write_segmentation(on_own_region(result.segmentation), folder / MASK_NAME)
    finish_folder(folder, result.summary(), written, FILES)
