"""A finding or gland classifier's answers beside the ADC baseline, by finding and by patient."""

from typing import Any

import numpy as np

from ...core.statistics import format_estimate
from ...pipelines.findings.features import low_adc
from ..recipes.findings.samples import Sample
from .classifier import auc_estimate, classifier_report


def findings_report(
    samples: list[Sample], probabilities: np.ndarray, thresholds: np.ndarray, how: str
) -> dict[str, Any]:
    labels = np.array([sample.label for sample in samples])
    patients = np.array([sample.patient for sample in samples])
    baseline = np.array([np.mean([low_adc(patch) for patch in sample.patches]) for sample in samples])
    report = classifier_report(labels, probabilities, patients, thresholds)
    people = np.unique(patients)

    def highest(values: np.ndarray) -> np.ndarray:
        return np.array([values[patients == who].max() for who in people])

    by_patient = classifier_report(highest(labels), highest(probabilities), people, highest(thresholds))
    report |= {
        "patient_metrics": by_patient["metrics"],
        "baseline_auc": {"mean ADC": auc_estimate(labels, baseline, patients)},
        "auc_minus_baseline": auc_estimate(labels, probabilities, patients, minus=baseline),
        "per_case": [
            {"patient": str(who), "label": int(label), "probability": float(p), "right": bool((p >= limit) == label)}
            for who, label, p, limit in zip(patients, labels, probabilities, thresholds, strict=True)
        ],
    }
    summary = (
        f"AUC (95% interval) {format_estimate(report['metrics']['auc'], 2)} {how}; "
        f"mean ADC alone gives {report['baseline_auc']['mean ADC']['value']:.2f}."
    )
    return {"summary": summary, **report}


def out_of_fold_report(samples: list[Sample], answers: np.ndarray) -> dict[str, Any]:
    """`answers` holds each sample's probability and threshold."""
    how = f"out of fold, on {len(samples)} samples of {len({sample.patient for sample in samples})} patients"
    return findings_report(samples, answers[0], answers[1], how)
