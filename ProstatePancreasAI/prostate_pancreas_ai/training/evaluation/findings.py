"""A finding or gland classifier beside the ADC baseline, by finding and by patient."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.progress import Progress
from ...core.statistics import format_estimate
from ...pipelines.findings.features import low_adc
from ...pipelines.findings.scorers import Scorer
from ..findings.samples import Sample, level_of, read_samples
from .classifier import auc_estimate, classifier_report


def findings_report(
    samples: list[Sample], probabilities: np.ndarray, thresholds: np.ndarray, how: str
) -> dict[str, Any]:
    labels, patients = np.array([one.label for one in samples]), np.array([one.patient for one in samples])
    baseline = np.array([np.mean([low_adc(patch) for patch in one.patches]) for one in samples])
    report = classifier_report(labels, probabilities, patients, thresholds)
    people = np.unique(patients)
    ill, highest, limits = (
        np.array([values[patients == who].max() for who in people]) for values in (labels, probabilities, thresholds)
    )
    by_patient = classifier_report(ill, highest, people, limits)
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
        f"AUC (95% interval) {format_estimate(report['metrics']['auc'], 2)} {how}, on {len(samples)} samples "
        f"of {len(people)} patients; "
        f"mean ADC alone gives {report['baseline_auc']['mean ADC']['value']:.2f}."
    )
    return {"summary": summary, **report}


def evaluate_findings(folder: Path, data: Path, progress: Progress) -> dict[str, Any]:
    """The model itself on `test` rows. Without any, its recipe is cross-validated, since the model may have
    seen the rest.
    """
    from ..patch_classifiers import PatchRun, out_of_fold

    scorer = Scorer(folder)
    settings = scorer.settings
    if level_of(data) != settings.level:
        raise InputError(
            f"{scorer.card.name} scores each {settings.level}, and {data} has a row for each {level_of(data)}."
        )
    if samples := read_samples(data, test=True, guided=settings.guided):
        probabilities = np.array([scorer.pooled_probability(one.patches) for one in samples])
        return findings_report(samples, probabilities, np.full(len(samples), scorer.card.threshold), "on test rows")
    samples = read_samples(data, test=False, guided=settings.guided)
    answers = out_of_fold(PatchRun.of(scorer.card), settings.level, samples, scorer.members, progress)
    return findings_report(samples, answers[0], answers[1], "out of fold")
