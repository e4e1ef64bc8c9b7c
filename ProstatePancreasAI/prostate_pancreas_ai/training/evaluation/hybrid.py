"""HBR-Net-18 beside the simple rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.classification import Confusion, auc
from ...core.progress import Progress
from ...core.statistics import Estimate, estimate, estimates, format_estimate
from ...imaging.volume import Volume
from ...models.card import ModelCard
from ...models.catalogue import Entry
from ...models.runner import Model, load_model
from ...pipelines.base import Pipeline
from ...pipelines.hybrid.patches import Settings, counting_regions, prepare, probability_map, stage_one_of
from ..recipes.hybrid.cohort import LabelledGland, MappedGland, has_lesions, lesion_rows, real_glands, simulated_glands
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
    ill = np.array([labelled.lesions.any() for labelled in validation])
    if len(set(ill)) < 2:
        return model.card
    min_ml = model.card.settings(Settings).min_ml
    maps = [(probability_map(labelled.gland, model), labelled.gland.grid) for labelled in validation]
    levels = np.arange(50, 96, 2.5) / 100
    called = np.array(
        [[bool(counting_regions(values >= level, grid, min_ml)) for values, grid in maps] for level in levels]
    )
    youden = called[:, ill].mean(1) - called[:, ~ill].mean(1)
    return replace(model.card, threshold=float(np.median(levels[youden == youden.max()])))


def _rates(confusions: list[Confusion], patients: list[str]) -> dict[str, Estimate]:
    counts = np.array(confusions)

    def pooled(rows: np.ndarray) -> dict[str, float]:
        rates = Confusion(*counts[rows].sum(0)).rates()
        return {name: rates[name] for name in ("sensitivity", "specificity")}

    return estimates(pooled, patients)


def _at_patches(values: np.ndarray, labelled: LabelledGland, settings: Settings) -> np.ndarray:
    return values[tuple(labelled.gland.centres(settings.stride).T)]


def _by_patch(labelled: LabelledGland, called: np.ndarray, settings: Settings) -> Confusion:
    return Confusion.of(_at_patches(labelled.lesions, labelled, settings), _at_patches(called, labelled, settings))


def _by_patient(labelled: LabelledGland, called: np.ndarray, settings: Settings) -> Confusion:
    regions = counting_regions(called, labelled.gland.grid, settings.min_ml)
    return Confusion.of(np.array(labelled.lesions.any()), np.array(bool(regions)))


def glands_report(results: list[Scored], card: ModelCard, who: str) -> dict[str, Any]:
    settings = card.settings(Settings)
    glands = [result.labelled for result in results]
    patients = [labelled.patient for labelled in glands]
    calls = {"network": [result.probability >= result.threshold for result in results]}
    if not settings.relative:
        calls["rule"] = [labelled.rule for labelled in glands if labelled.rule is not None]
    metrics: dict[str, Estimate] = {}
    for method, masks in calls.items():
        for level, judge in (("patch", _by_patch), ("patient", _by_patient)):
            confusions = [judge(labelled, mask, settings) for labelled, mask in zip(glands, masks, strict=True)]
            metrics |= {f"{method}_{level}_{name}": rate for name, rate in _rates(confusions, patients).items()}
    truth = np.concatenate([_at_patches(labelled.lesions, labelled, settings) for labelled in glands])
    scores = np.concatenate([_at_patches(result.probability, result.labelled, settings) for result in results])
    patch_auc = auc(truth, scores)
    summary = (
        f"Per patient (95% interval), on {who}: sensitivity "
        f"{format_estimate(metrics['network_patient_sensitivity'], 2)}, "
        f"specificity {format_estimate(metrics['network_patient_specificity'], 2)}."
    )
    return {
        "summary": summary,
        "auc": None if np.isnan(patch_auc) else patch_auc,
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
    added = np.linalg.norm(channels(mapped.volumes, None) - true, axis=1)
    left = np.linalg.norm(channels(mapped.volumes, stage_one) - true, axis=1)
    return {
        "median_moved": float(np.median(moved, 1).max()),
        "voxel_moved": float(moved.max()),
        "field_left": float(left.sum() / added.sum()),
    }


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    model = load_model(entry.folder)
    settings = entry.card.settings(Settings)
    stage_one = stage_one_of(entry)
    progress(0.0, "Scoring the glands")
    who = selection.who(len(selection.patients))
    if not model.card.simulated or has_lesions(selection.table):
        rows = [row for row in lesion_rows(selection.table) if row.person in selection.patients]
        results = [scored(mapped.prepared(settings, stage_one), model) for mapped in real_glands(rows, settings)]
        return glands_report(results, model.card, who)
    results = []
    figures = []
    for simulated in simulated_glands(selection.cohort(), selection.cases(), _TEST_VERSIONS):
        results.append(scored(simulated.prepared(settings, stage_one), model))
        figures.append(_stage_one_metrics(simulated, settings, stage_one))
    report = glands_report(results, model.card, f"{len(results)} simulated patients in the anatomy of {who}")
    patients = [result.labelled.patient for result in results]
    report["metrics"] |= {f"stage_one_{key}": estimate([row[key] for row in figures], patients) for key in figures[0]}
    return report | {"stage_one_most_moved": max(row["voxel_moved"] for row in figures)}
