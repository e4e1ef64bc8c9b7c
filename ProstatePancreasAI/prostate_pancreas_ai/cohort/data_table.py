"""A table of measurements, joined by case to a table of outcomes."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path

import numpy as np

from ..anatomy.structures import STRUCTURES
from ..core.columns import column_names, is_missing, nearly
from ..core.errors import InputError, private
from ..core.table import Row, read_table
from ..core.wording import listed
from .outcomes import truth_in

_IDS = ("case", "patient")
# Our long tables have several rows for a case, and these columns say what each is of.
_KINDS_OF_ROW = ("kind", "image", "source", "first", "second")


@lru_cache(maxsize=8192)
def _spelling(heading: str) -> str:
    return "_".join(re.findall(r"(?:[^\W_]|\*)+", heading.casefold()))


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, with the row that each of its cells is in."""

    key: str
    heading: str
    rows: Sequence[Row | None]
    """None where the second table lacks the case."""

    @cached_property
    def texts(self) -> list[str]:
        """Empty where it is missing."""
        return [row.identifier(self.key) if row else "" for row in self.rows]

    def numbers(self) -> np.ndarray:
        """NaN where it is missing. Yes and no are 1 and 0."""
        texts = self.texts
        if all(truth_in(text) is not None for text in set(texts) if text):
            return np.array([truth_in(text) if text else np.nan for text in texts], float)
        return np.array([row.number(self.key, np.nan) if row else np.nan for row in self.rows])

    def only(self, kept: np.ndarray) -> "Variable":
        return replace(self, rows=list(compress(self.rows, kept)))


@dataclass(frozen=True, eq=False)
class DataTable:
    own: list[Variable]
    joined: list[Variable] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @cached_property
    def variables(self) -> list[Variable]:
        keys = {variable.key for variable in self.own}
        return self.own + [variable for variable in self.joined if variable.key not in keys]

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.own[0].rows if row]

    def get(self, key: str) -> Variable | None:
        return next((variable for variable in self.variables if variable.key == key), None)

    def matching(self, patterns: Sequence[str]) -> list[Variable]:
        """In any letter case. A star stands for any text."""
        found: dict[str, Variable] = {}
        for pattern in patterns:
            by_heading = [one for one in self.variables if fnmatchcase(_spelling(one.heading), _spelling(pattern))]
            matches = by_heading or [one for one in self.variables if one.key == _spelling(pattern)]
            if not matches:
                headings = [variable.heading for variable in self.variables]
                nearest = difflib.get_close_matches(pattern, headings, 12, 0)
                raise InputError(f"There is no column {pattern!r}. The nearest are: {', '.join(nearest)}.")
            found |= {variable.key: variable for variable in matches}
        for variable in found.values():
            self._check_tables_agree(variable)
        return list(found.values())

    def _check_tables_agree(self, variable: Variable) -> None:
        for twin in (other for other in self.joined if other.key == variable.key):
            for row, ours, theirs in zip(self.rows, variable.texts, twin.texts, strict=True):
                if ours != theirs and (ours or theirs):
                    raise row.refuse(f"{variable.heading} is not as in the second table. Rename or delete one column.")

    def only(self, kept: np.ndarray, *notes: str) -> "DataTable":
        own, joined = ([variable.only(kept) for variable in side] for side in (self.own, self.joined))
        return DataTable(own, joined, (*self.notes, *notes))

    def where(self, conditions: Sequence[str]) -> "DataTable":
        """Each is COLUMN=VALUE. Several values of one column are alternatives."""
        wanted: dict[Variable, list[str]] = {}
        for condition in conditions:
            heading, sign, value = condition.partition("=")
            if not sign:
                raise InputError(f"{condition!r} is no condition. Write COLUMN=VALUE, such as image=adc.")
            wanted.setdefault(self.matching([heading])[0], []).append(value.strip().casefold())
        kept = np.ones(len(self.rows), bool)
        for variable, values in wanted.items():
            kept &= np.isin([text.casefold() for text in variable.texts], values)
        if not kept.any():
            raise InputError(f"No row has {' and '.join(conditions)}. Check the spelling.")
        return self.only(kept)

    def check_rows_are_alike(self) -> None:
        """A gland on T2 and a lesion on ADC are not two samples of one marker."""
        own = {variable.key: variable.texts for variable in self.own}
        if "case" not in own or "name" not in own:
            return
        has_structures = any(name in STRUCTURES and name != "tumor" for name in own["name"])
        mixed = {}
        for key in (key for key in (*_KINDS_OF_ROW, *(["name"] if has_structures else [])) if key in own):
            filled = {(case, text) for case, text in zip(own["case"], own[key], strict=True) if text}
            if len(filled) > len({case for case, _ in filled}):
                mixed[key] = list(dict.fromkeys(filter(None, own[key])))
        if mixed:
            kinds = "; ".join(f"{key} is {listed(values, 6)}" for key, values in mixed.items())
            example = " ".join(
                f"{key}={values[0]}" for key, values in mixed.items() if key != "name" or "kind" not in mixed
            )
            raise InputError(
                f"The table's rows are of different things ({kinds}). Choose some, as in --where {example}."
            )

    def patients(self, heading: str | None) -> np.ndarray:
        """Whose each row is. A row without a patient belongs to its case, and one without a case to itself."""
        patient = self.matching([heading])[0] if heading else self.get("patient")
        for variable in self.variables if patient is None else ():
            filled = list(filter(None, variable.texts))
            if nearly(variable.key, ["patient"], False, len(set(filled)) < len(filled)):
                raise InputError(
                    f"The column {variable.heading!r} seems to say whose each row is. Name it with --patient, or "
                    "rename it if it does not."
                )
        owners = [f"line {row.line}" for row in self.rows]
        for variable in filter(None, (self.get("case"), patient)):
            owners = [text.casefold() or owner for text, owner in zip(variable.texts, owners, strict=True)]
        return np.array(owners)


