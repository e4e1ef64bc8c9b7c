"""The figures and curves of any yes-or-no classifier, with intervals by patient."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ...core.classification import (
    Confusion,
    auc,
    average_precision,
    brier_score,
    precision_recall_curve,
    roc_curve,
    share,
)
from ...core.errors import InputError
from ...core.statistics import Estimate, bootstrap, estimates, interval
from ...figures.charts import COLORS, Chart, write_charts


def _metrics(truth: np.ndarray, scores: np.ndarray, called: np.ndarray) -> dict[str, float]:
    confusion = Confusion.of(truth, called)
    hits = confusion.true_positives
    errors = confusion.false_positives + confusion.false_negatives
    return {
        "auc": auc(truth, scores),
        "pr_auc": average_precision(truth, scores),
        **confusion.rates(),
        "accuracy": (len(truth) - errors) / len(truth),
        "f1": share(2 * hits, 2 * hits + errors),
        "brier": brier_score(truth, scores),
    }


def auc_estimate(
    labels: np.ndarray, scores: np.ndarray, patients: np.ndarray, minus: np.ndarray | None = None
) -> Estimate:
    """The AUC, or with `minus` its paired difference from the AUC of those scores."""
    truth = labels == 1

    def statistic(rows: np.ndarray) -> float:
        return auc(truth[rows], scores[rows]) - (0 if minus is None else auc(truth[rows], minus[rows]))

    return interval(statistic(np.arange(len(truth))), bootstrap(statistic, patients))


def classifier_report(
    labels: np.ndarray, probabilities: np.ndarray, patients: np.ndarray, threshold: float | np.ndarray
) -> dict[str, Any]:
    from sklearn.calibration import calibration_curve

    truth = labels == 1
    if truth.all() or not truth.any():
        raise InputError("The test rows hold only one class, so a classifier cannot be scored on them.")
    called = probabilities >= threshold
    metrics = estimates(lambda rows: _metrics(truth[rows], probabilities[rows], called[rows]), patients)
    hits, false_alarms, misses, rightly_clear = Confusion.of(truth, called)
    observed, predicted = calibration_curve(truth, probabilities, n_bins=5, strategy="quantile")
    return {
        "auc": metrics["auc"]["value"],
        "patients": len(set(patients)),
        "samples": len(truth),
        "metrics": metrics,
        "confusion": {"tn": rightly_clear, "fp": false_alarms, "fn": misses, "tp": hits},
        "calibration": {"predicted": predicted.tolist(), "observed": observed.tolist()},
        "curves": {
            "roc": roc_curve(truth, probabilities).T.tolist(),
            # As scikit-learn gives it: from the lowest score up, to a last point at which nothing is called.
            "pr": np.vstack([precision_recall_curve(truth, probabilities)[::-1], [0, 1]]).T.tolist(),
        },
    }


def draw_classifier_curves(reports: Mapping[str, dict[str, Any]], path: Path) -> None:
    roc = Chart("ROC", "1 - specificity", "Sensitivity", (0, 1))
    pr = Chart("Precision and recall", "Sensitivity", "PPV", (0, 1))
    calibration = Chart("Calibration, in fifths", "Predicted probability", "Observed share", (0, 1))
    for chart in (roc, calibration):
        chart.add("dashes", [(0, 0), (1, 1)], "grey")
    for (name, report), color in zip(reports.items(), cycle(COLORS)):
        roc.line(np.transpose(report["curves"]["roc"]), f"{name} (AUC {report['auc']:.2f})", color=color)
        recall, precision = report["curves"]["pr"]
        pr.line(np.column_stack([np.repeat(recall, 2)[1:], np.repeat(precision, 2)[:-1]]), color=color)
        bins = report["calibration"]
        calibration.line(np.column_stack([bins["predicted"], bins["observed"]]), dots=True, color=color)
    write_charts([roc, pr, calibration], path)
