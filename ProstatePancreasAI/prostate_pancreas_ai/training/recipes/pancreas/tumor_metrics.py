"""The tumor model on a table of crops or slices, inside their outlines. On whole scans it follows the organ model."""

from typing import Any

import numpy as np
from scipy import ndimage

from ....cohort.slices import is_slice_table
from ....core.errors import InputError, private
from ....core.progress import Progress
from ....core.statistics import estimate, format_estimate
from ....imaging.segments import Mask
from ....measure.lesions import MIN_IOU
from ....measure.overlap import Overlap
from ....models.catalogue import Entry
from ....pipelines.base import Pipeline, Request
from ....pipelines.prediction import Prediction
from ....pipelines.registry import open_pipeline
from ...evaluation import segmenters
from ...evaluation.scores import DiceTally, Pair, Scores, dice_report
from ...evaluation.selection import Selection
from .sources import selected_pictures
from .stacks import CtStack


def tumor_inside(pipeline: Pipeline, stack: CtStack, point: np.ndarray | None = None) -> np.ndarray:
    """As `segment --mask --candidate` runs, with the stack's own outline of the whole organ."""
    scan = stack.as_scan()
    organ = Prediction.certain(scan.grid, {"pancreas": Mask.of(stack.labels > 0)}, margin_mm=5)
    return pipeline.run(Request([scan], earlier=organ, candidate=True, point=point)).mask("tumor").on(scan.grid)


def simulated_click(random: np.random.Generator, stack: CtStack) -> np.ndarray:
    """Anywhere in the tumor that is at least half as far from its edge, on that slice, as its middle is."""
    depth = np.stack([ndimage.distance_transform_edt(np.pad(plane == 2, 1))[1:-1, 1:-1] for plane in stack.labels])
    return stack.as_scan().grid.positions(random.choice(np.argwhere(depth >= depth.max() / 2)))


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    pipeline, random = open_pipeline(entry), np.random.default_rng(0)
    stacks = selected_pictures(selection).ill_and_healthy()[0].everything
    if not stacks:
        raise InputError(f"{private(selection.table)} has no tumor among these rows to score {entry.card.name} on.")
    scores, clicked, baseline = Scores(), DiceTally(), DiceTally()
    found = set()
    for index, stack in enumerate(stacks):
        progress(index / len(stacks), f"Patient {stack.patient}")
        manual, ours = stack.labels == 2, tumor_inside(pipeline, stack)
        scores.add(stack.patient, Pair("tumor", Mask.of(manual), Mask.of(ours)), stack.as_scan().grid)
        baseline.add("tumor", stack.patient, Overlap.of(manual, stack.labels > 0))
        if (Overlap.of(manual, ours).iou or 0) >= MIN_IOU:
            found.add(stack.patient)
        if pipeline.on_request:
            from_click = tumor_inside(pipeline, stack, simulated_click(random, stack))
            clicked.add("tumor", stack.patient, Overlap.of(manual, from_click))
    report = dice_report(scores.dice, baseline, "the whole outline is tumor", selection)
    report["tumors_found"] = estimate([patient in found for patient in report["per_patient"]["tumor"]])
    sentences = [report["summary"], f"It found {len(found)} of their tumors, and a missed one scores 0."]
    if pipeline.on_request:
        report["dice_from_a_click"] = estimate(list(clicked.per_patient()["tumor"].values()))
        sentences.append(f"From one simulated click: {format_estimate(report['dice_from_a_click'], 2)}.")
    sentences.append("These are crops that all hold tumor, inside manual outlines, and not whole scans.")
    return report | {"summary": " ".join(sentences), "structures": scores.structures()}