def _variables(header: Row, rows: Sequence[Row | None]) -> list[Variable]:
    return [Variable(key, heading, rows) for key, heading in header.headings.items() if key]


def _id_of(row: Row, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(row.identifier(key).casefold() for key in keys)


def _ids_to_join(*sides: tuple[Sequence[Row], Sequence[str]]) -> list[list[tuple[str, ...]]]:
    """Of each side's rows. Excel saves the case 007 as 7, so these are one, unless a table has both."""
    typed = [[_id_of(row, keys) for row in rows] for rows, keys in sides]
    plain = [[(re.sub(r"^0+(?=\d+$)", "", first), *rest) for first, *rest in ids] for ids in typed]
    return plain if [len(set(ids)) for ids in plain] == [len(set(ids)) for ids in typed] else typed


def _has_stand_ins(rows: Sequence[Row]) -> bool:
    """In our tables, a patient goes by the id of their first case."""
    patient_of = {row.identifier("case"): row.identifier("patient") for row in rows}
    shared = patient_of.keys() & filter(None, patient_of.values())
    return bool(shared) and all(patient_of[case] == case for case in shared)


def _id_column(row: Row, order: Sequence[str]) -> str:
    if key := next((key for key in order if key in row.cells), None):
        return key
    raise InputError(f"{private(row.table)} has no column named case or patient to join the tables by. Add one.")


def _joined(rows: list[Row], others: list[Row]) -> DataTable:
    theirs = [_id_column(others[0], _IDS)]
    ours = [_id_column(rows[0], [*theirs, *_IDS])]
    others = [row for row in others if not is_missing(row.text(theirs[0]))]
    has_repeats = len({_id_of(row, theirs) for row in others}) < len(others)
    if has_repeats and "name" in rows[0].cells and "name" in others[0].cells:
        # Each lesion has its own outcome.
        ours.append("name")
        theirs.append("name")
    our_ids, their_ids = _ids_to_join((rows, ours), (others, theirs))
    by_id: dict[tuple[str, ...], Row] = {}
    for key, row in zip(their_ids, others, strict=True):
        if (first := by_id.setdefault(key, row)).cells != row.cells:
            raise row.refuse(
                f"its {theirs[0]} is also on line {first.line}. Keep one, or tell the lesions apart in a column name."
            )
    partners = [by_id.get(key) for key in our_ids]
    # Case 3 and patient 3 may be two people, where a match of P3 with P3 is no accident.
    is_doubtful = not any(partners) or all(key[0].isdecimal() for key in our_ids)
    if ours[0] == "patient" and is_doubtful and _has_stand_ins(rows):
        raise InputError(
            f"The patients of {private(rows[0].table)} go by their cases' ids, which need not be the second table's "
            "patient ids. Give that table a column named case."
        )
    if not any(partners):
        raise InputError(
            f"No {ours[0]} of {private(rows[0].table)} is in {private(others[0].table if others else 'the other')}. "
            "Write the ids alike in both."
        )
    counts = {
        "Rows that the second table lacks": partners.count(None),
        "Rows of the second table that the first lacks": len(by_id.keys() - our_ids),
    }
    notes = tuple(f"{text}: {count}." for text, count in counts.items() if count)
    return DataTable(_variables(rows[0], rows), _variables(others[0], partners), notes)


def read_data_table(path: Path, second: Path | None, headings: Sequence[str], sheet: str | None = None) -> DataTable:
    """`headings` are those that the user named. They help to find the header."""
    wanted = tuple(dict.fromkeys([*_IDS, *(column_names([heading])[0] for heading in headings)]))
    rows = read_table(path, wanted, sheet)
    nameless = [row for row in rows if not any(_id_of(row, _IDS))]
    if 0 < len(nameless) < len(rows):
        raise nameless[0].refuse("it has no case and no patient, unlike other rows. Fill one in, or delete the row.")
    return _joined(rows, read_table(second, wanted)) if second else DataTable(_variables(rows[0], rows))
