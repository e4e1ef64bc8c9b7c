"""The segmentation-guided ViT paper on SIMULATED lesions in the six real studies, each scored by fits that left it out.

python -m Testing.benchmarks.guided_vit [ablation] [sequences]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.classification import auc
from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.core.table import write_table
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.study import SEQUENCES
from prostate_pancreas_ai.measure.overlap import dice
from prostate_pancreas_ai.pipelines.findings.patches import PatchCutter, TissueCutter
from prostate_pancreas_ai.pipelines.findings.scales import on_tissue_scale
from prostate_pancreas_ai.pipelines.lesions.tissue import tissue_of, working_grid
from prostate_pancreas_ai.tasks.classify.exam import read_exam
from prostate_pancreas_ai.training.recipes.findings.patch_classifiers import PatchRun, out_of_fold
from prostate_pancreas_ai.training.recipes.findings.samples import Sample, read_samples
from prostate_pancreas_ai.training.recipes.lesions.finder import Example
from prostate_pancreas_ai.training.recipes.lesions.simulation import look_of, with_lesions
from prostate_pancreas_ai.training.recipes.registry import RECIPES
from Testing.benchmarks.common import with_interval
from Testing.helpers import DATA

LESIONS_IN_A_STUDY, FOLDS, SEGMENTER_STEPS = 20, 3, 400
PAPERS_STEPS = ("brightness", "gamma", "stretch", "threshold", "morphology")
ARMS = {
    "Plain": {"without": ("preprocessing", "augmentation", "guidance")},
    "Preprocessing, threshold and morphology": {"without": ("guidance",), "enhance": PAPERS_STEPS},
    "Those, and guidance by the mask": {"enhance": PAPERS_STEPS},
    "Our default: guidance, without threshold and morphology": {},
}


def exams():
    for folder in sorted(DATA.glob("prostate_[db]*/ProstateX-*"), key=lambda one: one.name):
        files = [next(folder.glob(f"{name}.nii.gz"), None) for name in SEQUENCES]
        yield read_exam(None if files[0] else folder, *files)


def ill_copies(exam, looks, count, random):
    """The three scans with one lesion each time, in their own units, and the T2 slice on which it is largest."""
    grid = working_grid(exam.gland, 1.0)
    tissue = tissue_of(exam.request, grid)
    bed = Example(tissue, np.zeros(grid.shape, np.float32), tissue.inside)
    units = []
    for scan, scaled in zip(exam.scans, on_tissue_scale(exam.scans, exam.gland), strict=True):
        inside = resample(exam.gland, scan.grid)
        units.append(np.polyfit(scaled.array[inside], scan.array[inside], 1)[0])
    for _ in range(count):
        ill = with_lesions(bed, grid, looks, 1, random)
        if not ill.lesions.any():
            continue
        changes = (api.Volume(new - old, grid.affine) for new, old in zip(ill.tissue[:3], tissue[:3], strict=True))
        scans = [
            scan.with_array((scan.array + unit * resample(change, scan.grid)).clip(0).round().astype(np.int32))
            for scan, unit, change in zip(exam.scans, units, changes, strict=True)
        ]
        share = resample(api.Volume(ill.lesions, grid.affine), exam.gland.grid) * exam.gland.array
        yield scans, int(share.sum((1, 2)).argmax())


def ablation(studies, looks):
    """A sample is one slice, with its lesion or as it was. The real findings on it are left as they are."""
    samples, random = {True: [], False: []}, np.random.default_rng(0)
    for index, exam in enumerate(studies):

        def cutters(scans, exam=exam):
            return {True: TissueCutter(scans, exam.gland), False: PatchCutter(scans)}

        healthy = cutters([scan.with_array(scan.array.round().astype(np.int32)) for scan in exam.scans])
        for copy, (scans, level) in enumerate(ill_copies(exam, looks, LESIONS_IN_A_STUDY, random)):
            plane = exam.gland.cropped((slice(level, level + 1), *exam.gland.grid.box[1:]))
            for label, own in enumerate((healthy, cutters(scans))):
                for guided, cutter in own.items():
                    patches = cutter.gland(plane, guided)[:1]
                    samples[guided].append(Sample(f"{index}-{copy}-{label}", patches, label, label, str(index)))
    labels, glands = (np.array([getattr(one, name) for one in samples[True]]) for name in ("label", "fold"))
    print(f"{len(labels)} slices of {len(studies)} glands")
    for recipe in ("texture-svm", "findings-vit"):
        for title, arm in ARMS.items():
            run = PatchRun(recipe, RECIPES[recipe].steps, 0, **arm)
            scores = out_of_fold(run, "gland", samples["guidance" not in run.without], [], silent)[0]
            each = [auc(labels[glands == gland] == 1, scores[glands == gland]) for gland in np.unique(glands)]
            print(f"{recipe}. {title}: AUC within a gland {with_interval(each, 2)}", flush=True)


def sequences(studies, looks):
    """The masks are model-labelled, by prostate-zones: these studies have no others."""
    folder, random, rows = Path(tempfile.mkdtemp()), np.random.default_rng(0), []
    for index, exam in enumerate(studies):
        scans, _ = next(ill_copies(exam, looks, 5, random))
        volumes = dict(zip(SEQUENCES, scans, strict=True)) | {"mask": exam.gland.with_array(exam.gland.array * 1)}
        rows.append({"case": index} | {name: folder / f"{index}_{name}.nrrd" for name in volumes})
        for name, volume in volumes.items():
            write_image_file(volume, rows[-1][name])
    for used in (["t2"], list(SEQUENCES)):
        scores = []
        for fold in range(FOLDS):
            table, model = folder / f"{len(used)}-{fold}.csv", folder / f"{len(used)}-{fold}"
            training = [row for row in rows if row["case"] % FOLDS != fold]
            write_table(table, [{name: str(row[name]) for name in ("case", *used, "mask")} for row in training])
            api.train("prostate-vit", table, model, steps=SEGMENTER_STEPS, validation_fraction=0)
            for row in rows[fold::FOLDS]:
                try:
                    found = api.segment("prostate", row["t2"], model=model, **{name: row[name] for name in used[1:]})
                    scores.append(dice(api.read_volume(row["mask"]).array > 0, found.segmentation.label_map() > 0))
                except api.NoConfidentResult:
                    scores.append(0.0)
        print(f"The segmenter on {', '.join(used)}: Dice {with_interval(scores, 2)}", flush=True)


if __name__ == "__main__":
    findings = [one for one in read_samples(DATA / "prostate_findings/findings.csv") if one.label]
    real_looks, real_studies = list(filter(None, (look_of(one.patches[0]) for one in findings))), list(exams())
    for part in (ablation, sequences):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part(real_studies, real_looks)
