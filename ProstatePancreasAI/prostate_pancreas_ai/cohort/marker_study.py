"""What an analysis takes from a table: each row's outcome and patient, the markers, and what Table 1 describes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.columns import KNOWN_COLUMNS
from ..core.errors import InputError, private
from ..core.identifying import identifies
from ..core.wording import listed
from ..measure.dictionary import Column, column_for
from .data_table import DataTable, Variable
from .outcomes import HEADINGS, truth_in

MOST_DESCRIBED = 30
_MOST_CATEGORIES = 12
# Turning a model's score round would flatter the model.
_SCORES = ("score", "patient_score", "probability")
_BOOKKEEPING = (
    "row",
    "index",
    "fold",
    "threshold",
    "unnamed_0",
    "model",
    "scored_by",
    "status",
    "message",
    "l_mm",
    "p_mm",
    "s_mm",
)
_HAS_DIGIT = re.compile(r"[<>≤≥=~ ]*[-+]?\d[\d.,]*")


@dataclass(frozen=True, eq=False)
class Marker:
    name: str
    values: np.ndarray
    """NaN where it is missing."""
    direction: str | None = None
    """higher or lower: the suspicious values, where that was settled before the data were seen."""
    column: Column | None = None
    """In a table of ours, its entry in the dictionary."""

    @property
    def title(self) -> str:
        return self.column.title if self.column else self.name

    @property
    def heading(self) -> str:
        return self.column.heading if self.column else self.name


@dataclass(frozen=True, eq=False)
class Outcome:
    heading: str
    truth: np.ndarray
    positive: list[str]
    negative: list[str]


def _truths(variable: Variable, positive: Sequence[str], negative: Sequence[str]) -> dict[str, bool | None]:
    """By the cell's text. None leaves a row out."""
    texts = list(dict.fromkeys(filter(None, variable.texts)))
    by_word = {word.casefold(): True for word in positive} | {word.casefold(): False for word in negative}
    if len(by_word) < len({word.casefold() for word in positive}) + len({word.casefold() for word in negative}):
        raise InputError("A value is given as both positive and negative. Give it once.")
    values = private(listed(map(repr, texts), 8), "other values")
    if not positive:
        if negative:
            raise InputError("Only the negative values are named. Add --positive.")
        for row, text in zip(variable.rows, variable.texts, strict=True):
            if row and text and truth_in(text) is None:
                raise row.refuse(
                    f"{variable.heading} is {private(repr(text), 'another value')}, and not 1 or 0, or yes or no. "
                    "Correct it. Or name the positive values with --positive."
                )
        return {text: truth_in(text) for text in texts}
    rest = {text.casefold() for text in texts} - by_word.keys()
    if not negative and len(rest) > 1 and not all(map(str.isdecimal, rest)):
        raise InputError(
            f"The outcome {variable.heading} has {values}, and some may mean unknown. Name the negative values with "
            "--negative."
        )
    return {text: by_word.get(text.casefold(), None if negative else False) for text in texts}


def with_outcome(
    table: DataTable, heading: str | None, positive: Sequence[str], negative: Sequence[str]
) -> tuple[DataTable, Outcome]:
    """Without the rows that have none."""
    usual = next((variable.heading for variable in map(table.get, HEADINGS) if variable), None)
    if not (heading := heading or usual):
        raise InputError("No column is named outcome. Name it with --outcome. Or give its table with --outcomes.")
    variable = table.matching([heading])[0]
    truths = _truths(variable, positive, negative)
    by_row = [truths.get(text) for text in variable.texts]
    sides = [sorted(text for text, truth in truths.items() if truth is side) for side in (True, False)]
    if not all(sides):
        lacking = "negative" if sides[0] else "positive"
        raise InputError(f"No row's {variable.heading} is {lacking}, so there is nothing to compare. Check the column.")
    known = np.array([truth is not None for truth in by_row])
    notes = [] if known.all() else [f"Rows left out, since they have no outcome: {(~known).sum()}."]
    if positive and not negative and len(sides[1]) > 1:
        # A code for unknown, such as 99, may be among them.
        notes.append(f"Counted as negative: {listed(sides[1])}. To leave some out, name the others with --negative.")
    return table.only(known, *notes), Outcome(variable.heading, np.array(by_row)[known].astype(bool), *sides)


