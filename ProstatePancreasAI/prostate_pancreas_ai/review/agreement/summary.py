"""A cohort's agreement among readers, and with the AI. Readings with the AI's help are kept apart from the others."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np

from ...anatomy.targets import PRESETS, PROSTATE
from ...core.reliability import Weights, bland_altman, icc, kappa, ratio
from ...core.statistics import Estimate, estimate, estimates
from ...measure.metrics import pooled_metrics
from ...measure.reader_lesions import PIRADS_SCORES
from ...report.methods import LED_BY_AI, OF_UNKNOWN_ORIGIN
from ...report.outcome import Made
from ...report.summary import paired_dice
from ..readings.summary import ALL_READERS
from .one_case import AI, AI_WITH_READER, AMONG_READERS

# With fewer, a bootstrap interval is too narrow to decide on.
FEWEST_PATIENTS = 10
OVERLAP_METRICS = ("dice", "surface_dice", "hd_percentile_mm", "assd_mm")
SHARED_LESIONS = "Lesions that both found"
CASE_PIRADS = "Highest PI-RADS of the case"
LESION_PIRADS = "PI-RADS of each lesion that both found"
VOLUME = "Volume (ml)"
DIAMETER = "Longest axial diameter (mm)"
AIDED_IN_WORDS = {False: "no", None: "unknown", True: "yes"}
_AIDED_ORDER = list(AIDED_IN_WORDS)
_WHOLE_ORGANS = {organ.whole for organ in PRESETS.values()}
Item = TypeVar("Item")
Row = dict[str, Any]
"""A RaterPair as a batch's record holds it, with its case; or a line of the cohort's summary."""


@dataclass(frozen=True)
class AgreedCase:
    case: str
    patient: str
    rows: list[Row]
    made: Mapping[str, Made]
    """By rater, the AI among them."""
    grades: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By scale and reader: the place on that scale."""
    numbers: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    seen: bool = False
    """Whether the AI trained on this scan."""

    def is_aided(self, *raters: str) -> bool | None:
        """Whether one of them began from the AI's mask. None where that is not known."""
        kinds = {self.made[rater]["kind"] for rater in raters if rater != AI}
        if kinds.intersection(LED_BY_AI):
            return True
        return None if kinds.intersection(OF_UNKNOWN_ORIGIN) else False


class Rated(NamedTuple):
    """Two raters' values of one thing."""

    about: tuple[str, ...]
    aided: bool | None
    raters: tuple[str, str]
    case: AgreedCase
    values: tuple[float, float]


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """In the order of each group's first item."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _distance(row: Row) -> float:
    return {"ok": row.get("hd_percentile_mm"), "both_empty": 0.0}.get(row["status"], np.inf) or 0.0


def _answer(difference: Estimate, margin: float, patients: int) -> str:
    if patients < FEWEST_PATIENTS:
        return "undecided"
    low = difference["low"]
    high = difference["high"]
    if low is not None and low > -margin:
        return "yes"
    return "no" if high is not None and high < 0 else "undecided"


def _cases_with_both_kinds(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each case in which somebody drew the structure, and both the AI and readers can be compared."""
    return [
        of_case
        for of_case in _grouped(rows, lambda row: row["case"])
        if {row["kind"] for row in of_case} == {AMONG_READERS, AI_WITH_READER}
        and any(row["status"] != "both_empty" for row in of_case)
    ]


def _case_means(cases: Sequence[list[Row]], kind: str, metric: Callable[[Row], float]) -> np.ndarray:
    return np.array([np.mean([metric(row) for row in rows if row["kind"] == kind]) for rows in cases])


def _within_readers(rows: Sequence[Row], margin: float) -> dict[str, Any] | None:
    """Case by case: the AI's mean agreement with each reader, minus the readers' mean agreement with each other."""
    unaided = _cases_with_both_kinds([row for row in rows if row["aided"] is False])
    cases = unaided or _cases_with_both_kinds(rows)
    if not cases:
        return None
    patients = [of_case[0]["patient"] for of_case in cases]
    summary: dict[str, Any] = {"name": rows[0]["name"], "cases": len(cases), "patients": len(set(patients))}
    summary["aided"] = max((row["aided"] for of_case in cases for row in of_case), key=_AIDED_ORDER.index)
    for key, metric, statistic in (("dice", paired_dice, np.mean), ("distance_mm", _distance, np.median)):
        readers = _case_means(cases, AMONG_READERS, metric)
        ai = _case_means(cases, AI_WITH_READER, metric)
        # Where a structure is missed on both sides, neither is the worse.
        differences = np.subtract(ai, readers, out=np.zeros(len(cases)), where=ai != readers)
        with np.errstate(invalid="ignore"):
            for title, values in (("readers", readers), ("ai", ai), ("difference", differences)):
                summary[f"{title}_{key}"] = estimate(values, patients, statistic)
    summary["answer"] = _answer(summary["difference_dice"], margin, summary["patients"]) if unaided else "unknown"
    return summary


