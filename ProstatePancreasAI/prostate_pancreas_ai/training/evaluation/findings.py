"""A finding or gland classifier beside the ADC baseline, by finding and by patient."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ...core.progress import Progress
from ...core.statistics import format_estimate
from ...models.catalogue import Entry
from ...pipelines.findings.features import low_adc
from ...pipelines.findings.scorers import PatchScorer, open_scorer
from ..recipes.findings.samples import Sample, level_of, read_samples
from .classifier import auc_estimate, classifier_report
from .selection import Selection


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


def _scorer(model: Entry, table: Path) -> PatchScorer:
    scorer = open_scorer(model.folder)
    if (level_of(table) == "finding") != (scorer.settings.level == "finding"):
        raise InputError(
            f"{scorer.card.name} scores each {scorer.settings.level}, "
            f"and {private(table)} has a row for each {level_of(table)}."
        )
    return scorer


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    scorer = _scorer(model, selection.table)
    settings = scorer.settings
    samples = read_samples(selection.table, settings.guided, selection.patients, settings.scale, settings.level)
    probabilities = np.array([scorer.pooled_probability(sample.patches) for sample in samples])
    how = f"on {len(samples)} samples of {selection.who(len(selection.patients))}"
    return findings_report(samples, probabilities, np.full(len(samples), scorer.card.threshold), how)


def cross_validated(model: Entry, table: Path, progress: Progress) -> dict[str, Any]:
    """For a table without `test` rows. The recipe is measured, since the model may have seen every patient."""
    from ..recipes.findings.patch_classifiers import PatchRun, out_of_fold

    scorer = _scorer(model, table)
    run = PatchRun.of(scorer.card)
    settings = scorer.settings
    samples = read_samples(table, settings.guided, scale=settings.scale, level=settings.level)
    answers = out_of_fold(run, settings.level, samples, scorer.members, progress)
    return out_of_fold_report(samples, answers)
