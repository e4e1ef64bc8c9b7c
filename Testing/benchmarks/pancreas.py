"""The pancreas models on whole scans, through the pipeline that users get.

python -m Testing.benchmarks.pancreas [organ] [neighbours] [healthy] [laid] [speed RELEASED_CHECKOUT | meita MODEL ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.structures import NEIGHBOURS
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.slices import read_slices
from prostate_pancreas_ai.core.statistics import format_estimate
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.measure.lesions import MIN_IOU
from prostate_pancreas_ai.measure.overlap import Overlap, dice
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.pipelines import meita
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from prostate_pancreas_ai.training.evaluation.classifier import auc_estimate
from prostate_pancreas_ai.training.recipes.pancreas.labelled_windows import hard_windows, mark_by_patient
from prostate_pancreas_ai.training.recipes.pancreas.meita_scans import scan_score
from prostate_pancreas_ai.training.recipes.pancreas.patient_scores import patient_scores
from prostate_pancreas_ai.training.recipes.pancreas.sources import CtDataset, scan_stack
from prostate_pancreas_ai.training.recipes.pancreas.transplants import donors_of, with_tumor
from prostate_pancreas_ai.training.recipes.pancreas.tumor_metrics import simulated_click
from Testing.benchmarks.common import measure, with_interval
from Testing.helpers import DATA, ROOT

WHOLE = DATA / "abdomen_whole"


def axial(path):
    return to_axial(api.read_volume(path))


def outline(scan, **options):
    """The mask, and the result. A declined scan has an empty mask and none."""
    try:
        result = api.segment("pancreas", scan, **options)
    except api.NoConfidentResult:
        return np.zeros(scan.array.shape, np.uint8), None
    return result.segmentation.label_map(), result


def line(title, manual, labels, result):
    confidence = f"confidence {result.confidence:.2f}" if result else "declined"
    ratio = np.count_nonzero(labels) / np.count_nonzero(manual)
    print(f"{title}: Dice {dice(manual > 0, labels > 0):.3f}, {confidence}, volume ratio {ratio:.2f}", flush=True)


def registered(moving, mask, fixed, around):
    """The mask after a shift, and after a smooth bend as well, as breathing causes.

    Both are fitted to the images near the pancreas. The masks have no say beyond that box.
    """

    def image(volume, values):
        made = sitk.GetImageFromArray(values.astype(np.float32))
        made.SetSpacing(volume.grid.spacing[::-1].tolist())
        made.SetOrigin(volume.affine[:3, 3].tolist())
        return made

    def fitted(transform, step, start=None):
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsCorrelation()
        method.SetOptimizerAsRegularStepGradientDescent(step, 0.05, 80, gradientMagnitudeTolerance=1e-9)
        method.SetShrinkFactorsPerLevel([2])
        method.SetSmoothingSigmasPerLevel([2])
        method.SetInitialTransform(transform)
        if start:
            method.SetMovingInitialTransform(start)
        return method.Execute(near, image(moving, moving.array.clip(-120, 45)))

    whole = image(fixed, fixed.array.clip(-120, 45))
    near = whole[bounding_box(around, 8)[::-1]]
    shift = fitted(sitk.TranslationTransform(3), 3)
    bend = sitk.CompositeTransform([shift, fitted(sitk.BSplineTransformInitializer(near, (2, 2, 2)), 15, shift)])
    return [sitk.GetArrayFromImage(sitk.Resample(image(moving, mask), whole, one)) > 0.5 for one in (shift, bend)]


def organ():
    masks = [axial(WHOLE / f"nih_000{number}_mask.nii.gz").array > 0 for number in (1, 2)]
    for number, manual, other in zip((1, 2), masks, masks[::-1], strict=True):
        line(f"nih_000{number}, a validation patient", manual, *outline(axial(WHOLE / f"nih_000{number}.nii.gz")))
        offset = np.subtract(ndimage.center_of_mass(other), ndimage.center_of_mass(manual))
        placed = ndimage.affine_transform(other.astype(np.uint8), np.eye(3), offset, manual.shape, order=0)
        print(f"  Baseline, the other patient's mask at the true centre: {dice(manual, placed > 0):.3f}")
    first, second = (axial(WHOLE / f"hcc_002_{phase}.nii.gz") for phase in "ab")
    one, two = (outline(scan)[0] > 0 for scan in (first, second))
    shifted, bent = (dice(one, moved) for moved in registered(second, two, first, one))
    print(f"hcc_002, between its phases: Dice {shifted:.3f} after a shift, {bent:.3f} after a smooth bend")
    scan = axial(DATA / "abdomen_ct/example_3mm.nii.gz")
    theirs = resample(api.read_volume(DATA / "abdomen_ct/example_3mm_pancreas.nii.gz"), scan.grid, nearest=True)
    line("example_3mm, against TotalSegmentator's mask", theirs, *outline(scan))


def neighbours():
    scan = api.read_volume(DATA / "abdomen_ct/example_3mm.nii.gz")
    theirs = read_segmentation(DATA / "abdomen_ct/example_3mm_organs.nii.gz")
    ours = api.segment("pancreas", scan, neighbours=True).segmentation
    for name in NEIGHBOURS:
        score = dice(theirs.mask(name).on(scan.grid), ours.mask(name).on(scan.grid))
        print(f"example_3mm, {name} against TotalSegmentator's: Dice {score:.3f}")


def whole_test_scans():
    return [(case, axial(case.image)) for case in read_cohort(WHOLE).cases if case.split == "test"]


def pictures_of_test_rows(table):
    dataset = CtDataset()
    dataset.add_pictures(read_slices(DATA / table, lambda row: row.split == "test"))
    return dataset


def healthy():
    for case, scan in whole_test_scans():
        result = api.segment("pancreas", scan)
        volumes, scores = result.volumes_ml, api.classify_pancreas(scan, mask=result.segmentation).summary()
        print(
            f"{case.id}: {volumes['organ']:.0f} ml, confidence {result.confidence:.2f}, "
            f"MEITA {scores['score']:.2f} of {scores['threshold']:.2f}",
            flush=True,
        )
    windows = open_pipeline("pancreas-meita")
    slices = pictures_of_test_rows("pancreas_slices/slices.csv")
    scores = patient_scores(slices, lambda stack: scan_score(windows, stack)).tumor_free
    print(f"MEITA flags {sum(score >= windows.card.threshold for score in scores)} of {len(scores)} NIH test patients")


def laid():
    """SIMULATED: each test patient's tumor, in turn, in one of the test scans."""
    random, donors = np.random.default_rng(0), donors_of(pictures_of_test_rows("pancreas_crops/crops.csv").crops)
    hosts = [scan_stack(case.person, scan, outline(scan)[0].clip(0, 1)) for case, scan in whole_test_scans()]
    overlaps, clicked, baseline = [], [], []
    for index, donor in enumerate(donors):
        ill = with_tumor(random, hosts[index % len(hosts)], donor)
        labels, _ = outline(ill.as_scan(), candidate=True)
        click = Markups(points=(Point("", simulated_click(random, ill)),))
        clicked.append(dice(ill.labels == 2, outline(ill.as_scan(), tumor_at=click)[0] == 2))
        overlaps.append(Overlap.of(ill.labels == 2, labels == 2))
        baseline.append(dice(ill.labels == 2, labels > 0))
    print(f"Laid tumors, SIMULATED: Dice {with_interval([one.dice for one in overlaps])}")
    print(f"  Found: {with_interval([one.iou >= MIN_IOU for one in overlaps])}")
    print(f"  From one simulated click: Dice {with_interval(clicked)}")
    print(f"  Baseline, the whole organ is tumor: {with_interval(baseline)}")


