"""HBR-Net-18 beside the simple rule, and the tissue autoencoder beside least squares."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.progress import Progress
from ...core.statistics import bootstrap, estimate, format_estimate, interval
from ...core.table import read_table
from ...models.card import ModelCard
from ...models.runner import Model
from ...pipelines.hybrid.patches import Settings, probability_map, regions_of
from ...pipelines.hybrid.signal import PUBLISHED_PROTOCOL, fit_least_squares, simulate
from ..hybrid.cohort import LabelledGland, lesion_rows, real_glands, simulated_glands
from .classifier import roc_auc

_TEST_VERSIONS = 4
Scored = tuple[LabelledGland, np.ndarray, float]
"""A gland, its probabilities, and the threshold of the model that gave them."""


def scored(labelled: LabelledGland, model: Model) -> Scored:
    return labelled, probability_map(labelled.gland, model), model.card.threshold


def with_threshold(model: Model, validation: list[LabelledGland]) -> ModelCard:
    """The card with the threshold that best parts these patients. A patch's own 0.5 calls nearly every gland
    positive.
    """
    ill = np.array([one.lesions.any() for one in validation])
    if len(set(ill)) < 2:
        return model.card
    min_ml, maps = (
        model.card.settings(Settings).min_ml,
        [(probability_map(one.gland, model), one.gland.grid) for one in validation],
    )
    levels = np.arange(50, 96, 2.5) / 100
    called = np.array([[bool(regions_of(values >= level, grid, min_ml)) for values, grid in maps] for level in levels])
    youden = called[:, ill].mean(1) - called[:, ~ill].mean(1)
    return replace(model.card, threshold=float(np.median(levels[youden == youden.max()])))


def _rates(counts: np.ndarray, patients: list[str]) -> dict[str, Any]:
    """`counts` has a row of (tn, fp, fn, tp) for each gland."""

    def rates(rows: np.ndarray) -> list[float]:
        tn, fp, fn, tp = counts[rows].sum(0)
        return [tp / (tp + fn) if tp + fn else np.nan, tn / (tn + fp) if tn + fp else np.nan]

    columns = zip(
        ("sensitivity", "specificity"), rates(np.arange(len(counts))), bootstrap(rates, patients).T, strict=True
    )
    return {name: interval(value, resampled) for name, value, resampled in columns}


def glands_report(results: list[Scored], card: ModelCard, who: str) -> dict[str, Any]:
    settings, patients = card.settings(Settings), [one.patient for one, *_ in results]
    centres = [tuple(one.gland.centres(settings.stride).T) for one, *_ in results]
    calls = {"network": [probability >= threshold for _, probability, threshold in results]}
    if not settings.relative:
        calls["rule"] = [one.rule for one, *_ in results if one.rule is not None]
    metrics: dict[str, Any] = {}
    for method, masks in calls.items():
        rows = list(zip((one for one, *_ in results), masks, centres, strict=True))
        levels = {
            "patch": [2 * one.lesions[at] + mask[at] for one, mask, at in rows],
            "patient": [
                [2 * one.lesions.any() + bool(regions_of(mask, one.gland.grid, settings.min_ml))]
                for one, mask, _ in rows
            ],
        }
        for level, outcomes in levels.items():
            rates = _rates(np.array([np.bincount(outcome, minlength=4) for outcome in outcomes]), patients)
            metrics |= {f"{method}_{level}_{name}": entry for name, entry in rates.items()}
    pairs = [(one.lesions[at], probability[at]) for (one, probability, _), at in zip(results, centres, strict=True)]
    auc = roc_auc(*(np.concatenate(part) for part in zip(*pairs, strict=True)))
    summary = (
        f"Per patient (95% interval), on {len(results)} {who}: sensitivity "
        f"{format_estimate(metrics['network_patient_sensitivity'], 2)}, "
        f"specificity {format_estimate(metrics['network_patient_specificity'], 2)}."
    )
    return {
        "summary": summary,
        "auc": None if np.isnan(auc) else float(auc),
        "patients": len(set(patients)),
        "metrics": metrics,
    }


def evaluate_hbr(model: Model, data: Path, progress: Progress) -> dict[str, Any]:
    settings = model.card.settings(Settings)
    progress(0.0, "Scoring the glands")
    if "lesions" in read_table(data, ("lesions", "mask"))[0].cells or not model.card.simulated:
        return glands_report(
            [scored(one, model) for one in real_glands(lesion_rows(data, "test"), settings)],
            model.card,
            "test patients",
        )
    results = [scored(one, model) for one in simulated_glands(data, "test", _TEST_VERSIONS, settings)]
    return glands_report(
        results, model.card, f"simulated patients in the anatomy of {len(results) // _TEST_VERSIONS} test patients"
    )


def evaluate_autoencoder(model: Model, data: Path, progress: Progress) -> dict[str, Any]:
    """On simulated signals, so `data` is not read."""
    metrics, count = {}, 500
    for snr in (20, 50, 100):
        signals, truth = simulate(np.random.default_rng([2**31, snr]), count, 1 / snr)
        methods: dict[str, Any] = {
            "autoencoder": lambda some: model.run(some)[0],
            "least_squares": lambda some: fit_least_squares(some, PUBLISHED_PROTOCOL, progress),
        }
        for name, method in methods.items():
            method(signals[:1])
            started = time.perf_counter()
            errors = np.abs(method(signals) - truth)[:, :3].mean(1)
            metrics[f"{name}_microseconds_snr_{snr}"] = estimate([(time.perf_counter() - started) / count * 1e6])
            metrics[f"{name}_fraction_error_snr_{snr}"] = estimate(errors)
    summary = (
        f"Mean error of the fractions on {count} simulated signals at SNR 50: "
        f"{format_estimate(metrics['autoencoder_fraction_error_snr_50'])}; "
        f"least squares {format_estimate(metrics['least_squares_fraction_error_snr_50'])}."
    )
    return {"summary": summary, "metrics": metrics}
