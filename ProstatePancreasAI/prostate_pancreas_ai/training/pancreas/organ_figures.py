"""The organ model on a table of single slices. On whole scans it is measured as any segmenter is."""

from typing import Any

import numpy as np

from ...cohort.slices import CtSlice, is_slice_table, read_slices
from ...core.progress import Progress
from ...imaging.resample import resize
from ...measure.overlap import Overlap
from ...models.catalogue import Entry
from ...models.runner import load_model
from ...pipelines.pancreas_organ import slice_probability
from ..evaluation import segmenters
from ..evaluation.scores import DiceTally, dice_report
from ..evaluation.selection import Selection


def selected_slices(selection: Selection, crops: bool) -> list[CtSlice]:
    slices = [one for split in sorted(selection.splits) for one in read_slices(selection.data, split or "test", crops)]
    return [one for one in slices if one.patient in selection.patients]


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    if not is_slice_table(selection.table):
        return segmenters.measure(entry, selection, progress)
    model, slices = load_model(entry.folder), selected_slices(selection, crops=False)
    tally, baseline = DiceTally(), DiceTally()
    training = read_slices(selection.table, "train", crops=False, required=False)
    usual = sum(resize(one.labels > 0, (128, 128)) for one in training if one.labels is not None)
    for index, one in enumerate(slices):
        assert one.labels is not None
        progress(index / len(slices), f"Patient {one.patient}")
        predicted = slice_probability(one.hu, one.pixel_mm, model) > model.card.threshold
        tally.add("pancreas", one.patient, Overlap.of(one.labels, predicted))
        if isinstance(usual, np.ndarray):
            baseline.add("pancreas", one.patient, Overlap.of(one.labels, resize(usual, one.hu.shape) > usual.max() / 2))
    report = dice_report(tally, baseline, "the mean training mask", selection)
    report["summary"] += " These are single slices that all hold pancreas, not whole scans."
    return report
