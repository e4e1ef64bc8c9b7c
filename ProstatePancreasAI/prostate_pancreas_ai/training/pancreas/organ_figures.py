"""The organ model on a table of single slices. On whole scans it is measured as any segmenter is."""

from typing import Any

import numpy as np

from ...cohort.slices import is_slice_table, read_slices
from ...core.errors import InputError, NoConfidentResult, private
from ...core.progress import Progress
from ...imaging.resample import resize
from ...imaging.segments import Mask
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...pipelines.base import Pipeline, Request
from ...pipelines.joined import Cascade
from ...pipelines.registry import open_pipeline
from ..evaluation import segmenters
from ..evaluation.scores import DiceTally, Pair, Scores, dice_report
from ..evaluation.selection import Selection
from .sources import selected_pictures
from .stacks import CtStack


def _outline(pipeline: Pipeline, lone: CtStack) -> Mask:
    """Every slice holds pancreas, so doubt alone is no reason to decline it."""
    try:
        return pipeline.run(Request([lone.as_scan()], vouched=True)).mask()
    except NoConfidentResult:
        return Mask.union([])


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    pipeline, slices = open_pipeline(entry), selected_pictures(selection).slices
    if not slices:
        raise InputError(f"{private(selection.table)} lists crops, and the organ is found on whole slices or scans.")
    pipeline = pipeline.organ_only() if isinstance(pipeline, Cascade) else pipeline
    training = read_slices(selection.table, lambda row: row.split == "train")
    usual = sum(resize(one.labels > 0, (128, 128)) for one in training if one.labels is not None)
    scores, baseline = Scores(), DiceTally()
    for index, lone in enumerate(slices):
        progress(index / len(slices), f"Patient {lone.patient}")
        scores.add(lone.patient, Pair("pancreas", Mask.of(lone.labels), _outline(pipeline, lone)), lone.as_scan().grid)
        if isinstance(usual, np.ndarray):
            commonest = resize(usual, lone.hu.shape[1:]) > usual.max() / 2
            baseline.add("pancreas", lone.patient, Overlap.of(lone.labels[0], commonest))
    report = dice_report(scores.dice, baseline, "the mean training mask", selection)
    report["summary"] += " These are single slices that all hold pancreas, not whole scans."
    return report | {"structures": scores.structures()}
