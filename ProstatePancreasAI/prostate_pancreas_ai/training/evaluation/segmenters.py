"""Dice per patient for segmentation models, beside a baseline that never looks at the image."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...cohort.cases import Cohort, read_cohort
from ...cohort.labelled import read_labelled
from ...cohort.slices import is_slice_table, read_slices
from ...core.errors import InputError, NoConfidentResult
from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...core.structures import ORGANS
from ...imaging.resample import Lattice, resize
from ...imaging.volume import Grid
from ...models.catalogue import Entry
from ...models.runner import OnnxModel, load_model
from ...pipelines.chain import drawn_values, segmentation_entries
from ...pipelines.pancreas_organ import slice_probability
from ...pipelines.pancreas_tumor import tumor_probabilities
from ...tasks.segment import segment

_ATLAS_MM, _ATLAS_SHAPE = 2.0, (64, 96, 96)


@dataclass
class DiceTally:
    """Pools each patient's voxels. A structure that is empty on both sides is not scored."""

    counts: dict[str, dict[str, np.ndarray]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, structure: str, patient: str, manual: np.ndarray, predicted: np.ndarray) -> None:
        pair = np.array(
            [2 * np.count_nonzero(manual & predicted), np.count_nonzero(manual) + np.count_nonzero(predicted)]
        )
        if pair[1]:
            self.counts[structure][patient] = self.counts[structure].get(patient, 0) + pair

    def per_patient(self) -> dict[str, dict[str, float]]:
        return {name: {who: float(a / b) for who, (a, b) in people.items()} for name, people in self.counts.items()}

    def estimates(self) -> dict[str, dict[str, float | None]]:
        return {name: estimate(list(scores.values())) for name, scores in self.per_patient().items()}


def _report(model: DiceTally, baseline: DiceTally, baseline_name: str, extra: str = "") -> dict[str, Any]:
    estimates = model.estimates()
    patients = len({patient for people in model.counts.values() for patient in people})
    scores = ", ".join(f"{name.replace('_', ' ')} {format_estimate(entry, 2)}" for name, entry in estimates.items())
    return {
        "summary": f"Mean Dice (95% interval) on {patients} test patients: {scores}.{extra}",
        "patients": patients,
        "dice": {name: entry["value"] for name, entry in estimates.items()},
        "dice_interval": {name: [entry["low"], entry["high"]] for name, entry in estimates.items()},
        "baseline": {"name": baseline_name, "dice": {name: e["value"] for name, e in baseline.estimates().items()}},
        "per_patient": model.per_patient(),
    }


def _centred(grid: Grid) -> Lattice:
    return Lattice.around((np.array(grid.shape) - 1) / 2, _ATLAS_MM / grid.spacing, _ATLAS_SHAPE)


def _atlas(cohort: Cohort, organ: str) -> np.ndarray | None:
    """How often each part lies at each place around the centre of the training scans."""
    cases = [case for case in cohort.cases if case.split == "train" and case.image and case.mask][:50]
    pairs = (read_labelled(case, cohort, organ) for case in cases)
    parts = [[_centred(scan.grid).sample(labels == value) for value in (1, 2)] for scan, labels in pairs]
    return np.mean(parts, 0) if parts else None


def evaluate_segmenter(model: Entry, data: Path | Cohort, progress: Progress) -> dict[str, Any]:
    if isinstance(data, Cohort) or not is_slice_table(data):
        return _evaluate_volumes(model, data if isinstance(data, Cohort) else read_cohort(data), progress)
    if model.card.pipeline not in ("inside-box", "slice-search"):
        raise InputError(f"{data} lists CT slices, and {model.card.name} is not a model for those. Give it volumes.")
    evaluate = _evaluate_crops if model.card.pipeline == "inside-box" else _evaluate_slices
    return evaluate(load_model(model.folder), data, progress)


def _evaluate_volumes(model: Entry, cohort: Cohort, progress: Progress) -> dict[str, Any]:
    organ = model.card.organ
    values = drawn_values(segmentation_entries(organ, model.folder))
    cases, atlas = cohort.rows("test"), _atlas(cohort, organ)
    tally, baseline, declined = DiceTally(), DiceTally(), []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Scoring {model.card.name} on case {case.id}")
        scan, manual = read_labelled(case, cohort, organ)
        others: dict[str, Any] = {
            name: case.others.get(name) for name in model.card.inputs if name in ("adc", "high_b")
        }
        try:
            answers = [(tally, segment(organ, scan, model=model.folder, **others).segmentation.label_map())]
        except NoConfidentResult:
            answers = [(tally, np.zeros_like(manual))]
            declined.append(case.id)
        if atlas is not None:
            usual = np.stack(
                [_centred(scan.grid).paste(part, tuple(slice(0, n) for n in manual.shape)) for part in atlas]
            )
            answers.append((baseline, (usual.sum(0) > 0.4) * (usual.argmax(0) + 1)))
        for scores, labels in answers:
            scores.add(ORGANS[organ].whole, case.person, manual > 0, labels > 0)
            for value, part in enumerate(ORGANS[organ].parts, 1):
                if part in values:
                    scores.add(part, case.person, manual == value, labels == value)
    extra = f" {len(declined)} declined, and scored 0." if declined else ""
    return _report(tally, baseline, "the mean training mask at the centre of the scan", extra) | {"declined": declined}


def _evaluate_slices(model: OnnxModel, data: Path, progress: Progress) -> dict[str, Any]:
    slices = read_slices(data, "test", crops=False)
    tally, baseline = DiceTally(), DiceTally()
    training = read_slices(data, "train", crops=False, required=False)
    usual = sum(resize(one.labels > 0, (128, 128)) for one in training if one.labels is not None)
    for index, one in enumerate(slices):
        assert one.labels is not None
        progress(index / len(slices), f"Patient {one.patient}")
        predicted = slice_probability(one.hu, one.pixel_mm, model) > model.card.threshold
        tally.add("pancreas", one.patient, one.labels > 0, predicted)
        if isinstance(usual, np.ndarray):
            baseline.add("pancreas", one.patient, one.labels > 0, resize(usual, one.hu.shape) > usual.max() / 2)
    extra = " These are single slices that all hold pancreas, not whole scans."
    return _report(tally, baseline, "the mean training mask", extra)


def _evaluate_crops(model: OnnxModel, data: Path, progress: Progress) -> dict[str, Any]:
    crops = read_slices(data, "test", crops=True)
    tally, baseline, normal = DiceTally(), DiceTally(), []
    progress(0.0, "Scoring the crops")
    for crop, probability in zip(crops, tumor_probabilities([crop.hu for crop in crops], model), strict=True):
        predicted = probability > model.card.threshold
        if crop.labels is None:
            normal.append((predicted.any(), crop.patient))
        else:
            tally.add("tumor", crop.patient, crop.labels == 2, predicted)
            baseline.add("tumor", crop.patient, crop.labels == 2, np.ones_like(predicted))
    extra, details = " These are crops that all hold tumor, so the figure is optimistic.", {}
    if normal:
        flagged, patients = zip(*normal, strict=True)
        rate = estimate(flagged, patients)
        details = {"false_tumor_rate": rate | {"crops": len(normal), "patients": len(set(patients))}}
        extra += f" Share of normal crops with a false tumor: {format_estimate(rate, 2)}."
    return _report(tally, baseline, "every pixel is tumor", extra) | details
