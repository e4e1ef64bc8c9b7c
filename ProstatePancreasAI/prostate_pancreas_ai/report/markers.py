"""How well each marker tells the outcome, how the markers differ, and how they do together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TypedDict

import numpy as np

from ..cohort.marker_study import Marker
from ..core.association import Association, adjusted, association
from ..core.classification import auc, roc_curve
from ..core.delong import auc_difference, auc_estimate
from ..core.errors import InputError
from ..core.logistic import Logistic, cross_validated, folds_by_patient
from ..core.statistics import FEWEST_FOR_INTERVAL, has_enough_patients

COMBINED = "Logistic model"
MOST_COMPARED = 8


class MarkerRow(TypedDict):
    name: str
    direction: str
    """higher or lower: the values that were read as suspicious."""
    direction_from_data: bool
    rows: int
    patients: int
    positive: int
    missing: int
    auc: float
    low: float | None
    high: float | None
    p: float | None
    p_adjusted: float | None
    cut_off: float
    """Where sensitivity plus specificity is highest in these rows. The value itself is a positive call."""
    sensitivity: float
    specificity: float


class ComparisonRow(TypedDict):
    first: str
    second: str
    rows: int
    difference: float | None
    """The first's AUC minus the second's, on the rows that have both."""
    low: float | None
    high: float | None
    p: float | None
    p_adjusted: float | None


@dataclass(frozen=True, eq=False)
class Combination:
    marker: Marker
    """Each row's probability, by a model that did not see its patient."""
    folds: np.ndarray
    """From 1. It is 0 for a row that lacks a marker."""
    of_folds: list[Logistic]
    of_all: Logistic


def combination(markers: Sequence[Marker], truth: np.ndarray, patients: np.ndarray, most: int | None) -> Combination:
    if len(markers) < 2:
        raise InputError("One marker cannot be combined. Name more with --markers.")
    values = np.column_stack([marker.values for marker in markers])
    complete = ~np.isnan(values).any(1)
    if len(set(truth[complete])) < 2 or not has_enough_patients(patients[complete], truth[complete]):
        raise InputError(
            f"A model takes {FEWEST_FOR_INTERVAL} patients of each outcome who have every marker, and only "
            f"{truth[complete].sum()} positive and {(~truth[complete]).sum()} negative rows do. Leave out --combine."
        )
    scores = np.full(len(truth), np.nan)
    folds = np.zeros(len(truth), int)
    folds[complete] = folds_by_patient(truth[complete], patients[complete]) + 1
    scores[complete], models = cross_validated(values[complete], truth[complete], folds[complete], most)
    of_all = Logistic.fit(values[complete], truth[complete], most)
    return Combination(Marker(COMBINED, scores, "higher"), folds, models, of_all)


@dataclass(frozen=True, eq=False)
class Analysis:
    truth: np.ndarray
    patients: np.ndarray
    given: Sequence[Marker]
    combined: Combination | None = None

    @property
    def markers(self) -> list[Marker]:
        return [*self.given, *([self.combined.marker] if self.combined else [])]

    def sign(self, marker: Marker) -> int:
        """-1 where low values are the suspicious ones."""
        if marker.direction:
            return -1 if marker.direction == "lower" else 1
        known = ~np.isnan(marker.values)
        return -1 if auc(self.truth[known], marker.values[known]) < 0.5 else 1

    def curve(self, marker: Marker) -> np.ndarray:
        known = ~np.isnan(marker.values)
        return roc_curve(self.truth[known], self.sign(marker) * marker.values[known])

    @cached_property
    def associations(self) -> list[Association]:
        """Cross-validated scores get none: each depends on the other rows' outcomes."""
        known = (~np.isnan(marker.values) for marker in self.given)
        found = [
            association(self.truth[rows], marker.values[rows], self.patients[rows])
            for marker, rows in zip(self.given, known, strict=True)
        ]
        return found + ([Association()] if self.combined else [])

    def _row(self, marker: Marker, p: float | None, p_adjusted: float | None) -> MarkerRow:
        known = ~np.isnan(marker.values)
        sign = self.sign(marker)
        scores = sign * marker.values[known]
        area = auc_estimate(self.truth[known], scores, self.patients[known])
        false_share, sensitivity = self.curve(marker)[1:].T
        best = (sensitivity - false_share).argmax()
        return MarkerRow(
            name=marker.name,
            direction="lower" if sign < 0 else "higher",
            direction_from_data=marker.direction is None,
            rows=len(scores),
            patients=len(set(self.patients[known])),
            positive=int(self.truth[known].sum()),
            missing=int((~known).sum()),
            auc=area["value"] or 0.0,
            low=area["low"],
            high=area["high"],
            p=p,
            p_adjusted=p_adjusted,
            cut_off=float(sign * np.unique(scores)[::-1][best]),
            sensitivity=float(sensitivity[best]),
            specificity=float(1 - false_share[best]),
        )

    @cached_property
    def rows(self) -> list[MarkerRow]:
        p_values = [found.p for found in self.associations]
        return list(map(self._row, self.markers, p_values, adjusted(p_values)))

    def _comparison(self, first: Marker, second: Marker) -> ComparisonRow:
        both = ~np.isnan(first.values + second.values)
        of_first, of_second = (self.sign(marker) * marker.values[both] for marker in (first, second))
        difference, p = auc_difference(self.truth[both], of_second, of_first, self.patients[both])
        return ComparisonRow(
            first=first.name,
            second=second.name,
            rows=int(both.sum()),
            difference=difference["value"],
            low=difference["low"],
            high=difference["high"],
            p=p,
            p_adjusted=None,
        )

    @cached_property
    def comparisons(self) -> list[ComparisonRow]:
        pairs = combinations(self.markers, 2) if len(self.given) <= MOST_COMPARED else ()
        rows = [self._comparison(*pair) for pair in pairs]
        for row, p_adjusted in zip(rows, adjusted([row["p"] for row in rows]), strict=True):
            row["p_adjusted"] = p_adjusted
        return rows
