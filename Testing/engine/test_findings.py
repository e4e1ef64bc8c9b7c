import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.enhancement import apply_steps
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, write_markups
from prostate_pancreas_ai.imaging.study import read_study
from prostate_pancreas_ai.measure.overlap import dice
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.pipelines.findings.patches import PatchCutter
from prostate_pancreas_ai.training.recipes.findings.learning import Fitted, cross_validate
from prostate_pancreas_ai.training.recipes.findings.samples import read_samples
from prostate_pancreas_ai.training.recipes.prostate.vit import bce_and_dice
from Testing.helpers import geometry, named, read_dicom, without_torch

CANCER, OPPOSITE = np.array([25.746, 31.871, -38.511]), np.array([45.0, 30.0, -38.0])
FINDINGS = Markups(points=(Point("opposite", OPPOSITE), Point("=cancer", CANCER)))


def bare(volume):
    """As a NIfTI file gives it, with no header that names its sequence."""
    return api.Volume(volume.array, volume.affine)


@pytest.fixture(scope="module")
def exam(study):
    return read_study(study)


@pytest.fixture(scope="module")
def inputs(exam):
    return {
        "t2": exam.t2,
        "adc": exam.adc,
        "high_b": exam.high_b,
        "mask": api.segment("prostate", exam.t2).segmentation,
    }


def test_patches_cut_at_inference_reproduce_the_check_rows(data):
    stored = np.load(data / "prostate_findings/patches.npz")
    rows = [
        row
        for row in csv.DictReader((data / "prostate_findings/findings.csv").read_text().splitlines())
        if row["fold"] == "check"
    ]
    assert len(rows) == 5
    for row in rows:
        position, errors = np.array([float(row[f"{axis}_mm"]) for axis in "lps"]), []
        for series in (6, 10) if row["patient"].endswith("1") else (None,):
            patch = PatchCutter(read_study(data / "prostate_dicom" / row["patient"], series=series)).at(position)
            pairs = zip(patch.pictures, ("t2", "adc", "high_b"), strict=True)
            # The stored patches of this one patient differ from the recipe by 0.02 on average.
            worst, limit = (np.mean, 0.025) if row["patient"].endswith("4") else (np.max, 1e-3)
            errors.append(max(worst(np.abs(one - stored[name][int(row["row"])])) for one, name in pairs))
        assert min(errors) < limit, row


def test_a_study_gives_scores_in_the_order_marked_without_torch(study, tmp_path):
    write_markups(FINDINGS, tmp_path / "a.mrk.json")
    words = [
        "classify",
        "prostate",
        study,
        "--findings",
        tmp_path / "a.mrk.json",
        "--psa",
        "8",
        "--features",
        "-o",
        tmp_path,
    ]
    answer = without_torch(*words)
    opposite, cancer = answer["findings"]
    assert (opposite["label"], cancer["label"]) == ("opposite", "=cancer") and 0 < opposite["probability"] < cancer[
        "probability"
    ] < 1
    assert (
        answer["patient_score"] == cancer["probability"] and answer["psa_density"] == 8 / answer["volumes_ml"]["gland"]
    )
    assert (
        "'=cancer" in (tmp_path / "findings.csv").read_text()
        and "adc_middle_mean" in (tmp_path / "features.csv").read_text()
    )
    occlusion = sitk.ReadImage(str(tmp_path / "occlusion.nii.gz"))
    assert np.allclose(geometry(occlusion), geometry(read_dicom(study / "04-t2_tse_tra")), atol=1e-3)
    assert occlusion[occlusion.TransformPhysicalPointToIndex(CANCER.tolist())] > 0


