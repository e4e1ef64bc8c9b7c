"""A set of tables as one Excel workbook, in which text stays text."""

import datetime
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .files import check_output, content_hash, whole_file, write_bytes
from .replaced import keeping_what_is_replaced

WORKBOOK = "tables.xlsx"
Rows = Sequence[Mapping[str, Any]]
_IDS = ("case", "patient", "name")
# What a spreadsheet gives back as it was typed: not 007, 1e5 or a long record number.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,5})(\.\d{1,9})?")
_LONGEST_TITLE = 31


def _typed(heading: str, values: list[Any]) -> list[Any]:
    """A user's column is read as text. If it holds only plain numbers, it can be summed again."""
    is_numeric = all(_PLAIN_NUMBER.fullmatch(value) for value in values if value and isinstance(value, str))
    if not is_numeric or heading.casefold() in _IDS:
        return values
    return [float(value) if value and isinstance(value, str) else value for value in values]


def _write_sheet(sheet: Any, rows: Rows, bold: Any) -> None:
    for column, heading in enumerate(dict.fromkeys(heading for row in rows for heading in row)):
        sheet.write_string(0, column, heading, bold)
        for line, value in enumerate(_typed(heading, [row.get(heading) for row in rows]), 1):
            if isinstance(value, bool):
                sheet.write_boolean(line, column, value)
            elif isinstance(value, int | float) and math.isfinite(value):
                sheet.write_number(line, column, value)
            elif value not in (None, ""):
                sheet.write_string(line, column, str(value))
    sheet.freeze_panes(1, 1)
    sheet.autofit(400)


def write_workbook(folder: Path, tables: Mapping[str, Rows]) -> None:
    """Each table is named as its CSV file is."""
    import xlsxwriter  # slow to import

    with whole_file(folder / WORKBOOK) as draft, draft.open("wb") as stream:
        book = xlsxwriter.Workbook(stream, {"in_memory": True})
        # With a fixed date, the same tables make the same file.
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})
        bold = book.add_format({"bold": True})
        for name, rows in tables.items():
            _write_sheet(book.add_worksheet(name.removesuffix(".csv")[:_LONGEST_TITLE]), rows, bold)
        book.close()


def folder_beside(workbook: Path) -> Path:
    """It holds all the results, and what a batch resumes from."""
    return workbook.with_name(f"{workbook.stem}_files")


@contextmanager
def copied_afterwards(workbook: Path, overwrite: bool, inputs: Sequence[Path]) -> Iterator[None]:
    """Around a task that writes into `folder_beside`. A copy that nobody has changed is replaced unasked."""
    original = folder_beside(workbook) / WORKBOOK
    is_copy = workbook.is_file() and original.is_file() and content_hash(workbook) == content_hash(original)
    check_output(workbook, overwrite or is_copy, inputs)
    yield
    if original.is_file():
        with keeping_what_is_replaced(workbook, lambda _: is_copy):
            write_bytes(workbook, original.read_bytes())