def _our_column(table: DataTable, variable: Variable) -> Column | None:
    """A user's own adc_mean may be in another unit than ours."""
    is_ours = variable in table.own and (table.get("made_by") or table.get("scored_by") or table.get("mask_source"))
    return column_for(variable.heading) if is_ours else None


def _is_about_the_patient(variable: Variable) -> bool:
    """Not an id, a file, a date or the table's own bookkeeping."""
    is_known = variable.key in (*KNOWN_COLUMNS, *_BOOKKEEPING) and variable.key != "psa"
    is_id = variable.key.endswith(("_id", "_coverage"))
    return any(variable.texts) and not is_known and not is_id and not identifies(variable.heading, variable.texts)


def _is_numeric(variable: Variable) -> bool:
    """A column of numbers stays one with a slip such as <0.1 in it, so that the slip is named."""
    texts = list(filter(None, variable.texts))
    return (
        sum(bool(_HAS_DIGIT.match(text)) and not re.search(r"\d\+|[a-df-z]", text) for text in texts) > len(texts) / 2
    )


def _readable(variables: Sequence[Variable], notes: list[str]) -> list[Variable]:
    """Of columns that nobody asked for by name."""
    kept = []
    for variable in variables:
        try:
            if _is_numeric(variable):
                variable.numbers()
            kept.append(variable)
        except InputError:
            notes.append(f"{variable.heading} is left out, since some of its cells are not numbers.")
    return kept


def markers_in(
    table: DataTable, outcome: Outcome, patterns: Sequence[str], lower: Sequence[str], higher: Sequence[str]
) -> tuple[list[Marker], list[str]]:
    """Those that can be ranked, and notes on the others."""
    notes: list[str] = []
    if not patterns:
        numeric = [one for one in table.own if _is_about_the_patient(one) and _is_numeric(one)]
        patterns = [variable.heading for variable in _readable(numeric, notes)]
    low, high = ({variable.key for variable in table.matching(named)} for named in (lower, higher))
    if both := low & high:
        raise InputError(f"{min(both)} cannot be suspicious both when low and when high. Name it once.")
    markers = []
    flat = []
    for variable in table.matching([*patterns, *lower, *higher]):
        if variable.heading == outcome.heading:
            continue
        values = variable.numbers()
        known = ~np.isnan(values)
        if len(set(outcome.truth[known])) < 2 or not np.ptp(values[known]):
            flat.append(variable.heading)
            continue
        direction = "lower" if variable.key in low else "higher" if variable.key in (*high, *_SCORES) else None
        markers.append(Marker(variable.heading, values, direction, _our_column(table, variable)))
    if not markers:
        cause = f"{listed(flat)} does not vary, or lacks values for an outcome" if flat else "No column holds numbers"
        raise InputError(f"There is no marker to analyze: {cause}. Name some with --markers.")
    if flat:
        notes.append(f"Markers left out, since they do not vary or have values for only one outcome: {listed(flat)}.")
    return markers, notes


def characteristics_in(
    table: DataTable, patterns: Sequence[str], taken: Sequence[str]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """By heading: numbers with NaN, or categories with "" for what is missing. By default, the user's own columns."""
    notes: list[str] = []
    variables = table.matching(patterns)
    if not patterns:
        others = [one for one in table.variables if one.heading not in taken and _is_about_the_patient(one)]
        others = [one for one in others if one.key == "psa" or not _our_column(table, one)]
        if len(others) > MOST_DESCRIBED:
            others = [one for one in others if one in table.joined or not _is_numeric(one)][:MOST_DESCRIBED]
            notes.append("Table 1 has no room for every column. Choose them with --describe.")
        variables = _readable(others, notes)
    found = {}
    for variable in variables:
        spellings = {text.casefold(): text for text in reversed(variable.texts)}
        column = _our_column(table, variable)
        heading = column.heading if column else variable.heading
        if _is_numeric(variable):
            found[heading] = variable.numbers()
        elif len(spellings) <= min(_MOST_CATEGORIES, len(variable.rows) / 2):
            found[heading] = np.array([spellings[text.casefold()] for text in variable.texts])
        elif patterns:
            raise InputError(
                f"{variable.heading} has {len(spellings)} different texts, too many for Table 1. Group them."
            )
    return found, notes
