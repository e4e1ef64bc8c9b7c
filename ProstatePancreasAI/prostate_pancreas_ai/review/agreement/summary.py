"""A cohort's agreement among readers, and with the AI. Readings with the AI's help are kept apart from the others."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, get_args

import numpy as np

from ...anatomy.targets import PRESETS, PROSTATE
from ...core.classification import share
from ...core.reliability import Weights, bland_altman, icc, kappa
from ...core.statistics import Estimate, estimate, estimates
from ...measure.metrics import pooled_metrics
from ...measure.reader_lesions import PIRADS_SCORES
from ...report.methods import LED_BY_AI, OF_UNKNOWN_ORIGIN
from ...report.outcome import Made
from ..readings.summary import ALL_READERS
from .one_case import AI, AI_WITH_READER, AMONG_READERS, Row

# With fewer, a bootstrap interval is too narrow to decide on.
FEWEST_PATIENTS = 10
OVERLAP_METRICS = ("dice", "surface_dice", "hd_percentile_mm", "assd_mm")
SHARED_LESIONS = "Lesions that both found"
CASE_PIRADS, LESION_PIRADS = "Highest PI-RADS of the case", "PI-RADS of each lesion that both found"
VOLUME, DIAMETER = "Volume (ml)", "Longest axial diameter (mm)"
AIDED_IN_WORDS = {False: "no", None: "unknown", True: "yes"}
_AIDED_ORDER = list(AIDED_IN_WORDS)
_WHOLE_ORGANS = {organ.whole for organ in PRESETS.values()}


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


def _grouped(things: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return groups


def _dice(row: Row) -> float:
    """Two raters who both drew nothing agree, in a case where a third drew something."""
    return 1.0 if row["status"] == "both_empty" else float(row["dice"])


def _distance(row: Row) -> float:
    return {"ok": row.get("hd_percentile_mm"), "both_empty": 0.0}.get(row["status"], np.inf) or 0.0


def _answer(difference: Estimate, margin: float, patients: int) -> str:
    if patients < FEWEST_PATIENTS:
        return "undecided"
    low, high = difference["low"], difference["high"]
    if low is not None and low > -margin:
        return "yes"
    return "no" if high is not None and high < 0 else "undecided"


def _has_both_kinds(rows: Sequence[Row]) -> bool:
    kinds = {row["kind"] for row in rows}
    return kinds == {AMONG_READERS, AI_WITH_READER} and any(row["status"] != "both_empty" for row in rows)


def _within_readers(name: str, rows: Sequence[Row], margin: float) -> dict[str, Any] | None:
    """Case by case: the AI's mean agreement with each reader, minus the readers' mean agreement with each other."""
    unaided = [row for row in rows if row["aided"] is False]
    fair, every = (
        [one for one in _grouped(some, lambda row: row["case"]).values() if _has_both_kinds(one)]
        for some in (unaided, rows)
    )
    if not (cases := fair or every):
        return None
    patients = [own[0]["patient"] for own in cases]
    summary: dict[str, Any] = {"name": name, "cases": len(cases), "patients": len(set(patients))}
    summary["aided"] = max((row["aided"] for own in cases for row in own), key=_AIDED_ORDER.index)
    for key, of, statistic in (("dice", _dice, np.mean), ("distance_mm", _distance, np.median)):
        readers, ai = (
            np.array([np.mean([of(row) for row in own if row["kind"] == kind]) for own in cases])
            for kind in (AMONG_READERS, AI_WITH_READER)
        )
        # Where a structure is missed on both sides, neither is the worse.
        differences = np.subtract(ai, readers, out=np.zeros(len(cases)), where=ai != readers)
        with np.errstate(invalid="ignore"):
            for title, values in (("readers", readers), ("ai", ai), ("difference", differences)):
                summary[f"{title}_{key}"] = estimate(values, patients, statistic)
    return summary | {"answer": _answer(summary["difference_dice"], margin, summary["patients"]) if fair else "unknown"}


def _sizes_in(row: Row) -> Iterator[tuple[tuple[str, str], tuple[float, float]]]:
    if row["status"] != "both_empty":
        yield (row["name"], VOLUME), (row["reference_ml"], row["prediction_ml"])
    if row["status"] == "ok" and row["name"] not in ("tumor", *PROSTATE.parts):
        yield (row["name"], DIAMETER), (row["reference_diameter_mm"], row["prediction_diameter_mm"])
    for first, second in row.get("lesions", {}).get("shared", ()):
        yield (SHARED_LESIONS, VOLUME), (first["volume_ml"], second["volume_ml"])
        yield (SHARED_LESIONS, DIAMETER), (first["longest_axial_mm"], second["longest_axial_mm"])


def _between_readers(
    case: AgreedCase, values: Mapping[str, Mapping[str, Any]], about: tuple[str, ...]
) -> Iterator[Rated]:
    for name, by_reader in values.items():
        for raters in combinations(by_reader, 2):
            yield Rated(
                (*about, name), case.is_aided(*raters), raters, case, (by_reader[raters[0]], by_reader[raters[1]])
            )


def _of_pair(rated: Sequence[Rated], figures: Callable[[np.ndarray], Mapping[str, float]]) -> dict[str, Any]:
    values, (first, second) = np.array([one.values for one in rated]), rated[0].raters
    found = estimates(lambda rows: figures(values[rows]), [one.case.patient for one in rated])
    return {"aided": rated[0].aided, "first": first, "second": second, "count": len(rated), **found}


def _size_metrics(values: np.ndarray) -> dict[str, float]:
    bias, lower, upper = bland_altman(values[:, 1] - values[:, 0])
    return {"icc": icc(values), "bias": bias, "lower_limit": lower, "upper_limit": upper}


def _grade_metrics(values: np.ndarray) -> dict[str, float]:
    kappas = {f"kappa_{weights}": kappa(values[:, 0], values[:, 1], weights) for weights in get_args(Weights)}
    return {"same": float((values[:, 0] == values[:, 1]).mean()), **kappas}


def _pirads_table(rated: Sequence[Rated]) -> dict[str, list[list[int]]]:
    """The first reader's score down, and the second's across."""
    if rated[0].about[0] not in (CASE_PIRADS, LESION_PIRADS):
        return {}
    counts = Counter(one.values for one in rated)
    return {"table": [[counts[first, second] for second in PIRADS_SCORES] for first in PIRADS_SCORES]}


def _icc_of_all(rated: Sequence[Rated]) -> Iterator[dict[str, Any]]:
    """For three or more readers, over the cases that they all read."""
    among_readers = (one for one in rated if AI not in one.raters and one.about[0] != SHARED_LESIONS)
    for ((name, quantity), aided), own in _grouped(among_readers, lambda one: (one.about, one.aided)).items():
        by_case: dict[tuple[str, str], dict[str, float]] = {}
        for one in own:
            by_case.setdefault((one.case.case, one.case.patient), {}).update(zip(one.raters, one.values, strict=True))
        readers = sorted({reader for values in by_case.values() for reader in values})
        complete = {
            key: [values[one] for one in readers] for key, values in by_case.items() if len(values) == len(readers)
        }
        if len(readers) > 2 and complete:
            table = np.array(list(complete.values()))
            found = estimates(lambda rows, table=table: {"icc": icc(table[rows])}, [patient for _, patient in complete])  # type: ignore[misc]
            yield {
                "name": name,
                "quantity": quantity,
                "aided": aided,
                "first": ALL_READERS,
                "second": "",
                "count": len(table),
                **found,
            }


def _lesion_agreement(rows: Sequence[Row]) -> dict[str, Any]:
    counts = np.array(
        [(len(one["shared"]), one["first_only"], one["second_only"]) for one in (row["lesions"] for row in rows)]
    )

    def figures(drawn: np.ndarray) -> dict[str, float]:
        shared, *unshared = counts[drawn].sum(0)
        return {"agreement": share(2 * shared, 2 * shared + sum(unshared))}

    totals = dict(zip(("shared", "first_only", "second_only"), counts.sum(0).tolist(), strict=True))
    return _who(rows[0]) | totals | estimates(figures, [row["patient"] for row in rows])


def _who(row: Row) -> dict[str, Any]:
    return {key: row[key] for key in ("name", "aided", "first", "second")}


def _overlap(rows: Sequence[Row]) -> dict[str, Any]:
    kept = [{key: row.get(key) for key in ("status", *OVERLAP_METRICS)} for row in rows]
    drawn_once = sum(row["status"] != "ok" for row in rows)
    return (
        _who(rows[0])
        | {"cases": len(rows), "drawn_once": drawn_once}
        | pooled_metrics(kept, [row["patient"] for row in rows])
    )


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

    def _rated(self) -> tuple[list[Rated], list[Rated]]:
        """The sizes, and the grades."""
        cases, sizes, grades = {case.case: case for case in self.cases}, list[Rated](), list[Rated]()
        for row in self.rows:
            who = (row["aided"], (row["first"], row["second"]), cases[row["case"]])
            sizes += [Rated(about, *who, values) for about, values in _sizes_in(row)]
            scores = ((first["pirads"], second["pirads"]) for first, second in row.get("lesions", {}).get("shared", ()))
            grades += [Rated((LESION_PIRADS,), *who, two) for two in scores if all(two)]
        for case in self.cases:
            sizes += _between_readers(case, case.numbers, ("The study's fields",))
            grades += _between_readers(case, case.grades, ())
        return sizes, grades

    @cached_property
    def summary(self) -> dict[str, Any]:
        def by_pair(rows: Iterable[Row]) -> Iterable[list[Row]]:
            return _grouped(rows, lambda row: tuple(_who(row).values())).values()

        def in_order(rated: list[Rated]) -> list[list[Rated]]:
            things = list(dict.fromkeys(one.about for one in rated))
            groups = _grouped(rated, lambda one: one[:3]).values()
            return sorted(groups, key=lambda own: (things.index(own[0].about), _AIDED_ORDER.index(own[0].aided)))

        sizes, grades = self._rated()
        structures = _grouped(self.rows, lambda row: row["name"])
        drawn = [row for row in self.rows if row["status"] != "both_empty"]
        pairwise = [
            {"name": own[0].about[0], "quantity": own[0].about[1]} | _of_pair(own, _size_metrics)
            for own in in_order(sizes)
        ]
        return {
            "ai_within_readers": [
                one for name, rows in structures.items() if (one := _within_readers(name, rows, self.margin))
            ],
            "margin": self.margin,
            "overlap": [_overlap(rows) for rows in by_pair(drawn)],
            "sizes": [*pairwise, *_icc_of_all(sizes)],
            "lesions": [_lesion_agreement(rows) for rows in by_pair(row for row in drawn if "lesions" in row)],
            "grades": [
                {"name": own[0].about[0]} | _of_pair(own, _grade_metrics) | _pirads_table(own)
                for own in in_order(grades)
            ],
        }