def _rating(case: AgreedCase, row: Row, about: tuple[str, ...], first: float, second: float) -> Rated:
    return Rated(about, row["aided"], (row["first"], row["second"]), case, (first, second))


def _shared_lesions(row: Row) -> list[tuple[Row, Row]]:
    return list(row.get("lesions", {}).get("shared", ()))


def _sizes_in(case: AgreedCase, row: Row) -> Iterator[Rated]:
    name = row["name"]
    if row["status"] != "both_empty":
        yield _rating(case, row, (name, VOLUME), row["reference_ml"], row["prediction_ml"])
    if row["status"] == "ok" and name not in ("tumor", *PROSTATE.parts):
        yield _rating(case, row, (name, DIAMETER), row["reference_diameter_mm"], row["prediction_diameter_mm"])
    for first, second in _shared_lesions(row):
        yield _rating(case, row, (SHARED_LESIONS, VOLUME), first["volume_ml"], second["volume_ml"])
        yield _rating(case, row, (SHARED_LESIONS, DIAMETER), first["longest_axial_mm"], second["longest_axial_mm"])


def _lesion_grades_in(case: AgreedCase, row: Row) -> Iterator[Rated]:
    for first, second in _shared_lesions(row):
        if first["pirads"] and second["pirads"]:
            yield _rating(case, row, (LESION_PIRADS,), first["pirads"], second["pirads"])


def _between_readers(case: AgreedCase, answers: Mapping[str, Mapping[str, float]], *about: str) -> Iterator[Rated]:
    for name, by_reader in answers.items():
        for first, second in combinations(by_reader, 2):
            values = (by_reader[first], by_reader[second])
            yield Rated((*about, name), case.is_aided(first, second), (first, second), case, values)


def _ratings_by_pair(rated: Sequence[Rated]) -> list[list[Rated]]:
    """A group for each thing, arm and pair of raters. Of each thing, the unaided come first."""
    things = list(dict.fromkeys(rating.about for rating in rated))
    groups = _grouped(rated, lambda rating: (rating.about, rating.aided, rating.raters))
    return sorted(groups, key=lambda group: (things.index(group[0].about), _AIDED_ORDER.index(group[0].aided)))


def _of_pair(rated: Sequence[Rated], metrics: Callable[[np.ndarray], Mapping[str, Any]]) -> dict[str, Any]:
    values = np.array([rating.values for rating in rated])
    first, second = rated[0].raters
    found = estimates(lambda rows: metrics(values[rows]), [rating.case.patient for rating in rated], stacked=True)
    return {"aided": rated[0].aided, "first": first, "second": second, "count": len(rated), **found}


def _size_metrics(values: np.ndarray) -> dict[str, Any]:
    bias, lower, upper = bland_altman(values[..., 1] - values[..., 0])
    return {"icc": icc(values), "bias": bias, "lower_limit": lower, "upper_limit": upper}


def _grade_metrics(values: np.ndarray) -> dict[str, Any]:
    first, second = np.moveaxis(values, -1, 0)
    kappas = {f"kappa_{weights}": kappa(first, second, weights) for weights in get_args(Weights)}
    return {"same": (first == second).mean(-1), **kappas}


def _pirads_table(rated: Sequence[Rated]) -> dict[str, list[list[int]]]:
    """The first reader's score down, and the second's across."""
    if rated[0].about[0] not in (CASE_PIRADS, LESION_PIRADS):
        return {}
    counts = Counter(rating.values for rating in rated)
    return {"table": [[counts[first, second] for second in PIRADS_SCORES] for first in PIRADS_SCORES]}


def _icc_of_all(rated: Sequence[Rated]) -> dict[str, Any] | None:
    """Of one thing in one arm. For three or more readers, over the cases that they all read."""
    readers = sorted({reader for rating in rated for reader in rating.raters})
    complete = []
    patients = []
    for of_case in _grouped(rated, lambda rating: rating.case.case):
        values = dict(pair for rating in of_case for pair in zip(rating.raters, rating.values, strict=True))
        if len(values) == len(readers):
            complete.append([values[reader] for reader in readers])
            patients.append(of_case[0].case.patient)
    if len(readers) < 3 or not complete:
        return None
    table = np.array(complete)
    found = estimates(lambda rows: {"icc": icc(table[rows])}, patients, stacked=True)
    return {"aided": rated[0].aided, "first": ALL_READERS, "second": "", "count": len(table), **found}


