"""Several markers in one logistic model. Whatever is learnt from the rows is learnt inside each fold."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .classification import auc

FOLDS = 10


@dataclass(frozen=True, eq=False)
class Logistic:
    columns: np.ndarray
    """Of the markers that it uses."""
    means: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray
    """Per standard deviation."""
    intercept: float

    @classmethod
    def fit(cls, values: np.ndarray, truth: np.ndarray, most: int | None = None) -> "Logistic":
        """With a ridge penalty of 1, on the `most` markers that do best alone."""
        columns = np.arange(values.shape[1])
        if most:
            strengths = np.array([abs(auc(truth, column) - 0.5) for column in values.T])
            columns = np.sort(np.argsort(-strengths.round(12), kind="stable")[:most])
        chosen = values[:, columns]
        means = chosen.mean(0)
        deviations = np.where(np.ptp(chosen, axis=0) > 0, chosen.std(0), 1)
        design = np.column_stack([(chosen - means) / deviations, np.ones(len(truth))])
        is_penalised = np.arange(design.shape[1]) < len(columns)

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = design @ weights
            penalty = weights * is_penalised
            loss = np.logaddexp(0, logits).sum() - logits @ truth + penalty @ penalty / 2
            return loss, design.T @ (expit(logits) - truth) + penalty

        found = minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12).x
        return cls(columns, means, deviations, found[:-1], float(found[-1]))

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return expit((values[:, self.columns] - self.means) / self.deviations @ self.weights + self.intercept)


def folds_by_patient(truth: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Each row's fold. The patients are shuffled, and those with a positive row are dealt out first."""
    owner = np.unique(patients, return_inverse=True)[1]
    has_positive = np.bincount(owner, truth) > 0
    has_negative = np.bincount(owner, ~truth) > 0
    order = np.lexsort((np.random.default_rng(0).random(len(has_positive)), has_negative, ~has_positive))
    # A fold without one of the outcomes would be scored by a model with another prevalence.
    count = min(FOLDS, has_positive.sum(), has_negative.sum())
    return (np.argsort(order) % count)[owner]


def cross_validated(
    values: np.ndarray, truth: np.ndarray, folds: np.ndarray, most: int | None = None
) -> tuple[np.ndarray, list[Logistic]]:
    """Each row's probability by the model that did not see its fold; and those models."""
    scores = np.empty(len(truth))
    models = []
    for fold in np.unique(folds):
        held_out = folds == fold
        models.append(Logistic.fit(values[~held_out], truth[~held_out], most))
        scores[held_out] = models[-1].probabilities(values[held_out])
    return scores, models
