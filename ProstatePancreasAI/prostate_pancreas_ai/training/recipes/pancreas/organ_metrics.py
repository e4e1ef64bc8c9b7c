"""The organ model on a table of single slices. On whole scans it is measured as any segmenter is."""

from typing import Any

import numpy as np

from ....cohort.slices import is_slice_table, read_slices
from ....core.errors import InputError, NoConfidentResult, private
from ....core.progress import Progress
from ....imaging.resample import resize
from ....imaging.segments import Mask
from ....measure.overlap import Overlap
from ....models.catalogue import Entry
from ....pipelines.base import Pipeline, Request
from ....pipelines.registry import open_pipeline
from ...evaluation import segmenters
from ...evaluation.scores import DiceTally, Pair, Scores, dice_report
from ...evaluation.selection import Selection
from .sources import selected_pictures
from .sparse_slices import sparse_scans
from .stacks import CtStack


def _outline(pipeline: Pipeline, stack: CtStack) -> np.ndarray:
    """Every stack holds pancreas, so doubt alone is no reason to decline it."""
    scan = stack.as_scan()
    try:
        return pipeline.run(Request([scan], vouched=True)).mask().on(scan.grid)
    except NoConfidentResult:
        return np.zeros(scan.grid.shape, bool)


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    pipeline, stacks = open_pipeline(entry).main, list(sparse_scans(selected_pictures(selection).slices))
    if not stacks:
        raise InputError(f"{private(selection.table)} lists crops, and the organ is found on whole slices or scans.")
    training = read_slices(selection.table, lambda row: row.split == "train")
    usual = sum(resize(picture.labels > 0, (128, 128)) for picture in training if picture.labels is not None)
    scores, baseline = Scores(), DiceTally()
    for index, stack in enumerate(stacks):
        progress(index / len(stacks), f"Patient {stack.patient}")
        is_labelled = ~np.isin(np.arange(len(stack.hu)), stack.unlabelled_slices)[:, None, None]
        manual, ours = stack.labels * is_labelled, _outline(pipeline, stack) & is_labelled
        scores.add(stack.patient, Pair("pancreas", Mask.of(manual), Mask.of(ours)), stack.as_scan().grid)
        if isinstance(usual, np.ndarray):
            commonest = resize(usual, stack.hu.shape[1:]) > usual.max() / 2
            baseline.add("pancreas", stack.patient, Overlap.of(manual, commonest & is_labelled))
    report = dice_report(scores.dice, baseline, "the mean training mask", selection)
    report["summary"] += " These are a few slices of each, stacked at their heights, and not whole scans."
    return report | {"structures": scores.structures()}
