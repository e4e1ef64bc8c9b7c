"""The figures and curves of any yes-or-no classifier, with intervals by patient."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ...core.errors import InputError
from ...core.statistics import bootstrap, interval
from ...figures.charts import COLORS, Chart, write_charts

METRICS = ("auc", "pr_auc", "sensitivity", "specificity", "ppv", "npv", "accuracy", "f1", "brier")


def roc_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The rank form, which is quick enough to resample thousands of times. NaN with one class."""
    positives = int(labels.sum())
    pairs = positives * (len(labels) - positives)
    return (rankdata(scores)[labels == 1].sum() - positives * (positives + 1) / 2) / pairs if pairs else np.nan


def _confusion(labels: np.ndarray, called: np.ndarray) -> np.ndarray:
    return np.bincount(2 * labels + called, minlength=4)


def _figures(labels: np.ndarray, scores: np.ndarray, called: np.ndarray) -> list[float]:
    tn, fp, fn, tp = _confusion(labels, called).astype(float)
    positives = scores[labels == 1]
    precision_at_each_hit = rankdata(-positives, "max") / rankdata(-scores, "max")[labels == 1]
    with np.errstate(invalid="ignore", divide="ignore"):
        return [
            roc_auc(labels, scores),
            precision_at_each_hit.sum() / (tp + fn),
            tp / (tp + fn),
            tn / (tn + fp),
            tp / (tp + fp),
            tn / (tn + fn),
            (tp + tn) / len(labels),
            2 * tp / (2 * tp + fp + fn),
            float(np.mean((scores - labels) ** 2)),
        ]


def auc_estimate(
    labels: np.ndarray, scores: np.ndarray, patients: np.ndarray, minus: np.ndarray | None = None
) -> dict[str, Any]:
    """The AUC, or with `minus` its paired difference from the AUC of those scores."""

    def statistic(rows: np.ndarray) -> float:
        return roc_auc(labels[rows], scores[rows]) - (0 if minus is None else roc_auc(labels[rows], minus[rows]))

    return interval(statistic(np.arange(len(labels))), bootstrap(statistic, patients))


def classifier_report(
    labels: np.ndarray, probabilities: np.ndarray, patients: np.ndarray, threshold: float | np.ndarray
) -> dict[str, Any]:
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    labels = labels.astype(int)
    if len(set(labels)) < 2:
        raise InputError("The test rows hold only one class, so a classifier cannot be scored on them.")
    called = probabilities >= threshold
    resampled = bootstrap(lambda rows: _figures(labels[rows], probabilities[rows], called[rows]), patients)
    values = _figures(labels, probabilities, called)
    metrics = {name: interval(value, column) for name, value, column in zip(METRICS, values, resampled.T, strict=True)}
    observed, predicted = calibration_curve(labels, probabilities, n_bins=5, strategy="quantile")
    precision, recall, _ = precision_recall_curve(labels, probabilities, drop_intermediate=True)
    return {
        "auc": metrics["auc"]["value"],
        "patients": len(set(patients)),
        "samples": len(labels),
        "metrics": metrics,
        "confusion": dict(zip(("tn", "fp", "fn", "tp"), _confusion(labels, called).tolist(), strict=True)),
        "calibration": {"predicted": predicted.tolist(), "observed": observed.tolist()},
        "curves": {
            "roc": [part.tolist() for part in roc_curve(labels, probabilities)[:2]],
            "pr": [recall.tolist(), precision.tolist()],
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
        calibration.line(
            np.transpose([report["calibration"][key] for key in ("predicted", "observed")]), dots=True, color=color
        )
    write_charts([roc, pr, calibration], path)