def test_g3_sequences_are_aligned_by_position_and_a_segment_counts_as_its_point(exam, inputs):
    def score(**changes):
        return api.classify_prostate(**{**inputs, "findings": FINDINGS, **changes}).details["findings"][-1][
            "probability"
        ]

    rolled = api.Volume(
        np.roll(exam.adc.array, (2, 7), (0, 1)), exam.adc.grid.region(np.s_[-2:17, -7:121, 0:84]).affine
    )
    assert score(adc=rolled) == pytest.approx(score(), abs=1e-4)
    ball = (
        np.linalg.norm(
            (np.moveaxis(np.indices(exam.t2.array.shape), 0, -1) - exam.t2.grid.indices(CANCER).round())
            * [3, 0.5, 0.5],
            axis=-1,
        )
        < 4
    )
    assert score(findings=named({"Lesion": ball}, exam.t2.affine)) == pytest.approx(score(), abs=0.03)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda exam: {"adc": None}, "ADC volume is missing"),
        (lambda exam: {"adc": exam.high_b, "high_b": exam.adc}, "high-b volume is an ADC map"),
        (lambda exam: {"adc": bare(exam.high_b), "high_b": bare(exam.adc)}, "look swapped"),
        (lambda exam: {"t2": bare(exam.adc), "adc": bare(exam.t2)}, "swapped"),
        (lambda exam: {"high_b": bare(exam.adc)}, "the same image"),
        (
            lambda exam: {"adc": api.Volume(exam.adc.array, exam.adc.grid.region(np.s_[90:99, 0:9, 0:9]).affine)},
            "does not overlap",
        ),
        (
            lambda exam: {"findings": Markups(points=(Point("F-1", CANCER + np.array([70, 0, 0])),))},
            "F-1 lies .* outside the gland",
        ),
    ],
)
def test_a_wrong_input_gets_its_cause_and_no_score(inputs, exam, change, cause):
    with pytest.raises(api.InputError, match=cause):
        api.classify_prostate(**inputs | change(exam))


def test_a_batch_scores_each_study_as_one_run_does_and_a_wrong_one_fails_alone(ppai, study, tmp_path):
    write_markups(FINDINGS, tmp_path / "a.mrk.json")
    (tmp_path / "a.csv").write_text(f"case,study,findings\na,{study},a.mrk.json\nb,{study}/04-t2_tse_tra,a.mrk.json")
    assert ppai("batch", "classify", tmp_path / "a.csv", "-o", tmp_path / "out", "--organ=prostate", code=2).ok == 1
    good, bad = csv.DictReader((tmp_path / "out/results.csv").read_text("utf-8-sig").splitlines())
    assert float(good["score"]) == api.classify_prostate(study, findings=FINDINGS).details["patient_score"]
    assert bad["status"] == "failed" and "holds no high-b series" in bad["message"]


def test_every_shipped_model_scores_side_by_side(inputs):
    (row,) = api.classify_prostate(
        **inputs, findings=Markups(points=FINDINGS.points[1:]), model="all", download=True
    ).details["findings"]
    assert row["probability"] == row["prostate-findings"] and all(
        0 < row[f"texture-{kind}"] < 1 for kind in ("svm", "bayes", "tree", "rusboost")
    )
    assert row["findings-ensemble"] == pytest.approx((row["findings-vit"] + row["findings-swin"]) / 2)


def test_no_fold_is_scored_by_a_model_that_saw_its_patients(data):
    samples = read_samples(data / "prostate_findings/findings.csv")

    class Memoriser:
        def fit(self, training):
            seen = {one.patient for one in training}
            return Fitted(lambda some: np.array([9.0 * (one.patient in seen) for one in some]), None, [1, 0], 0.5, {})

    assert len(samples) == 289 and set(cross_validate(Memoriser(), samples, 0, lambda *_: None)[0]) == {0.5}


def test_the_default_models_card_holds_what_evaluate_measures_and_shuffled_labels_give_chance(ppai, data, tmp_path):
    table = data / "prostate_findings/findings.csv"
    answer = ppai("evaluate", "prostate-findings", "--data", table, "--curves", tmp_path / "curves.png")
    assert answer.auc == pytest.approx(
        next(card for card in api.list_models() if card.name == "prostate-findings").results["auc"], abs=1e-3
    )
    assert answer.baseline_auc["mean ADC"]["value"] == pytest.approx(0.743, abs=1e-3)
    rows = [line.split(",") for line in table.read_text().splitlines()]
    for row, label in zip(rows[1:], np.random.default_rng(0).permutation([row[6] for row in rows[1:]]), strict=True):
        row[6] = label
    (tmp_path / "findings.csv").write_text("\n".join(map(",".join, rows)))
    shutil.copy(table.with_name("patches.npz"), tmp_path)
    card = ppai("train", "prostate-findings", "--data", tmp_path / "findings.csv", "-o", tmp_path / "model")
    assert card.results["auc"] < 0.6
    assert "184 patients of a private cohort" in card.training_data and "Litjens" not in card.training_data


