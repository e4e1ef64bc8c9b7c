"""The tumor model on a table of crops or slices, inside their outlines. On whole scans it follows the organ model."""

from typing import Any

from ...cohort.slices import is_slice_table
from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...imaging.segments import Mask
from ...measure.lesions import MIN_IOU
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...pipelines.registry import open_pipeline
from ..evaluation import segmenters
from ..evaluation.scores import DiceTally, Pair, Scores, dice_report
from ..evaluation.selection import Selection
from .sources import selected_pictures
from .stacks import by_patient
from .tumor_threshold import tumor_inside


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    pipeline, patients = open_pipeline(entry), by_patient(selected_pictures(selection).telling_of_tumor().everything)
    scores, baseline, found, false = Scores(), DiceTally(), [], []
    for index, stacks in enumerate(patients):
        progress(index / len(patients), f"Patient {stacks[0].patient}")
        pairs = [Pair("tumor", Mask.of(one.labels == 2), tumor_inside(pipeline, one).mask("tumor")) for one in stacks]
        if not any(one.has_tumor for one in stacks):
            false.append(any(pair.predicted.count for pair in pairs))
            continue
        found.append(any((Overlap.of_masks(pair.manual, pair.predicted).iou or 0) >= MIN_IOU for pair in pairs))
        for stack, pair in zip(stacks, pairs, strict=True):
            scores.add(stack.patient, pair, stack.as_scan().grid)
            baseline.add("tumor", stack.patient, Overlap.of(stack.labels == 2, stack.labels > 0))
    report = dice_report(scores.dice, baseline, "the whole outline is tumor", selection)
    sentences = []
    if found:
        report["tumors_found"] = estimate(found)
        sentences += [report["summary"], f"It found {sum(found)} of their tumors, and a missed one scores 0."]
    if false:
        report["false_tumor_rate"] = estimate(false) | {"patients": len(false)}
        rate = format_estimate(report["false_tumor_rate"], 2)
        sentences.append(f"Share of {selection.who(len(false))} without a tumor in whom it drew one: {rate}.")
    sentences.append("These are crops or single slices inside manual outlines, not whole scans.")
    return report | {"summary": " ".join(sentences), "structures": scores.structures()}