def _size_agreement(rated: Sequence[Rated]) -> list[dict[str, Any]]:
    """Of each pair of raters, and then of all readers together."""
    found: list[tuple[Rated, dict[str, Any] | None]] = []
    for group in _ratings_by_pair(rated):
        found.append((group[0], _of_pair(group, _size_metrics)))
    among_readers = [rating for rating in rated if AI not in rating.raters and rating.about[0] != SHARED_LESIONS]
    for group in _grouped(among_readers, lambda rating: (rating.about, rating.aided)):
        found.append((group[0], _icc_of_all(group)))
    return [{"name": first.about[0], "quantity": first.about[1]} | entry for first, entry in found if entry]


def _grade_agreement(rated: Sequence[Rated]) -> dict[str, Any]:
    return {"name": rated[0].about[0]} | _of_pair(rated, _grade_metrics) | _pirads_table(rated)


def _lesion_agreement(rows: Sequence[Row]) -> dict[str, Any]:
    shared = np.array([len(_shared_lesions(row)) for row in rows])
    first_only = np.array([row["lesions"]["first_only"] for row in rows])
    second_only = np.array([row["lesions"]["second_only"] for row in rows])
    drawn = 2 * shared + first_only + second_only

    def metrics(cases: np.ndarray) -> dict[str, Any]:
        return {"agreement": ratio(2 * shared[cases].sum(-1), drawn[cases].sum(-1))}

    totals = {"shared": int(shared.sum()), "first_only": int(first_only.sum()), "second_only": int(second_only.sum())}
    return _who(rows[0]) | totals | estimates(metrics, [row["patient"] for row in rows], stacked=True)


def _who(row: Row) -> dict[str, Any]:
    return {key: row[key] for key in ("name", "aided", "first", "second")}


def _rows_by_pair(rows: Iterable[Row]) -> list[list[Row]]:
    return _grouped(rows, lambda row: tuple(_who(row).values()))


def _overlap(rows: Sequence[Row]) -> dict[str, Any]:
    kept = [{key: row.get(key) for key in ("status", *OVERLAP_METRICS)} for row in rows]
    counts = {"cases": len(rows), "drawn_once": sum(row["status"] != "ok" for row in rows)}
    return _who(rows[0]) | counts | pooled_metrics(kept, [row["patient"] for row in rows])


@dataclass(frozen=True)
class CohortAgreement:
    cases: Sequence[AgreedCase]
    margin: float

    @cached_property
    def leaves_out_seen(self) -> bool:
        return 0 < sum(case.seen for case in self.cases) < len(self.cases)

    @cached_property
    def rows(self) -> list[Row]:
        """Whole organs first."""
        rows = [
            {"case": case.case, "patient": case.patient, "aided": case.is_aided(row["first"], row["second"])} | row
            for case in self.cases
            for row in case.rows
            if not (row["second"] == AI and case.seen and self.leaves_out_seen)
        ]
        names = sorted(dict.fromkeys(row["name"] for row in rows), key=lambda name: name not in _WHOLE_ORGANS)
        return sorted(
            rows, key=lambda row: (names.index(row["name"]), _AIDED_ORDER.index(row["aided"]), row["second"] == AI)
        )

    def _sizes_and_grades(self) -> tuple[list[Rated], list[Rated]]:
        cases = {case.case: case for case in self.cases}
        sizes: list[Rated] = []
        grades: list[Rated] = []
        for row in self.rows:
            sizes += _sizes_in(cases[row["case"]], row)
            grades += _lesion_grades_in(cases[row["case"]], row)
        for case in self.cases:
            sizes += _between_readers(case, case.numbers, "The study's fields")
            grades += _between_readers(case, case.grades)
        return sizes, grades

    @cached_property
    def summary(self) -> dict[str, Any]:
        sizes, grades = self._sizes_and_grades()
        verdicts = [_within_readers(rows, self.margin) for rows in _grouped(self.rows, lambda row: row["name"])]
        drawn = [row for row in self.rows if row["status"] != "both_empty"]
        with_lesions = [row for row in drawn if "lesions" in row]
        return {
            "ai_within_readers": [verdict for verdict in verdicts if verdict],
            "margin": self.margin,
            "overlap": [_overlap(rows) for rows in _rows_by_pair(drawn)],
            "sizes": _size_agreement(sizes),
            "lesions": [_lesion_agreement(rows) for rows in _rows_by_pair(with_lesions)],
            "grades": [_grade_agreement(group) for group in _ratings_by_pair(grades)],
        }
