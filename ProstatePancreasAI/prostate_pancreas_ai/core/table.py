"""Tables, read as spreadsheets save them and written so that spreadsheets keep text as text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .columns import KNOWN_COLUMNS, SPLITS, column_names, is_missing, split_named
from .errors import InputError, private
from .files import write_text
from .sheets import read_sheet

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")


def parse_number(text: str, decimal_comma: bool = False) -> float:
    """A number as people type it. The ValueError completes a sentence that starts with the text."""
    text = "".join(unicodedata.normalize("NFKC", text).split()).replace("\N{MINUS SIGN}", "-").replace("'", "")
    if _THOUSANDS_OR_DECIMALS.fullmatch(text) and not decimal_comma:
        raise ValueError(f"which may mean {text.replace(',', '')} or {text.replace(',', '.')}. Write one of these.")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rindex), "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("which is not a number.")
    return number


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]
    headings: Mapping[str, str] = field(default_factory=dict)
    """Each column's heading as it was typed."""
    decimal_comma: bool = False

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{private(self.table)}, line {self.line}: {problem}")

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        # Undo what write_table does to text that looks like a formula.
        return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text

    def path(self, column: str) -> Path | None:
        """Relative paths start at the table's folder, and may have been typed on Windows."""
        text = self.text(column).replace("\\", "/").strip('"')
        return None if is_missing(text) else self.table.parent / Path(text).expanduser()

    def number(self, column: str, default: float) -> float:
        text = self.text(column)
        try:
            return float(default) if is_missing(text) else parse_number(text, self.decimal_comma)
        except ValueError as error:
            raise self.refuse(f"{column} is {text!r}, {error}") from None

    def identifier(self, column: str) -> str:
        """Empty where it is missing. pandas writes the whole numbers of a column with gaps as 10.0."""
        text = self.text(column)
        return "" if is_missing(text) else re.sub(r"^(\d+)[.,]0+$", r"\1", text)

    @property
    def person(self) -> str:
        return self.identifier("patient") or self.text("case")

    @property
    def split(self) -> str:
        if "split" not in self.cells:
            return ""
        if split := split_named(self.text("split")):
            return split
        raise self.refuse(f"split is {self.text('split')!r}. Use one of {', '.join(SPLITS)}.")


def read_table(path: Path, any_of: tuple[str, ...], sheet: str | None = None) -> list[Row]:
    """The rows under the header, which must name at least one column of `any_of`."""
    (header, *lines), separator = read_sheet(path, any_of, sheet)
    # Tables that were pasted together repeat the header.
    lines = [line for line in lines if line.cells != header.cells]
    if not lines:
        raise InputError(f"{private(path)} has a header but no rows.")
    names = column_names(header.cells, [line.cells for line in lines])
    if repeated := sorted({name for name in names if name and names.count(name) > 1}):
        typed = " and ".join(
            repr(heading) for heading, name in zip(header.cells, names, strict=True) if name == repeated[0]
        )
        raise InputError(f"{private(path)} has more than one column for {repeated[0]}: {typed}. Keep or rename one.")
    headings = dict(zip(names, header.cells, strict=True))
    with_comma = (cell for line in lines for cell in line.cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
    decimal_comma = separator == ";" or not all(map(_THOUSANDS_OR_DECIMALS.fullmatch, with_comma))
    rows = []
    for number, cells in lines:
        row = Row(path, number, dict(zip(names, cells + [""] * len(names), strict=False)), headings, decimal_comma)
        if separator and any(cells[len(names) :]):
            raise row.refuse(f"it has more cells than the header. Put quotes around text that holds {separator!r}.")
        if broken := next((name for name in KNOWN_COLUMNS if "\n" in row.cells.get(name, "")), None):
            raise row.refuse(f'{broken} runs over several lines. Remove the line break, or the stray quote (").')
        rows.append(row)
    return rows


def check_split_by_patient(patients_and_splits: Iterable[tuple[str, str]], source: Path) -> None:
    seen: dict[str, str] = {}
    for patient, split in patients_and_splits:
        if (other := seen.setdefault(patient.casefold(), split)) != split:
            raise InputError(f"{private(source)}: patient {patient} is in both {other} and {split}. Split by patient.")


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], heading_if_empty: Sequence[str] = ()) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row) or heading_if_empty)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(inert, columns))
    writer.writerows([inert(row.get(column)) for column in columns] for row in rows)
    # Excel needs the byte-order mark to read UTF-8.
    write_text(path, "\ufeff" + text.getvalue())