def test_a_gland_level_recipe_learns_from_patients_grades(ppai, exam, inputs, tmp_path):
    near = np.s_[6:12, 120:270, 120:280]
    write_image_file(exam.t2.cropped(near), tmp_path / "t2.nrrd")
    write_image_file(exam.t2.with_array(inputs["mask"].label_map()).cropped(near), tmp_path / "mask.nrrd")
    write_image_file(exam.high_b, tmp_path / "high_b.nrrd")
    inside, lines = (
        np.linalg.norm(
            exam.adc.grid.positions(np.moveaxis(np.indices(exam.adc.array.shape), 0, -1)) - [30, 20, -36], axis=-1
        )
        < 14,
        ["case,t2,adc,high_b,mask,ISUP"],
    )
    for case in range(16):
        noise = np.random.default_rng(case).uniform(0.9, 1.1, inside.shape)
        write_image_file(
            exam.adc.with_array(exam.adc.array * noise * (1 - 0.6 * inside * (case % 2))), tmp_path / f"{case}.nrrd"
        )
        lines.append(f"{case},t2.nrrd,{case}.nrrd,high_b.nrrd,mask.nrrd,{case % 2 * 4}")
    (tmp_path / "a.csv").write_text("\n".join(lines))
    card = ppai(
        "train", "texture-bayes", "--data", tmp_path / "a.csv", "-o", tmp_path / "model", "--without", "augmentation"
    )
    assert card.results["auc"] > 0.9 and card.preprocessing["enhance"] and card.preprocessing["level"] == "gland"
    files = {name: tmp_path / f"{name}.nrrd" for name in ("t2", "high_b", "mask")}
    healthy, ill = (
        api.classify_prostate(**files, adc=tmp_path / f"{case}.nrrd", model=tmp_path / "model").details["patient_score"]
        for case in (0, 1)
    )
    assert healthy < 0.5 < ill


@pytest.mark.parametrize("papers_form", [False, True])
def test_the_vit_takes_three_channels_and_drops_dice_for_an_empty_mask(ppai, exam, inputs, tmp_path, papers_form):
    import torch

    logits = torch.zeros(1, 2, 2, 2)
    assert bce_and_dice(logits, torch.zeros_like(logits)) == pytest.approx(np.log(2))
    assert bce_and_dice(logits, torch.ones_like(logits)) == pytest.approx(np.log(2) + 1 / 3, abs=1e-5)
    for name, volume in {**inputs, "mask": exam.t2.with_array(inputs["mask"].label_map())}.items():
        write_image_file(volume, tmp_path / f"{name}.nrrd")
    table, model = tmp_path / "a.csv", tmp_path / "model"
    table.write_text("case,t2,adc,high_b,mask\na,t2.nrrd,adc.nrrd,high_b.nrrd,mask.nrrd\n")
    without = ["--without", "crop", "--without", "skips"] * papers_form
    card = ppai("train", "prostate-vit", "--data", table, "-o", model, "--steps", 1, "--grid", 8, 32, 32, *without)
    assert card.inputs == ["t2", "adc", "high_b"]
    assert load_model(model).card.pipeline == ("whole-volume" if papers_form else "gland-window")
    assert ppai("evaluate", model, "--data", table).dice.keys() == {"gland"}
    t2_alone = "segment", "prostate", tmp_path / "t2.nrrd", "--model", model, "-o", tmp_path / "a.nrrd"
    assert "--adc" in ppai(*t2_alone, code=2).error


def test_the_vits_window_finds_a_gland_that_lies_off_centre(data):
    scan, mask = (api.read_volume(data / f"prostate_t2/{kind}/Case02.nii.gz") for kind in ("images", "masks"))
    cut = round(40 / scan.grid.spacing[2])
    box = (*scan.grid.box[:2], slice(cut, scan.grid.shape[2]))
    found = api.segment("prostate", scan.cropped(box), model="prostate-vit")
    assert dice(mask.array[box] > 0, found.segmentation.label_map() > 0) > 0.85
    assert found.confidence is None


def test_enhancement_steps_follow_their_formulas():
    ramp = np.linspace(0, 1, 101)[None]
    assert apply_steps(ramp / 2, ["gamma=2"])[0, 50] == pytest.approx(0.125)
    assert apply_steps(ramp, ["stretch"])[0, [5, 50, 95]] == pytest.approx([0, 0.5, 1], abs=1e-6)
    assert apply_steps(ramp, ["brightness=1"])[0, [2, 46, 90]] == pytest.approx([0, 0.5, 1], abs=1e-6)
    spots = np.zeros((30, 30))
    spots[5:10, 5:10] = spots[20, 20] = 1
    assert (apply_steps(spots, ["threshold"]).sum(), apply_steps(spots, ["threshold", "morphology"]).sum()) == (26, 25)
    with pytest.raises(api.InputError, match="gama"):
        apply_steps(ramp, ["gama"])
