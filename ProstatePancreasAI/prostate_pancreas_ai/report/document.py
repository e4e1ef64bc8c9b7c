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
from ..core.statistics import format_estimate, format_number
from ..core.table import inert
from ..figures.charts import Chart, draw_charts

PAGE_NAME = "report.html"
TABLES = "tables"
FIGURES = "figures"
INTERVALS = "In brackets: 95% bootstrap intervals."
_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "csv": "text/csv"}


class Column(NamedTuple):
    key: str
    heading: str
    digits: int = 3
    signed: bool = False
    alarming: bool = False
    """A value other than 0 is marked."""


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
        return Cell(format_number(value, column.digits, column.signed))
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
    def files(self) -> dict[str, bytes]:
        """Unrounded, with each interval's ends in columns of their own."""
        lines: list[list[Any]] = [[] for _ in range(len(self.rows) + 1)]
        for column in self.columns:
            values: list[Any] = [row.get(column.key) for row in self.rows]
            ends = (
                {"value": "", "low": ", 95% from", "high": ", 95% to"} if any(map(_is_estimate, values)) else {"": ""}
            )
            for end, ending in ends.items():
                entries = (value[end] if _is_estimate(value) else value for value in values)
                for line, entry in zip(lines, (column.heading + ending, *entries), strict=True):
                    line.append(inert(entry))
        text = io.StringIO()
        csv.writer(text).writerows(lines)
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
        return {kind: draw_charts(self.charts, kind) for kind in ("png", "svg")}


@dataclass(frozen=True)
class Picture:
    """A small image of one case."""

    name: str
    caption: str
    files: Mapping[str, bytes]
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


def in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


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
    for name in (PAGE_NAME, TABLES, FIGURES):
        remove_ours(folder / name)


def write_document(document: Document, folder: Path) -> Path:
    """The page, with each table and figure also as a file. The caller holds the folder."""
    files = dict(document.files())
    remove_document(folder)
    for path, content in files.items():
        write_bytes(folder / path, content)
    write_page(document, folder / PAGE_NAME)
    return folder / PAGE_NAME