def meita_windows(folders):
    """Test tumors against the gland far from them and beside them, and against other test patients' healthy glands."""
    ill = pictures_of_test_rows("pancreas_crops/crops.csv").telling_of_tumor().ill_and_healthy()[0].everything
    free = [scan_stack(case.person, scan, outline(scan)[0].clip(0, 1)) for case, scan in whole_test_scans()]
    free += pictures_of_test_rows("pancreas_slices/slices.csv").slices
    for model in map(load_model, folders):
        settings = model.card.settings(meita.Settings)
        windows = hard_windows(mark_by_patient(ill, settings), mark_by_patient(free, settings), settings)
        auc = auc_estimate(windows.labels, meita.score_windows(windows.pixels, model)[0], windows.patients)
        print(f"Without {model.card.training['without']}: AUC {format_estimate(auc)}", end="; ")
        print(f"{len(windows.labels)} windows of {len(set(windows.patients))} patients", flush=True)


def speed(released):
    folder, ct = Path(tempfile.mkdtemp()), DATA / "abdomen_ct/cb001_dicom"
    scan = api.read_volume(ct)
    scan = scan.with_array(scan.array.astype(np.int16))
    write_image_file(scan, folder / "79.nrrd", compress=False)
    thin = api.Volume(np.repeat(scan.array, 10, 0), scan.affine @ np.diag([1, 1, 0.1, 1]))
    write_image_file(thin, folder / "790.nrrd", compress=False)

    def time_it(checkout, source, *flags):
        command = "env", f"PYTHONPATH={checkout}/ProstatePancreasAI", sys.executable, "-m", "prostate_pancreas_ai"
        words = "segment", "pancreas", source, *flags, "-o"
        runs = [measure(*command, *words, Path(tempfile.mkdtemp(dir=folder)) / "mask.seg.nrrd") for _ in range(3)]
        seconds, megabytes = np.median(runs, 0)
        print(f"{checkout}, {source.name} {' '.join(flags)}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)

    for source in (ct, folder / "79.nrrd", folder / "790.nrrd"):
        time_it(ROOT, source)
        time_it(released, source)
    time_it(ROOT, ct, "--candidate")
    time_it(ROOT, ct, "--neighbours")


if __name__ == "__main__":
    words = sys.argv[1:] or ["organ", "neighbours", "healthy", "laid"]
    for part in (organ, neighbours, healthy, laid):
        if part.__name__ in words:
            part()
    if "speed" in words:
        speed(words[-1])
    if "meita" in words:
        meita_windows(words[words.index("meita") + 1 :])
