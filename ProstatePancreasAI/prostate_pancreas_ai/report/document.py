"""A report as a paper has it: sections with numbered tables and figures, on one page that needs nothing else."""

import base64
import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..core.files import safe_name, write_bytes, write_text
from ..core.ownership import remove_ours
from ..core.statistics import format_estimate, format_number, format_p
from ..core.table import inert
from ..core.workbook import WORKBOOK, Rows, write_workbook
from ..figures.charts import Chart, draw_charts
from .dictionary import results_dictionary

PAGE_NAME = "report.html"
TABLES = "tables"
FIGURES = "figures"
DOCUMENT_FILES = (PAGE_NAME, WORKBOOK)
INTERVALS = "In brackets: 95% bootstrap intervals."
_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "csv": "text/csv"}


class Column(NamedTuple):
    key: str
    heading: str
    digits: int = 3
    signed: bool = False
    alarming: bool = False
    """A value other than 0 is marked."""
    is_p: bool = False


class Cell(NamedTuple):
    text: str
    interval: str = ""
    is_alarming: bool = False


def _is_estimate(value: Any) -> bool:
    return isinstance(value, Mapping)


def _cell(value: Any, column: Column) -> Cell:
    if _is_estimate(value):
        text, _, interval = format_estimate(value, column.digits, column.signed).partition(" ")
        return Cell(text, interval)
    if isinstance(value, float):
        return Cell(format_p(value) if column.is_p else format_number(value, column.digits, column.signed))
    return Cell("n/a" if value is None else str(value), is_alarming=column.alarming and bool(value))


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file."""
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    note: str = ""
    is_folded: bool = False
    """Shown on request, if it is long."""
    kind = "table"

    @property
    def cells(self) -> list[list[Cell]]:
        return [[_cell(row.get(column.key), column) for column in self.columns] for row in self.rows]

    @property
    def footnote(self) -> str:
        """Without the key to intervals, where there is none."""
        has_intervals = any(cell.interval for row in self.cells for cell in row)
        return self.note if has_intervals else self.note.replace(INTERVALS, "").strip()

    @cached_property
    def unrounded(self) -> dict[str, list[Any]]:
        """By heading, with each interval's ends in columns of their own."""
        found: dict[str, list[Any]] = {}
        for column in self.columns:
            values: list[Any] = [row.get(column.key) for row in self.rows]
            ends = (
                {"value": "", "low": ", 95% from", "high": ", 95% to"} if any(map(_is_estimate, values)) else {"": ""}
            )
            for end, ending in ends.items():
                heading = column.heading + ending
                heading += f" ({len(found) + 1})" if heading in found else ""
                found[heading] = [value[end] if _is_estimate(value) else value for value in values]
        return found

    @cached_property
    def files(self) -> dict[str, bytes]:
        lines = [self.unrounded, *zip(*self.unrounded.values(), strict=True)]
        text = io.StringIO()
        csv.writer(text).writerows(map(inert, line) for line in lines)
        # Excel needs the byte-order mark to read UTF-8.
        return {"csv": text.getvalue().encode("utf-8-sig")}


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    charts: Sequence[Chart]
    kind = "figure"

    @cached_property
    def files(self) -> dict[str, bytes]:
        return draw_charts(self.charts, ("png", "svg"))


@dataclass(frozen=True)
class Picture:
    """An image of one case."""

    name: str
    caption: str
    files: Mapping[str, bytes]
    is_wide: bool = False
    kind = "picture"


Part = str | Table | Figure | Picture
"""Text is a paragraph."""


@dataclass(frozen=True)
class Section:
    heading: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Document:
    title: str
    lead: str
    sections: Sequence[Section]
    methods: Sequence[str]
    """Paragraphs."""
    warnings: Sequence[str] = field(default_factory=list)

    @cached_property
    def shown(self) -> list[Section]:
        """Without empty tables, and without the sections that this leaves empty."""
        shown = []
        for section in self.sections:
            if parts := [part for part in section.parts if part and (not isinstance(part, Table) or part.rows)]:
                shown.append(Section(section.heading, parts))
        return shown

    def files(self) -> Iterator[tuple[Path, bytes]]:
        for part in (part for section in self.shown for part in section.parts if not isinstance(part, str)):
            for kind, content in part.files.items():
                yield Path(TABLES if kind == "csv" else FIGURES, f"{safe_name(part.name)}.{kind}"), content


def in_words(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(content).decode()}"


def write_page(document: Document, path: Path) -> None:
    import jinja2  # slow to import

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"data_url": _data_url, "safe_name": safe_name}
    write_text(path, environment.get_template(PAGE_NAME).render(document=document))


def remove_document(folder: Path) -> None:
    """An earlier run's table must not pass for one of this run."""
    for name in (*DOCUMENT_FILES, TABLES, FIGURES):
        remove_ours(folder / name)


def _sheets(document: Document, results: Mapping[str, Rows], dictionary: Rows) -> dict[str, Rows]:
    sheets = dict(results)
    described = list(dictionary)
    for table in (part for section in document.shown for part in section.parts if isinstance(part, Table)):
        columns = table.unrounded
        sheets[table.name] = [dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)]
        meaning = f"{table.caption} {table.footnote}".strip()
        described += [{"table": table.name, "column": heading, "meaning": meaning} for heading in columns]
    paragraphs = filter(None, (document.lead, *document.warnings, *document.methods))
    return sheets | {"dictionary": described, "methods": [{document.title: paragraph} for paragraph in paragraphs]}


def write_document(
    document: Document, folder: Path, results: Mapping[str, Rows] | None = None, dictionary: Rows | None = None
) -> Path:
    """The page, with each table and figure also as a file. The caller holds the folder.

    The workbook holds those tables too, after the `results` that they were worked out from.
    """
    files = dict(document.files())
    remove_document(folder)
    for path, content in files.items():
        write_bytes(folder / path, content)
    write_workbook(folder, _sheets(document, results or {}, dictionary or results_dictionary(results or {})))
    write_page(document, folder / PAGE_NAME)
    return folder / PAGE_NAME
