"""HBR-Net-18 beside the simple rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.progress import Progress
from ...core.statistics import bootstrap, estimate, format_estimate, interval
from ...imaging.volume import Volume
from ...models.card import ModelCard
from ...models.catalogue import Entry
from ...models.runner import Model, load_model
from ...pipelines.base import Pipeline
from ...pipelines.hybrid.patches import Settings, counting_regions, prepare, probability_map, stage_one_of
from ..recipes.hybrid.cohort import LabelledGland, MappedGland, has_lesions, lesion_rows, real_glands, simulated_glands
from .classifier import roc_auc
from .selection import Selection

_TEST_VERSIONS = 8


class Scored(NamedTuple):
    labelled: LabelledGland
    probability: np.ndarray
    threshold: float
    """Of the model that gave the probabilities."""


def scored(labelled: LabelledGland, model: Model) -> Scored:
    return Scored(labelled, probability_map(labelled.gland, model), model.card.threshold)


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
    called = np.array(
        [[bool(counting_regions(values >= level, grid, min_ml)) for values, grid in maps] for level in levels]
    )
    youden = called[:, ill].mean(1) - called[:, ~ill].mean(1)
    return replace(model.card, threshold=float(np.median(levels[youden == youden.max()])))


def _rates(counts: np.ndarray, patients: list[str]) -> dict[str, Any]:
    """`counts` has a row of (tn, fp, fn, tp) for each gland."""

    def rates(rows: np.ndarray) -> list[float]:
        tn, fp, fn, tp = counts[rows].sum(0)
        return [tp / (tp + fn) if tp + fn else np.nan, tn / (tn + fp) if tn + fp else np.nan]

    # One patient gives no interval.
    draws = bootstrap(rates, patients).T if len(set(patients)) > 1 else np.empty((2, 0))
    columns = zip(("sensitivity", "specificity"), rates(np.arange(len(counts))), draws, strict=True)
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
                [2 * one.lesions.any() + bool(counting_regions(mask, one.gland.grid, settings.min_ml))]
                for one, mask, _ in rows
            ],
        }
        for level, outcomes in levels.items():
            rates = _rates(np.array([np.bincount(outcome, minlength=4) for outcome in outcomes]), patients)
            metrics |= {f"{method}_{level}_{name}": entry for name, entry in rates.items()}
    pairs = [(one.lesions[at], probability[at]) for (one, probability, _), at in zip(results, centres, strict=True)]
    auc = roc_auc(*(np.concatenate(part) for part in zip(*pairs, strict=True)))
    summary = (
        f"Per patient (95% interval), on {who}: sensitivity "
        f"{format_estimate(metrics['network_patient_sensitivity'], 2)}, "
        f"specificity {format_estimate(metrics['network_patient_specificity'], 2)}."
    )
    return {
        "summary": summary,
        "auc": None if np.isnan(auc) else float(auc),
        "patients": len(set(patients)),
        "metrics": metrics,
    }


def _stage_one_metrics(mapped: MappedGland, settings: Settings, stage_one: Pipeline | None) -> dict[str, float]:
    """Inside the gland: the most that any map without a field moves, and the mean share that is left of a field."""

    def channels(volumes: Sequence[Volume], pipeline: Pipeline | None) -> np.ndarray:
        gland = prepare(volumes, mapped.mask, settings, pipeline)
        return np.log(gland.channels[:, gland.mask].clip(1e-6))

    true = channels(mapped.without_fields, None)
    moved = np.abs(np.expm1(channels(mapped.without_fields, stage_one) - true))
    added, left = (np.linalg.norm(channels(mapped.volumes, one) - true, axis=1) for one in (None, stage_one))
    return {
        "median_moved": float(np.median(moved, 1).max()),
        "voxel_moved": float(moved.max()),
        "field_left": float(left.sum() / added.sum()),
    }


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    model, settings, stage_one = load_model(entry.folder), entry.card.settings(Settings), stage_one_of(entry)
    progress(0.0, "Scoring the glands")
    who = selection.who(len(selection.patients))
    if not model.card.simulated or has_lesions(selection.table):
        rows = [row for row in lesion_rows(selection.table) if row.person in selection.patients]
        results = [scored(one.prepared(settings, stage_one), model) for one in real_glands(rows, settings)]
        return glands_report(results, model.card, who)
    results, figures = [], []
    for one in simulated_glands(selection.cohort(), selection.cases(), _TEST_VERSIONS):
        results.append(scored(one.prepared(settings, stage_one), model))
        figures.append(_stage_one_metrics(one, settings, stage_one))
    report = glands_report(results, model.card, f"{len(results)} simulated patients in the anatomy of {who}")
    patients = [one.labelled.patient for one in results]
    report["metrics"] |= {f"stage_one_{key}": estimate([one[key] for one in figures], patients) for key in figures[0]}
    return report | {"stage_one_most_moved": max(one["voxel_moved"] for one in figures)}
