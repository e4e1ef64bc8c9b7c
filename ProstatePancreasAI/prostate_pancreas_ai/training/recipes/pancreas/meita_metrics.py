"""MEITA on windows of the same patients, and apart from that across hospitals, each beside its baselines."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ....cohort.slices import CtSlice, is_slice_table, read_slices
from ....core.errors import InputError, private
from ....core.progress import Progress
from ....core.statistics import estimate, format_estimate
from ....models.catalogue import Entry
from ....models.runner import Model, load_model
from ....pipelines import meita
from ....pipelines.registry import open_pipeline
from ...evaluation.classifier import auc_estimate, classifier_report
from ...evaluation.selection import Selection
from .labelled_windows import mark_by_patient, paired_windows
from .meita_scans import scan_score
from .patient_scores import patient_scores
from .sources import selected_pictures


def _noise_statistics(crop: CtSlice) -> list[float]:
    noise = crop.hu - ndimage.gaussian_filter(crop.hu, 1.0)
    steps = [np.median(np.abs(np.diff(crop.hu, axis=axis))) for axis in (0, 1)]
    return [float(value) for value in (noise.std(), np.median(np.abs(noise)), *steps)]


def _crop_score(crop: CtSlice, model: Model, settings: meita.Settings) -> float:
    """Normal crops have no mask, so on both sides the soft tissue in the crop stands in for one."""
    steps = meita.preprocessing_steps(crop.hu, crop.pixel_mm, settings)
    tissue = (steps["smoothed"] > 0) & (steps["smoothed"] < 180)
    centres = meita.window_centres(tissue if tissue.any() else ~tissue, settings)
    windows = meita.cut_windows(meita.network_channels(steps, settings), centres, settings.window_pixels)
    return meita.slice_score(meita.score_windows(windows, model)[0])


def _across_hospitals(
    crops: list[CtSlice], training: list[CtSlice], model: Model, settings: meita.Settings
) -> dict[str, Any]:
    labels = np.array([crop.labels is not None for crop in crops])
    patients = np.array([crop.patient for crop in crops])
    scores = np.array([_crop_score(crop, model, settings) for crop in crops])
    report = {"patients": len(set(patients)), "auc": auc_estimate(labels, scores, patients)}
    known = [crop.labels is not None for crop in training]
    if len(set(known)) == 2:
        noise = make_pipeline(StandardScaler(), LogisticRegression()).fit(list(map(_noise_statistics, training)), known)
        report["noise_only_auc"] = auc_estimate(
            labels, noise.decision_function(list(map(_noise_statistics, crops))), patients
        )
    return report


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        raise InputError(f"{private(selection.table)} lists scans, and MEITA is measured on a table of crops.")
    model, dataset = load_model(entry.folder), selected_pictures(selection).telling_of_tumor()
    settings = model.card.settings(meita.Settings)
    crops = read_slices(selection.table, lambda row: row.person in selection.patients)
    progress(0.0, "Scoring windows")
    patients = mark_by_patient(dataset.everything, settings)
    windows = paired_windows(patients, settings)
    report = classifier_report(windows.labels, meita.score_windows(windows.pixels, model)[0], windows.patients, 0.5)
    near, middle = paired_windows(patients, settings, "near_tumor"), settings.window_pixels // 2
    plain = replace(settings, channels=["scaled"], within_region=[])
    density = paired_windows(mark_by_patient(dataset.everything, plain), plain).pixels[:, 0]
    baselines = {
        "darker centre": -density[:, middle - 5 : middle + 5, middle - 5 : middle + 5].mean((1, 2)),
        "share of the window inside the box": (density > 0).mean((1, 2)),
    }
    report |= {
        "baseline_auc": {
            name: auc_estimate(windows.labels, scores, windows.patients) for name, scores in baselines.items()
        },
        "near_tumor_auc": auc_estimate(near.labels, meita.score_windows(near.pixels, model)[0], near.patients),
    }
    if any(crop.labels is None for crop in crops):
        progress(0.4, "Scoring whole crops across hospitals")
        report["across_hospitals"] = _across_hospitals(
            crops, read_slices(selection.table, lambda row: row.split == "train"), model, settings
        )
    progress(0.7, "Scoring each patient")
    scores = patient_scores(dataset, partial(scan_score, open_pipeline(entry))).with_tumor
    report["tumors_found"] = estimate([score >= model.card.threshold for score in scores])
    summary = (
        f"AUC (95% interval) {format_estimate(report['metrics']['auc'], 2)} for tumor against tumor-free windows of "
        f"the same {selection.who(report['patients'])}. Of {len(scores)} with a tumor, a share of "
        f"{format_estimate(report['tumors_found'], 2)} score above the scan's threshold."
    )
    return {"summary": summary, **report}
