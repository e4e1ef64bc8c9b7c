"""A cohort with a row for each exam, as pairs of one patient's consecutive exams."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ..anatomy.structures import plain_name
from ..core.errors import InputError, private
from ..core.table import parse_number
from .case import Case, Cohort

BEFORE_CASE = "before_case"
DAYS = "days"
MATCH = "match"
_DATE = re.compile("(exam|study|scan|mri|ct)?_?date")
_DAY = re.compile("days?")


def _day_of(case: Case, heading: str) -> float:
    text = case.columns[heading]
    try:
        if _DAY.fullmatch(plain_name(heading)):
            return parse_number(text)
        # 01/02/2024 is in January or in February, so only forms with one meaning are read.
        if dotted := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", text):
            return datetime.date(*map(int, dotted.groups()[::-1])).toordinal()
        return datetime.datetime.fromisoformat(text.replace("/", "-")).toordinal()
    except ValueError:
        raise InputError(
            f"The {heading} of case {case.id} is {private(repr(text), 'unreadable')}. "
            "Write a date as 2024-01-31, and a day as a number."
        ) from None


def _files(case: Case) -> Mapping[str, Path]:
    lesions = case.lesions if case.lesions and case.lesions.suffix.lower() != ".json" else None
    files = {
        "image": case.image,
        "mask": case.mask or case.prediction,
        "adc": case.others.get("adc"),
        "lesions": lesions,
    }
    return {name: path for name, path in files.items() if path}


def exam_pairs(cohort: Cohort) -> tuple[Cohort, dict[str, str | None]]:
    """Each pair goes by its later exam, and has every file among its `others`, as before_image and so on.

    Also returns each exam's series.
    """
    headings = [
        name for name in cohort.cases[0].columns if any(one.fullmatch(plain_name(name)) for one in (_DATE, _DAY))
    ]
    if len(headings) != 1:
        raise InputError(
            f"{private(cohort.source)} has {len(headings) or 'no'} columns that say when each exam was. "
            "Give a table with a row for each exam, and the columns case, patient, image, mask, and date or day."
        )
    by_patient: dict[str, list[Case]] = {}
    for case in cohort.cases:
        by_patient.setdefault(case.person.casefold(), []).append(case)
    pairs = []
    for exams in (exams for exams in by_patient.values() if exams[1:]):
        dated = sorted(((_day_of(case, headings[0]), case) for case in exams), key=lambda entry: entry[0])
        for (first_day, first), (last_day, last) in pairwise(dated):
            if first_day == last_day:
                raise InputError(f"Cases {first.id} and {last.id} are of one day. Keep one exam for each day.")
            files = {
                f"{side}_{name}": path
                for side, case in (("before", first), ("after", last))
                for name, path in _files(case).items()
            }
            own = {MATCH if plain_name(name) == MATCH else name: text for name, text in last.columns.items()}
            del own[headings[0]]
            pairs.append(
                replace(last, others=files, columns=own | {BEFORE_CASE: first.id, DAYS: f"{last_day - first_day:g}"})
            )
    if not pairs:
        raise InputError(f"No patient in {private(cohort.source)} has two exams. Name each exam's in a column patient.")
    alone = sum(len(exams) == 1 for exams in by_patient.values())
    notes = (*cohort.notes, *([f"Patients left out, since they have only one exam: {alone}."] if alone else []))
    return replace(cohort, cases=pairs, notes=notes), {case.id: case.series for case in cohort.cases}
