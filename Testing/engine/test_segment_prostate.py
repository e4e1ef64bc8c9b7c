import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import SimpleITK as sitk

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.models.runner import OnnxModel
from Testing.helpers import ROOT, dice, geometry, load, read_dicom, save, without_torch


@pytest.fixture(scope="module")
def image(t2_path):
    return sitk.ReadImage(str(t2_path))


@pytest.fixture(scope="module")
def usual(t2_path):
    return api.segment("prostate", t2_path).segmentation.label_map()


@pytest.fixture
def segmented(ppai, tmp_path):
    """Runs the command on a changed image, and puts its mask on another image's grid by ITK's own resampling."""

    def run(changed, onto):
        sitk.WriteImage(changed, str(tmp_path / "in.nii.gz"))
        ppai("segment", "prostate", tmp_path / "in.nii.gz", "-o", tmp_path / "out.nii.gz", "--overwrite")
        return sitk.GetArrayFromImage(
            sitk.Resample(sitk.ReadImage(str(tmp_path / "out.nii.gz")), onto, interpolator=sitk.sitkNearestNeighbor)
        )

    return run


def test_the_zones_match_the_manual_masks_of_patients_that_the_model_never_saw(data):
    folder = data / "prostate_t2"
    rows = [row for row in csv.DictReader((folder / "cases.csv").read_text().splitlines()) if row["split"] == "test"]
    scores = []
    for row in rows:
        result, manual = api.segment("prostate", folder / row["image"]), load(folder / row["mask"])
        ours = result.segmentation.label_map()
        scores.append([dice(ours > 0, manual > 0), dice(ours == 1, manual == 1), dice(ours == 2, manual == 2)])
        assert not result.provenance["seen_in_training"]
    assert len(scores) == 7 and (np.mean(scores, 0) > [0.89, 0.65, 0.84]).all()


def test_at_other_hospitals_the_gland_is_not_too_small(data):
    cohort = read_cohort(data / "prostate_sites/cases.csv")
    patients = [read_case(case, cohort, "prostate") for case in cohort.rows("test")]
    ratios = [api.segment("prostate", one.scan).segmentation.mask().count / one.whole.sum() for one in patients]
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".seg.nrrd"])
def test_g6_the_output_lies_on_exactly_the_oblique_inputs_grid(ppai, study, tmp_path, suffix):
    answer = ppai("segment", "prostate", study / "04-t2_tse_tra", "-o", tmp_path / f"out{suffix}")
    mask = sitk.ReadImage(answer.output)
    assert np.allclose(geometry(mask), geometry(read_dicom(study / "04-t2_tse_tra")), atol=1e-4)
    counts = np.bincount(sitk.GetArrayFromImage(mask).ravel()) * np.prod(mask.GetSpacing()) / 1000
    assert answer.volumes_ml == pytest.approx(
        {"gland": counts[1:].sum(), "peripheral_zone": counts[1], "central_gland": counts[2]}, rel=1e-4
    )


@pytest.mark.parametrize("orientation", ["RAI", "SLA"])
def test_g1_flipped_and_swapped_axes_give_the_same_mask(image, usual, segmented, orientation):
    assert np.array_equal(segmented(sitk.DICOMOrient(image, orientation), image), usual)


def test_g2_an_oblique_scan_of_the_same_anatomy_gives_the_same_gland(image, usual, segmented):
    centre = image.TransformContinuousIndexToPhysicalPoint([size / 2 for size in image.GetSize()])
    turn = sitk.Euler3DTransform(centre, 0.12, 0, 0.3)
    direction = np.reshape(turn.GetMatrix(), (3, 3)) @ np.reshape(image.GetDirection(), (3, 3))
    oblique = sitk.Resample(
        image,
        image.GetSize(),
        sitk.Transform(),
        sitk.sitkLinear,
        turn.TransformPoint(image.GetOrigin()),
        image.GetSpacing(),
        direction.ravel().tolist(),
    )
    assert dice(segmented(oblique, image) > 0, usual > 0) > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda image: sitk.ConstantPad(image[60:, 40:], (400, 0, 9), (0, 300, 0)),
        lambda image: image[100:220, 85:215],
        lambda image: sitk.Expand(image, (1, 1, 4)),
        lambda image: sitk.Normalize(image),
    ],
    ids=["off centre in padding", "tight", "thin slices", "standardised"],
)
def test_g4_the_gland_is_found_in_any_field_of_view(image, usual, segmented, change):
    assert dice(segmented(change(image), image) > 0, usual > 0) > 0.93


