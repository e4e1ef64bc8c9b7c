"""Spread and 3D clicks, with a SIMULATED reader who copies slices from the reference, or clicks on the largest error.

Arguments choose the parts: slices, nothing, clicks, speed. `slices` also draws the manual's curve.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import slicer
import vtk
from scipy import ndimage
from vtk.util import numpy_support

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import Labelled, read_case
from prostate_pancreas_ai.figures.charts import Chart, write_charts
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.segments import Mask, Segmentation
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.tasks.assist import AssistSession
from prostate_pancreas_ai.training.recipes.spread.metrics import draft_of, evenly_spaced, truth_of, with_slices_fixed
from Testing.benchmarks.common import timed, with_interval
from Testing.helpers import DATA, dice

ROOT = Path(__file__).parents[2]
MOST_SLICES = 7


def of_cohort(table, split, organ):
    cohort = read_cohort(table)
    return [read_case(case, cohort, organ) for case in cohort.rows(split)]


@cache
def groups():
    """Each group's cases with their drafts, and the number of slices that its target is for."""
    scan, mask = (to_axial(api.read_volume(DATA / f"abdomen_ct/example_3mm{end}.nii.gz")) for end in ("", "_pancreas"))
    cases = {
        "Pancreas": (of_cohort(ROOT / "training-masks/pancreas/validation.csv", "val", "pancreas"), 5),
        "Pancreas at 3 mm, against TotalSegmentator": ([Labelled(scan, "pancreas", mask.array > 0, {})], 5),
        "Prostate": (of_cohort(DATA / "prostate_t2", "test", "prostate"), 3),
        "Prostate, other hospitals": (of_cohort(DATA / "prostate_sites", "test", "prostate"), 3),
    }
    return {name: ([(one, draft_of(one)) for one in own], count) for name, (own, count) in cases.items()}


def scores(case, mask, without=()):
    """The whole organ's Dice, and then the first zone's where there are zones."""
    truth = list(truth_of(case).values())
    pairs = [(mask.mask(), case.whole), *([(mask.segments[0].mask, truth[0])] if truth[1:] else [])]
    return [dice(*(np.delete(one, list(without), 0) for one in (ours.on(mask.grid), theirs))) for ours, theirs in pairs]


def at_once(case, draft, slices):
    edited = with_slices_fixed(draft, truth_of(case), slices)
    return edited, api.refine(case.scan, edited, draft=draft, slices=slices)


def as_suggested(case, draft):
    """The reader begins in the middle, and then goes where Spread says. The mask after each slice."""
    masks, at = [draft], evenly_spaced(draft.mask().on(draft.grid), 1)[0]
    for _ in range(MOST_SLICES):
        result = at_once(case, masks[-1], [at])[1]
        masks.append(result.segmentation)
        at = result.next_slice.index if result.next_slice else at
    return masks


def show(title, rows):
    for name, column in zip(("", ", peripheral zone"), np.array(rows).T, strict=False):
        print(f"  {title}{name}: {with_interval(column)}", flush=True)


def slices():
    charts = []
    for name, (cases, count) in groups().items():
        print(name)
        columns = {}
        for case, draft in cases:
            chosen = evenly_spaced(case.whole, count)
            edited, result = at_once(case, draft, chosen)
            for title, mask in (("draft", draft), ("slices replaced", edited), ("spread", result.segmentation)):
                columns.setdefault(title, []).append(scores(case, mask))
                columns.setdefault(f"{title}, untouched slices", []).append(scores(case, mask, chosen))
        for title, rows in columns.items():
            show(title, rows)
        gains = np.subtract(columns["spread"], columns["slices replaced"])[:, 0]
        print(f"  least gain over the replaced slices {gains.min():+.3f}")

        efforts = range(MOST_SLICES + 1)
        curves = {"Suggested slices": [], "Evenly spaced slices": [], "The same, not spread": []}
        for case, draft in cases:
            even = [at_once(case, draft, evenly_spaced(case.whole, effort)) for effort in efforts[1:]]
            runs = (
                as_suggested(case, draft),
                [draft, *(pair[1].segmentation for pair in even)],
                [draft, *(p[0] for p in even)],
            )
            for curve, masks in zip(curves.values(), runs, strict=True):
                curve.append([scores(case, mask)[0] for mask in masks])
        chart = Chart(f"{name}, {len(cases)} patients", "Slices corrected", "Dice")
        for title, curve in curves.items():
            print(f"  {title}: {np.mean(curve, 0).round(3)}", flush=True)
            chart.line(list(zip(efforts, np.mean(curve, 0), strict=True)), label=title, dots=True)
        charts += [chart] if "," not in name else []
    write_charts(charts, ROOT / "docs/spread.png")


