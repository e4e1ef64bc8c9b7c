"""The tumor model on a table of crops. On whole scans it is measured as any segmenter is."""

from typing import Any

import numpy as np

from ...cohort.slices import CtSlice, is_slice_table
from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...imaging.segments import Mask
from ...imaging.volume import Volume
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...pipelines.base import Pipeline, Request
from ...pipelines.prediction import Prediction
from ...pipelines.registry import open_pipeline
from ..evaluation import segmenters
from ..evaluation.scores import DiceTally, Pair, Scores, dice_report
from ..evaluation.selection import Selection
from .organ_figures import selected_slices

_USUAL_SLICE_MM = 2.5


def _as_scan(crop: CtSlice) -> Volume:
    return Volume(crop.hu[None], np.diag([crop.pixel_mm, crop.pixel_mm, _USUAL_SLICE_MM, 1]))


def tumor_on_crop(crop: CtSlice, pipeline: Pipeline) -> np.ndarray:
    """The users' pipeline, gate included, on a scan of this one slice that the pancreas fills."""
    scan = _as_scan(crop)
    organ = Prediction.certain(scan.grid, {"pancreas": Mask.of(np.ones(scan.array.shape, bool))})
    return pipeline.run(Request([scan], earlier=organ)).mask("tumor").on(scan.grid)[0]


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    pipeline, crops = open_pipeline(entry), selected_slices(selection, crops=True)
    scores, baseline, normal = Scores(), DiceTally(), []
    for index, crop in enumerate(crops):
        progress(index / len(crops), f"Patient {crop.patient}")
        predicted = tumor_on_crop(crop, pipeline)
        if crop.labels is None:
            normal.append((predicted.any(), crop.patient))
        else:
            pair = Pair("tumor", Mask.of(crop.labels[None] == 2), Mask.of(predicted[None]))
            scores.add(crop.patient, pair, _as_scan(crop).grid)
            baseline.add("tumor", crop.patient, Overlap.of(crop.labels == 2, np.ones_like(predicted)))
    report = dice_report(scores.dice, baseline, "every pixel is tumor", selection)
    report["structures"] = scores.structures()
    report["summary"] += " These are single crops that all hold tumor, not whole scans."
    if normal:
        flagged, patients = zip(*normal, strict=True)
        rate = estimate(flagged, patients)
        report["false_tumor_rate"] = rate | {"crops": len(normal), "patients": len(set(patients))}
        report["summary"] += f" Share of normal crops with a false tumor: {format_estimate(rate, 2)}."
    return report
