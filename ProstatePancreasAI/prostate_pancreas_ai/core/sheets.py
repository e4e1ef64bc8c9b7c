"""The cells of a CSV file or an Excel workbook, from the header row down."""

import csv
import datetime
import io
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from .columns import column_names
from .errors import InputError, private

MAX_ROWS = 200_000
MAX_BYTES = 100_000_000
_HEADER_SEARCH_LINES = 30
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


class Line(NamedTuple):
    number: int
    cells: list[str]


class Sheet(NamedTuple):
    lines: list[Line]
    """The header first, and no empty line."""
    separator: str = ""


def _header_score(cells: list[str], any_of: tuple[str, ...]) -> tuple[int, int]:
    """A title may hold a word that we look for too, but in fewer columns."""
    names = column_names(cells)
    return len(set(names) & set(any_of)), sum(map(bool, names))


def _no_header(path: Path, any_of: tuple[str, ...]) -> InputError:
    return InputError(f"{private(path)} has no header row with a column named {' or '.join(any_of)}. Add one.")


def _filled(lines: Iterable[Line], path: Path) -> list[Line]:
    kept = list(islice((line for line in lines if any(line.cells)), MAX_ROWS + 2))
    if len(kept) > MAX_ROWS + 1:
        raise InputError(f"{private(path)} has more than {MAX_ROWS:,} rows, the limit for a table. Split it.")
    return kept


def _csv_lines(lines: list[str], start: int, separator: str, path: Path) -> Iterator[Line]:
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader = csv.reader(islice(lines, start, None), **dialect)
    first = start
    try:
        for cells in reader:
            last = start + reader.line_num
            joined = "".join(cells)
            if "\n" in joined:
                # The lenient reader lets a stray quote swallow the rows after it.
                next(csv.reader(lines[first:last], strict=True, **dialect))
            if joined:
                yield Line(first + 1, [cell.strip() for cell in cells])
            first = last
    except csv.Error as error:
        raise InputError(
            f'{private(path)}, line {first + 1}: a quote (") is not closed. Close it, or remove it.'
        ) from error


def read_text(path: Path) -> str:
    """In any encoding that editors and spreadsheets write."""
    from charset_normalizer import from_bytes

    matches = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    # In a short file, Windows-1252 may score better than the UTF-8 that it misreads.
    as_utf_8 = (match for match in matches if match.encoding == "utf_8" and match.multi_byte_usage)
    decoded = next(as_utf_8, None) or matches.best()
    if decoded is None:
        raise InputError(f"{private(path)} is not a text table. Save it as 'CSV UTF-8' or as .xlsx.")
    return str(decoded)


def _read_csv(path: Path, any_of: tuple[str, ...]) -> Sheet:
    lines = list(io.StringIO(f"{read_text(path)}\n", newline=None))
    candidates = [
        (_header_score(next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True)), any_of), at, mark)
        for at, line in enumerate(lines[:_HEADER_SEARCH_LINES])
        for mark in ",;\t|"
    ]
    (needed, _), start, separator = max(candidates, key=lambda candidate: candidate[0])
    if not needed:
        raise _no_header(path, any_of)
    return Sheet(_filled(_csv_lines(lines, start, separator, path), path), separator)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()


def _worksheet_lines(worksheet: Any) -> Iterator[Line]:
    # The stated size is often wrong.
    worksheet.reset_dimensions()
    for number, row in enumerate(worksheet.iter_rows(), 1):
        # An id such as 007 is stored as the number 7, with a format that shows the zeros.
        widths = (len(shown) if set(shown := cell.number_format or "") == {"0"} else 0 for cell in row)
        texts = (_cell_text(cell.value) for cell in row)
        yield Line(number, [text.zfill(n) if text.isdecimal() else text for text, n in zip(texts, widths, strict=True)])


def _read_workbook(path: Path, any_of: tuple[str, ...], sheet: str | None) -> Sheet:
    try:
        import openpyxl
    except ModuleNotFoundError as error:
        raise InputError(f"{private(path)} is a workbook, which needs openpyxl. Save it as CSV.") from error

    found: dict[str, list[Line]] = {}
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            for worksheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                lines = _worksheet_lines(worksheet)
                top = list(islice(lines, _HEADER_SEARCH_LINES))
                scores = [_header_score(line.cells, any_of) for line in top]
                if worksheet.sheet_state == "visible" and scores and max(scores)[0]:
                    found[worksheet.title] = _filled(chain(top[scores.index(max(scores)) :], lines), path)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on what the zip and XML readers raise
        raise InputError(
            f"{private(path)} is incomplete or has a password. Save it again as .xlsx, or as CSV."
        ) from error
    if not found:
        raise _no_header(path, any_of)
    chosen = [title for title in found if title.casefold() == (sheet or title).casefold()]
    if not chosen:
        raise InputError(f"{private(path)} has no table on a sheet {sheet!r}. Choose one of {', '.join(found)}.")
    if len(chosen) > 1:
        raise InputError(
            f"{private(path)} has a table on several sheets: {', '.join(found)}. Save the one to use on its own. "
            "Or name it with --sheet."
        )
    return Sheet(found[chosen[0]])


def read_sheet(path: Path, any_of: tuple[str, ...], sheet: str | None = None) -> Sheet:
    """The header is the row that names the most columns of `any_of`."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{private(path)} is larger than {MAX_BYTES // 10**6} MB, the limit for a table. Split it."
            )
        if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
            raise InputError(f"{private(path)} is a {suffix} workbook. Save it as .xlsx or as CSV.")
        return _read_workbook(path, any_of, sheet) if suffix in (".xlsx", ".xlsm") else _read_csv(path, any_of)
    except OSError as error:
        raise InputError(f"Cannot read {private(path)}: {error.strerror}.") from error