def filled_between(voxels):
    """Slicer's own filter for Fill between slices."""
    box = bounding_box(voxels, 2)
    image = vtk.vtkImageData()
    image.SetDimensions(*voxels[box].shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels[box].astype(np.int16).ravel(), deep=True))
    interpolator = slicer.vtkITKMorphologicalContourInterpolator()
    interpolator.SetInputData(image)
    interpolator.Update()
    filled = np.zeros_like(voxels)
    filled[box] = numpy_support.vtk_to_numpy(interpolator.GetOutput().GetPointData().GetScalars()).reshape(
        filled[box].shape
    )
    return filled


def nothing():
    for name, (cases, count) in groups().items():
        print(f"{name}, from nothing")
        rows = {}
        for case, draft in cases:
            empty = replace(draft, segments=tuple(replace(one, mask=Mask.union([])) for one in draft.segments))
            last = np.flatnonzero(case.whole.any((1, 2)))[[0, -1]]
            # Fill between slices stops at the outermost slices, so it is also given the choice that suits it.
            for choice, chosen in (
                ("evenly spaced", evenly_spaced(case.whole, count)),
                ("with both ends", np.linspace(*last, count).round().astype(int).tolist()),
            ):
                drawn, result = at_once(case, empty, chosen)
                rows.setdefault(f"{choice}, Spread", []).append(scores(case, result.segmentation)[:1])
                filled = filled_between(drawn.mask().on(drawn.grid))
                rows.setdefault(f"{choice}, Fill between slices", []).append([dice(filled, case.whole)])
        for title, own in rows.items():
            show(title, own)


def on_largest_error(mask, truth, grid):
    box = bounding_box(mask | truth, 1)
    errors = (mask[box] & ~truth[box], truth[box] & ~mask[box])
    depths = [ndimage.distance_transform_edt(error, grid.spacing) for error in errors]
    includes = bool(depths[1].max() >= depths[0].max())
    place = np.unravel_index(depths[includes].argmax(), depths[0].shape)
    return Point("", grid.positions(np.add(place, [part.start for part in box])), includes)


def clicked(case, draft, count=10):
    """Dice before and after each click, and the seconds that each took."""
    session, grid, points = AssistSession(case.scan), draft.grid, ()
    mask = draft.mask().on(grid)
    steps = [(dice(mask, case.whole), 0)]
    for _ in range(count):
        points += (on_largest_error(mask, case.whole, grid),)
        seconds, result = timed(session.segment, Markups(points=points), start=draft)
        mask = result.drawn.mask.on(grid)
        steps.append((dice(mask, case.whole), seconds))
    return np.array(steps)


def clicks():
    for name, (cases, _) in groups().items():
        curves = np.array([clicked(case, draft)[:, 0] for case, draft in cases])
        removed = (curves[:, -1] - curves[:, 0]) / (1 - curves[:, 0])
        print(
            f"{name}, after each click: {curves.mean(0).round(3)}; error removed {with_interval(removed)}", flush=True
        )


def speed():
    scan = to_axial(api.read_volume(DATA / "abdomen_ct/cb001_dicom"))
    whole = api.segment("pancreas", scan).segmentation
    large = Labelled(scan, "pancreas", whole.mask().on(whole.grid), {})
    shifted = Segmentation.from_label_map(np.roll(large.whole, 4, 2), whole.grid, ["pancreas"])
    cases = {"512x512x79 CT": (large, shifted), **{name: own[0] for name, (own, _) in groups().items()}}
    for name, (case, draft) in cases.items():
        edited = with_slices_fixed(draft, truth_of(case), evenly_spaced(case.whole, 3))
        spreads = [timed(api.refine, case.scan, edited, draft=draft)[0] for _ in range(4)]
        print(f"{name}: Spread {np.median(spreads[1:]):.2f} s, click {np.median(clicked(case, draft, 5)[2:, 1]):.2f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("slices", "nothing", "clicks", "speed"):
        {"slices": slices, "nothing": nothing, "clicks": clicks, "speed": speed}[part]()
