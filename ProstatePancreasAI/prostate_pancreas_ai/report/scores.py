"""How well a cohort's scores match its outcomes, for one model or several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ..core import statistics
from ..core.classification import Confusion, auc, average_precision, brier_score
from ..core.delong import auc_difference, auc_estimate
from ..core.statistics import Estimate, estimates
from ..measure import lesions
from ..measure.detection import froc

FALSE_POSITIVE_RATES = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class ModelScores:
    """Each mapping is by case."""

    name: str
    identity: str
    threshold: float
    scores: Mapping[str, float]
    matches: Mapping[str, lesions.LesionMatch] = field(default_factory=dict)


def _figures(truth: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, float]:
    rates = Confusion.of(truth, scores >= threshold).rates()
    return {"average_precision": average_precision(truth, scores), "brier": brier_score(truth, scores)} | rates


def _detection(matches: Sequence[lesions.LesionMatch]) -> dict[str, float]:
    curve = froc(matches)
    precision = lesions.average_precision(matches)
    found = {
        f"sensitivity_at_{rate:g}": curve.sensitivity_at(rate) if curve else np.nan for rate in FALSE_POSITIVE_RATES
    }
    return {"average_precision": np.nan if precision is None else precision} | found


def _without_certainty(found: dict[str, Estimate]) -> dict[str, Estimate]:
    """If all 8 of 8 are right, so is every resample. That is no interval."""
    return {
        name: entry | {"low": None, "high": None} if entry["low"] == entry["high"] else entry
        for name, entry in found.items()
    }


@dataclass(frozen=True)
class CohortScores:
    models: Sequence[ModelScores]
    truth: Mapping[str, bool]
    patients: Mapping[str, str]

    def scored(self, *models: ModelScores) -> list[str]:
        return [case for case in self.truth if all(case in model.scores for model in models)]

    def arrays(self, model: ModelScores, cases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.truth[case] for case in cases], bool), np.array([model.scores[case] for case in cases])

    def _of_model(self, model: ModelScores) -> dict[str, Any]:
        cases = self.scored(model)
        truth, scores = self.arrays(model, cases)
        # A case without a score is given the worst that it could have had.
        worst = [model.scores.get(case, -np.inf if is_positive else np.inf) for case, is_positive in self.truth.items()]
        patients = [self.patients[case] for case in cases]
        found = estimates(lambda rows: _figures(truth[rows], scores[rows], model.threshold), patients, truth)
        return {
            "model": model.name,
            "cases": len(cases),
            "positive": int(truth.sum()),
            "not_scored": len(self.truth) - len(cases),
            "threshold": model.threshold,
            **Confusion.of(truth, scores >= model.threshold)._asdict(),
            "auc": auc_estimate(truth, scores, patients),
            **_without_certainty(found),
            "worst_case_auc": np.nan_to_num(auc(np.array(list(self.truth.values())), np.array(worst))).item(),
        }

    def _paired(self, first: ModelScores, second: ModelScores) -> dict[str, Any]:
        cases = self.scored(first, second)
        truth, own = self.arrays(first, cases)
        _, other = self.arrays(second, cases)

        def differences(rows: np.ndarray) -> dict[str, float]:
            before = _figures(truth[rows], own[rows], first.threshold)
            after = _figures(truth[rows], other[rows], second.threshold)
            return {key: after[key] - before[key] for key in ("average_precision", "sensitivity", "specificity")}

        patients = [self.patients[case] for case in cases]
        area, p = auc_difference(truth, own, other, patients)
        found = estimates(differences, patients, truth)
        return {"first": first.name, "second": second.name, "cases": len(cases), "auc": area, "delong_p": p, **found}

    def _over_lesions(
        self, figures: Callable[[np.ndarray], dict[str, float]], model: ModelScores
    ) -> dict[str, Estimate]:
        """Only the patients who have a lesion tell how many are found."""
        found = estimates(figures, [self.patients[case] for case in model.matches])
        ill = {self.patients[case] for case, match in model.matches.items() if match.hits + match.misses}
        if len(ill) < statistics.FEWEST_FOR_INTERVAL:
            return {name: entry | {"low": None, "high": None} for name, entry in found.items()}
        return _without_certainty(found)

    def _of_lesions(self, model: ModelScores) -> dict[str, Any]:
        matches = list(model.matches.values())
        found = self._over_lesions(lambda rows: _detection([matches[row] for row in rows]), model)
        return {
            "model": model.name,
            "cases": len(matches),
            "lesions": sum(match.hits + match.misses for match in matches),
            **found,
        }

    def _paired_on_lesions(self, first: ModelScores, second: ModelScores) -> dict[str, Any]:
        cases = list(first.matches)

        def differences(rows: np.ndarray) -> dict[str, float]:
            before = _detection([first.matches[cases[row]] for row in rows])
            after = _detection([second.matches[cases[row]] for row in rows])
            return {key: after[key] - before[key] for key in before}

        found = self._over_lesions(differences, first)
        return {"first": first.name, "second": second.name, "cases": len(cases), **found}

    @cached_property
    def ranked(self) -> list[ModelScores]:
        """The models that scored both a positive and a negative case."""
        return [model for model in self.models if len({self.truth[case] for case in self.scored(model)}) == 2]

    @cached_property
    def summary(self) -> dict[str, Any]:
        detecting = [model for model in self.models if froc(list(model.matches.values()))]
        return {
            "outcomes": [self._of_model(model) for model in self.ranked],
            "paired": [self._paired(*two) for two in combinations(self.ranked, 2) if self.scored(*two)],
            "detection": [self._of_lesions(model) for model in detecting],
            "paired_detection": [self._paired_on_lesions(*two) for two in combinations(detecting, 2)],
        }
