"""A cohort as it may appear in results: without the patients' ids, and without the columns that identify them."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.identifying import identifies
from .case import Case


def _repeats_patient(cases: Sequence[Case], heading: str) -> bool:
    named = [case for case in cases if case.patient not in ("", case.id)]
    return bool(named) and all(case.columns.get(heading) == case.patient for case in named)


def identifying_columns(cases: Sequence[Case]) -> list[str]:
    """By their headings as typed."""
    found = []
    for heading in dict.fromkeys(heading for case in cases for heading in case.columns):
        values = [case.columns.get(heading, "") for case in cases]
        if identifies(heading, values) or _repeats_patient(cases, heading):
            found.append(heading)
    return found


def without_identifiers(cases: Sequence[Case]) -> list[Case]:
    """A patient goes by the id of their first case, which still groups their cases and gives nothing away."""
    left_out = identifying_columns(cases)
    stand_ins: dict[str, str] = {}
    public = []
    for case in cases:
        stand_in = stand_ins.setdefault(case.person, case.id)
        columns = {heading: text for heading, text in case.columns.items() if heading not in left_out}
        public.append(replace(case, patient=stand_in if case.patient else "", columns=columns))
    return public