def test_a_lower_threshold_gives_a_larger_gland(t2_path, usual):
    assert api.segment("prostate", t2_path, threshold=0.1).segmentation.mask().count > np.count_nonzero(usual)


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        (lambda array: np.full_like(array, 7), 2, "constant"),
        (lambda array: np.where(array == 300, np.nan, array), 2, "NaN"),
        (lambda array: array[9:10], 2, "fewer than 3"),
        (lambda array: array[:, :, :95], 3, "No plausible prostate"),
        (lambda array: np.random.default_rng(0).permutation(array.ravel()).reshape(array.shape), 3, "No plausible"),
    ],
)
def test_r6_d1_an_unusable_scan_gets_its_cause_and_no_mask(ppai, image, tmp_path, change, code, cause):
    save(change(sitk.GetArrayFromImage(image)), tmp_path / "in.nrrd", image.GetSpacing())
    assert cause in ppai("segment", "prostate", tmp_path / "in.nrrd", "-o", tmp_path / "out.nrrd", code=code).error
    assert [path.name for path in tmp_path.iterdir()] == ["in.nrrd"]


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        ("abdomen_ct/example_3mm.nii.gz", "like a CT"),
        ("abdomen_ct/cb001_dicom", "is a CT"),
        ("prostate_dicom/ProstateX-0000/03-t2_tse_sag", "sagittal"),
        ("prostate_dicom/ProstateX-0000/07-ep2d_diff_tra_DYNDIST_ADC", "ADC map|diffusion"),
    ],
)
def test_r6_another_kind_of_scan_is_refused(ppai, data, tmp_path, scan, cause):
    assert re.search(cause, ppai("segment", "prostate", data / scan, "-o", tmp_path / "out.nrrd", code=2).error)


def test_nothing_is_overwritten_unasked_and_the_input_never(ppai, tmp_path):
    mine = save(np.ones((3, 3, 3), np.uint8), tmp_path / "mine.nrrd")
    before = mine.read_bytes()
    assert "--overwrite" in ppai("segment", "prostate", "any.nii", "-o", mine, code=2).error
    assert "also an input" in ppai("segment", "prostate", mine, "-o", mine, "--overwrite", code=2).error
    assert mine.read_bytes() == before


def test_a_model_folder_is_data(ppai, t2_path, usual, tmp_path):
    folder = shutil.copytree(ROOT / "models/prostate-zones", tmp_path / "mine")
    card = json.loads((folder / "model.json").read_text())
    weight = {"peripheral_weight": 1 / card["preprocessing"]["peripheral_weight"]}
    swapped = {
        "labels": ["background", "central_gland", "peripheral_zone"],
        "preprocessing": card["preprocessing"] | weight,
    }
    for path in folder.rglob("model.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | swapped))
    assert np.array_equal(api.segment("prostate", t2_path, model=folder).segmentation.label_map() == 1, usual == 2)
    for change, cause in (
        ({"sha256": "0"}, "checksum"),
        ({"format_version": 2}, "newer release"),
        ({"threshold": "x"}, "threshold"),
        ({"labels": ["a"]}, "labels"),
    ):
        (folder / "model.json").write_text(json.dumps(card | change))
        assert cause in ppai("segment", "prostate", t2_path, "-o", tmp_path / "a.nrrd", "--model", folder, code=2).error


def test_r2_when_a_listed_gpu_fails_the_cpu_finishes_and_the_result_says_so(t2_path, usual, monkeypatch):
    real = onnxruntime.InferenceSession

    def session(weights, options, providers, **more):
        opened = real(weights, options, providers=["CPUExecutionProvider"])
        if providers != ["CPUExecutionProvider"]:
            opened.get_providers, opened.run = (
                lambda: providers,
                lambda *_: (_ for _ in ()).throw(RuntimeError("out of memory")),
            )
        return opened

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr("prostate_pancreas_ai.models.runner._cached", lambda folder, *_: OnnxModel(folder))
    result = api.segment("prostate", t2_path)
    assert result.provenance["device"] == "CPU, because the GPU failed"
    assert np.array_equal(result.segmentation.label_map(), usual)


def test_the_demo_needs_no_torch_and_no_data_and_ends_with_a_report(tmp_path):
    answer = without_torch("demo", "-o", tmp_path / "Müller 病人")
    assert answer["synthetic"] and 20 < answer["volumes_ml"]["gland"] < 70
    assert [one.name for one in api.read_segmentation(answer["mask"]).segments] == ["Peripheral zone", "Central gland"]
    assert "synthetic phantoms, not patients" in (tmp_path / "Müller 病人/report/report.html").read_text()


def test_a_library_s_complaints_never_reach_the_user(tmp_path):
    (tmp_path / "bad.mha").write_bytes(b"ObjectType = Image\nNDims = 3\n\xfc")
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "prostate_pancreas_ai",
            "segment",
            "prostate",
            tmp_path / "bad.mha",
            "-o",
            tmp_path / "a.nrrd",
        ],
        capture_output=True,
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, b"", 1)


def test_a_reader_that_stops_early_causes_no_traceback():
    command = [sys.executable, "-m", "prostate_pancreas_ai", "models"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
