"""CSV tables, read as spreadsheets save them and written so that spreadsheets keep text as text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import write_text
from .structures import plain_name

MAX_ROWS = 200_000
MAX_BYTES = 100_000_000
_HEADER_SEARCH_LINES = 30
_COLUMN_ALIASES = {
    "case_id": "case",
    "id": "case",
    "patient_id": "patient",
    "scan": "image",
    "label": "mask",
    "reference": "mask",
    "manual": "mask",
}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
SPLITS = ("train", "test", "check")


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {problem}")

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        # Undo what write_table does to text that looks like a formula.
        return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text

    def path(self, column: str) -> Path | None:
        """Relative paths start at the table's folder, and may have been typed on Windows."""
        text = self.text(column).replace("\\", "/")
        return self.table.parent / Path(text).expanduser() if text else None

    def number(self, column: str, default: float) -> float:
        try:
            return float(self.text(column).replace(",", ".") or default)
        except ValueError:
            raise self.refuse(f"{column} is {self.text(column)!r}, which is not a number.") from None

    @property
    def person(self) -> str:
        return self.text("patient") or self.text("case")

    @property
    def split(self) -> str:
        split = self.text("split").lower()
        if "split" in self.cells and split not in SPLITS:
            raise self.refuse(f"split is {self.text('split')!r}. Use one of {', '.join(SPLITS)}.")
        return split


def _columns(cells: list[str]) -> list[str]:
    names = [plain_name(cell) for cell in cells]
    return [name if _COLUMN_ALIASES.get(name) in names else _COLUMN_ALIASES.get(name, name) for name in names]


def _find_header(path: Path, lines: list[str], any_of: tuple[str, ...]) -> tuple[int, str]:
    """The line and separator that give the most columns, among those that name a column we need."""
    candidates = []
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for separator in ",;\t|":
            names = _columns(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if needed := len(set(names) & set(any_of)):
                candidates.append((needed, sum(map(bool, names)), -index, separator))
    if not candidates:
        raise InputError(f"{path} has no header row with a column named {' or '.join(any_of)}. Add one.")
    _, _, index, separator = max(candidates, key=lambda candidate: candidate[:3])
    return -index, separator


def read_table(path: Path, any_of: tuple[str, ...]) -> list[Row]:
    """The rows under the header, which must name at least one column of `any_of`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB, the limit for a table. Split it.")
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
        start, separator = _find_header(path, lines, any_of)
        if len(lines) - start - 1 > MAX_ROWS:
            raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a table. Split it.")
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        records = [(start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 CSV table. Save it as 'CSV UTF-8'.") from error
    names = _columns(records[0][1])
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has more than one column for {', '.join(sorted(repeated))}. Keep one.")
    rows = []
    for line, cells in records[1:]:
        if not any(cells) or _columns(cells) == names:
            continue
        row = Row(path, line, dict(zip(names, cells + [""] * len(names), strict=False)))
        if any(cells[len(names) :]):
            raise row.refuse(f"it has more cells than the header. Put quotes around text that holds {separator!r}.")
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return rows


def check_split_by_patient(patients_and_splits: Iterable[tuple[str, str]], source: Path) -> None:
    seen: dict[str, str] = {}
    for patient, split in patients_and_splits:
        if seen.setdefault(patient, split) != split:
            raise InputError(f"{source}: patient {patient} is in both {seen[patient]} and {split}. Split by patient.")


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(inert, columns))
    writer.writerows([inert(row.get(column)) for column in columns] for row in rows)
    # Excel needs the byte-order mark to read UTF-8.
    write_text(path, "\ufeff" + text.getvalue())
