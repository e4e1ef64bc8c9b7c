"""One case on one A4 page."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..core.wording import MEASURED_AS_PART
from ..measure.measured import Measurements
from ..measure.words import lesion_table, patient_metrics, structure_table
from . import pancreas_map, sector_map
from .canvas import as_label, new_figure, render
from .case import Panels, draw_panels, legend_inches
from .case_view import CaseView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 8.27
_HEIGHT = 11.69
_MARGIN = 0.6
_INNER = _WIDTH - 2 * _MARGIN
_LINE = 0.155
_POINTS = 7.5
_MOST_ROWS = 6
_MOST_FIGURES = 15
_MOST_NOTE_LINES = 8
_MAP_INCHES = 5.8
_SMALLEST_PANEL_INCHES = 1.5
_GREY = "#55626f"


class _Page:
    """Writes downwards. Places are in inches from the top left corner."""

    def __init__(self, figure: "Figure") -> None:
        self.figure = figure
        self.y = _MARGIN

    def text(self, x: float, text: str, size: float = _POINTS, **style: Any) -> None:
        self.figure.text(x / _WIDTH, 1 - self.y / _HEIGHT, text, size=size, va="top", **style)

    def rule(self, weight: float = 0.5) -> None:
        from matplotlib.lines import Line2D

        ends = [_MARGIN / _WIDTH, 1 - _MARGIN / _WIDTH]
        self.figure.add_artist(Line2D(ends, [1 - self.y / _HEIGHT] * 2, color="black", linewidth=weight))
        self.y += 0.05

    def figures(self, pairs: Sequence[tuple[str, str]]) -> None:
        for index, (title, value) in enumerate(pairs[:_MOST_FIGURES]):
            self.text(_MARGIN + index % 3 * _INNER / 3, _cut(f"{title}: {value}", 46))
            self.y += _LINE * (index % 3 == 2 or index == min(len(pairs), _MOST_FIGURES) - 1)
        self.y += 0.1

    def table(self, rows: list[list[str]], file: str) -> None:
        if not rows:
            return
        heading = [
            "\n".join([*textwrap.wrap(title, 10, break_long_words=False), unit and f"({unit}"]).strip()
            for title, _, unit in (heading.partition(" (") for heading in rows[0])
        ]
        body = [[_cut(cell, 26) for cell in row] for row in rows[1 : _MOST_ROWS + 1]]
        letters = [
            max(len(line) for cell in cells for line in cell.split("\n")) + 2
            for cells in zip(heading, *body, strict=True)
        ]
        size = min(_POINTS, _POINTS * 118 / sum(letters))
        self.rule(0.8)
        for row in (heading, *body):
            for column, cell in enumerate(row):
                self.text(_MARGIN + _INNER * sum(letters[:column]) / sum(letters), cell, size)
            self.y += _LINE + 0.12 * max(cell.count("\n") for cell in row)
            if row is heading:
                self.rule()
        self.rule(0.8)
        if len(rows) - 1 > _MOST_ROWS:
            self.text(_MARGIN, f"{len(rows) - 1 - _MOST_ROWS} more are in {file}.", 6.5, color=_GREY)
            self.y += _LINE / 2
        self.y += 0.1


def _cut(text: str, letters: int) -> str:
    text = as_label(text)
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def _note_lines(summary: Mapping[str, Any]) -> list[str]:
    """What the models measured stands first, since a score must not travel without it."""
    measured = [model for model in summary["models"] if MEASURED_AS_PART not in model["performance"]]
    notes = [*dict.fromkeys(f"{model['name']}: {model['performance']}" for model in measured), *summary["notes"]]
    lines = textwrap.wrap(as_label(" ".join(notes)), 150)
    return (
        lines if len(lines) <= _MOST_NOTE_LINES else [*lines[: _MOST_NOTE_LINES - 1], "More notes are in result.json."]
    )


def _draw_pictures(page: _Page, view: CaseView, found: Measurements, bottom: float) -> None:
    sectors = [lesion.sectors for lesion in found.lesions]
    aspect = sector_map.ASPECT if any(sectors) else pancreas_map.ASPECT if pancreas_map.has_parts(found) else 0
    room = bottom - page.y - legend_inches(view) - _MAP_INCHES * aspect - 0.2
    panels = Panels.of(view, most_rows=max(1, int(room / _SMALLEST_PANEL_INCHES)))
    rows, columns = panels.shape
    inches = min(room / rows, _INNER / max(columns, 3)) - 0.04
    page.y = draw_panels(page.figure, view, panels, (_WIDTH - columns * (inches + 0.04)) / 2, page.y, inches) + 0.05
    if any(sectors):
        sector_map.place_sector_map(page.figure, sectors, (_WIDTH - _MAP_INCHES) / 2, page.y, _MAP_INCHES)
    elif aspect:
        pancreas_map.place_pancreas_map(page.figure, found, (_WIDTH - _MAP_INCHES) / 2, page.y, _MAP_INCHES)


def case_report(view: CaseView, found: Measurements, summary: Mapping[str, Any], case: str) -> bytes:
    with new_figure(_WIDTH, _HEIGHT, laid_out=False, editable=False) as figure:
        page = _Page(figure)
        subject = f"{(summary['organ'] or 'mask').capitalize()} measurements"
        page.text(_MARGIN, _cut(f"{subject}: {case}" if case else subject, 60), 13, weight="bold")
        page.y += 0.34
        page.figures(patient_metrics(summary))
        page.table(structure_table(summary), "structures.csv")
        if lesions := lesion_table(summary):
            page.table([[str(at or "#"), *row] for at, row in enumerate(lesions)], "lesions.csv")
        lines = _note_lines(summary)
        notes_top = _HEIGHT - _MARGIN - 0.115 * (len(lines) + 1)
        if not view.is_empty:
            _draw_pictures(page, view, found, notes_top)
        page.y = notes_top
        footer = f"{summary['software']}. For research only; not a diagnosis. dictionary.csv defines each figure."
        page.text(_MARGIN, "\n".join([*lines, footer]), 6.3, color=_GREY, linespacing=1.3)
        return render(figure, "pdf", dpi=150)
