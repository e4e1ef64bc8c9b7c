"""Assist with SIMULATED prompts, drawn from the test masks, with each side of a box loosened by up to 10%.

Arguments choose the parts: slices, boxes, speed, runtimes.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.cohort.slices import read_slices
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, Roi
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import bounding_box
from prostate_pancreas_ai.models.hub import SAM
from prostate_pancreas_ai.models.sam import Sam
from prostate_pancreas_ai.tasks.assist import AssistSession
from Testing.benchmarks.common import timed, with_interval
from Testing.helpers import DATA, dice

random = np.random.default_rng(0)


def loose_box(mask, grid, flat):
    ends = np.array([(part.start, part.stop) for part in bounding_box(mask)]).T - 0.5
    ends += np.ptp(ends, axis=0) * random.uniform(0, 0.1, (2, 3)) * [[-1], [1]] * [not flat, 1, 1]
    return Roi(
        grid.positions(ends.mean(0)),
        grid.affine[:3, :3] / grid.spacing[::-1],
        (np.ptp(ends, axis=0) * grid.spacing)[::-1],
    )


def drawn(session, markups, **options):
    try:
        return session.segment(markups, **options).segmentation.label_map() > 0
    except api.NoConfidentResult:
        return np.zeros(session.volume.array.shape, bool)


def with_clicks(scan, wanted):
    """Dice and seconds for the box alone, then after each click in the middle of the largest error."""
    session, box, points, steps = AssistSession(scan, download=True), loose_box(wanted, scan.grid, flat=True), (), []
    for _ in range(4):
        seconds, mask = timed(drawn, session, Markups((box,), points))
        steps.append((dice(mask, wanted), seconds))
        at = wanted.any((1, 2)).argmax()
        errors = [
            ndimage.distance_transform_edt(np.pad(error, 1))[1:-1, 1:-1]
            for error in (mask[at] & ~wanted[at], wanted[at] & ~mask[at])
        ]
        include = errors[1].max() >= errors[0].max()
        place = np.array([at, *np.unravel_index(errors[int(include)].argmax(), mask.shape[1:])])
        points += (Point("", scan.grid.positions(place), include),)
    return np.array(steps)


def prostates():
    cohort = read_cohort(DATA / "prostate_t2")
    cases = (read_case(case, cohort, "prostate") for case in cohort.rows("test"))
    return [(one.scan, one.label_map()) for one in cases]


def some(items, count):
    return [items[at] for at in random.permutation(len(items))[:count]]


def ct_slices(table, crops, count):
    masked = [one for one in read_slices(DATA / table, lambda row: row.split == "test") if one.labels is not None]
    for patient in dict.fromkeys(one.patient for one in masked):
        group = [one for one in masked if one.patient == patient]
        yield [
            (api.Volume(one.hu[None], np.diag([one.pixel_mm, one.pixel_mm, 3, 1])), one.labels[None] > crops)
            for one in some(group, count)
        ]


def gland_slices():
    for scan, labels in prostates():
        boxes = [
            (slice(at, at + 1), *map(slice, (0, 0), labels.shape[1:]))
            for at in some(np.flatnonzero(labels.any((1, 2))), 5)
        ]
        yield [(scan.cropped(box), labels[box] > 0) for box in boxes]


def slices():
    sets = {
        "Pancreas": ct_slices("pancreas_slices/slices.csv", False, 5),
        "Tumor": ct_slices("pancreas_crops/crops.csv", True, 1),
        "Gland": gland_slices(),
    }
    for name, patients in sets.items():
        scores = np.array([np.mean([with_clicks(*pair)[:, 0] for pair in pairs], 0) for pairs in patients])
        print(
            f"{name} slices: box {with_interval(scores[:, 0])}; three clicks {with_interval(scores[:, 3])}", flush=True
        )


def boxes():
    example = [api.read_volume(DATA / f"abdomen_ct/example_3mm{end}.nii.gz") for end in ("", "_pancreas")]
    for name, cases in {"Gland": prostates(), "example_3mm": [(example[0], example[1].array)]}.items():
        scores = []
        for scan, labels in cases:
            session, markups = AssistSession(scan, download=True), Markups((loose_box(labels, scan.grid, flat=False),))
            scores.append(
                [dice(drawn(session, markups, organ_models=choice), labels) for choice in (True, False)]
                + [dice(resample(markups.boxes[0].mask(scan.grid), scan.grid), labels)]
            )
        for title, column in zip(("default", "SAM alone", "the box itself"), np.array(scores).T, strict=True):
            print(f"{name}, one 3D box, {title}: {with_interval(column)}", flush=True)


def speed():
    scan = api.read_volume(DATA / "abdomen_ct/cb001_dicom")
    organ = api.segment("pancreas", scan).segmentation.label_map() > 0
    seconds = np.array(
        [with_clicks(scan, organ & (np.arange(len(organ)) == at)[:, None, None])[:, 1] for at in range(10, 26, 3)]
    )
    print(
        f"On 512x512x79: first prompt {np.median(seconds[:, 0]):.2f} s; each further click "
        f"{np.median(seconds[:, 1:]):.3f} s"
    )
    organ[:8] = organ[28:] = False
    box = loose_box(organ, scan.grid, flat=True)
    for choice in (True, False):
        print(
            f"A 20-slice box, organ models {choice}: "
            f"{timed(drawn, AssistSession(scan), Markups((box,)), organ_models=choice)[0]:.1f} s"
        )


def runtimes():
    """The same prompts on ONNX Runtime and on torch, each in a fresh process."""
    names = ["onnx", "torch"] + (["torch-bfloat16"] if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else [])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = dict(zip(names, pool.map(on_runtime, names), strict=True))
    for name, (seconds, masks) in runs.items():
        agreement = [dice(*pair) for pair in zip(masks, runs["torch"][1], strict=True)]
        times = "; ".join(f"{step} {value:.3f} s" for step, value in seconds.items())
        print(f"{name}: {times}. Lowest Dice against torch {min(agreement):.4f}, of {len(agreement)} masks")


def on_runtime(name):
    scan = api.read_volume(DATA / "abdomen_ct/cb001_dicom")
    session, at = AssistSession(scan, download=True), scan.grid.positions

    def load():
        if name != "onnx":
            from Testing.torch_sam import TorchSam

            session.drawer.sam = TorchSam(SAM.folder(), bfloat16=name == "torch-bfloat16")
        else:
            session.drawer.sam = Sam(SAM.folder())
        return drawn(session, Markups(points=(Point("", at([10, 222, 242])),)))

    def boxed(index, slices):
        return (Roi(at([index, 222, 242]), np.eye(3), np.array([40, 40, slices]) * scan.grid.spacing[::-1]),)

    steps = {"loading and one prompt": [timed(load)], "first prompt": [], "further click": []}
    for index in range(19, 24):
        clicks = (Point("", at([index, 222, 242])), Point("", at([index, 208, 228]), False))
        steps["first prompt"].append(timed(drawn, session, Markups(boxed(index, 0.1))))
        steps["further click"] += [timed(drawn, session, Markups(boxed(index, 0.1), clicks[:end])) for end in (1, 2)]
    steps["a 7-slice box"] = [timed(drawn, session, Markups(boxed(22, 7)), organ_models=False)]
    seconds = {step: np.median([spent for spent, _ in done]) for step, done in steps.items()}
    return seconds, [mask[10:27].copy() for done in steps.values() for _, mask in done]


if __name__ == "__main__":
    for part in sys.argv[1:] or ("slices", "boxes", "speed", "runtimes"):
        {"slices": slices, "boxes": boxes, "speed": speed, "runtimes": runtimes}[part]()
