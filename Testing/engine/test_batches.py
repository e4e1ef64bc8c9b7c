"""A batch answers for its input as that is now, and what it stores names no patient."""

import ast
import os
import re
import shutil

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.errors import describe_publicly, private
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.study import read_study
from Testing.dicom_files import copy_series
from Testing.helpers import box, contents, engine_messages, rows_of, save

CUBE = box((10, 20), (10, 20), (10, 20))
SECRET = "Doe4711"


@pytest.fixture
def done(ppai, phantom, tmp_path):
    """A project folder with a finished batch."""
    write_image_file(phantom[0], tmp_path / "project/scans/a.nrrd", compress=False)
    ppai("batch", "segment", tmp_path / "project/scans", "-o", tmp_path / "project/out")
    return tmp_path / "project"


def test_a_corrected_table_is_noticed_though_sizes_and_times_are_equal(ppai, tmp_path):
    for name, mask in {"manual": CUBE, "wrong": np.roll(CUBE, 5, 0), "right": CUBE}.items():
        os.utime(save(mask, tmp_path / f"{name}.nii"), ns=(1, 1))
    scores = []
    for name in ("wrong", "right"):
        (tmp_path / "a.csv").write_text(f"case,mask,prediction\na,manual.nii,{name}.nii\n")
        answer = ppai("batch", "compare", tmp_path / "a.csv", "-o", tmp_path / "out")
        scores.append(answer.structures[0]["metrics"]["dice"]["value"])
    assert scores == [0.5, 1]


def test_voxels_in_a_file_beside_the_header_count_too(ppai, tmp_path):
    (tmp_path / "a.csv").write_text("case,mask,prediction\na,manual.nii,ai.mhd\n")
    save(CUBE, tmp_path / "manual.nii")
    for shift, dice in ((5, 0.5), (0, 1)):
        save(np.roll(CUBE, shift, 0), tmp_path / "ai.mhd")
        answer = ppai("batch", "compare", tmp_path / "a.csv", "-o", tmp_path / "out")
        assert answer.structures[0]["metrics"]["dice"]["value"] == dice


def test_a_copy_of_a_cohort_with_its_batch_resumes(ppai, done, tmp_path):
    copy = shutil.copytree(done, tmp_path / "copy", copy_function=shutil.copy)
    shutil.rmtree(done)
    assert ppai("batch", "segment", copy / "scans", "-o", copy / "out").reused == 1
    assert ppai("batch", "segment", copy / "scans", "-o", copy / "out", "--overwrite").ok == 1


def test_a_replaced_scan_keeps_its_mask_until_asked_and_then_leaves_no_stale_one(ppai, done, phantom):
    words, scan, mask = ("batch", "segment", done / "scans", "-o", done / "out"), phantom[0], done / "out/a.seg.nrrd"
    before = mask.read_bytes()
    write_image_file(scan.with_array(0 * scan.array), done / "scans/a.nrrd", compress=False)
    assert "--refresh" in ppai(*words, code=2).cases[0]["message"] and mask.read_bytes() == before
    ppai(*words, "--refresh", code=2)
    assert not mask.exists()


def test_a_mistyped_option_costs_no_result(ppai, done):
    words = "batch", "segment", done / "scans", "-o", done / "out"
    ppai(*words, "--overwrite", "--threshold", 7, code=2)
    assert ppai(*words).reused == 1


def test_a_scan_out_of_reach_costs_no_result(ppai, done):
    (done / "a.csv").write_text("case,image\na,unplugged/a.nrrd\n")
    answer = ppai("batch", "segment", done / "a.csv", "-o", done / "out", "--overwrite", code=2)
    assert "The scan does not exist" in answer.cases[0]["message"] and (done / "out/a.seg.nrrd").exists()


def test_a_comparison_never_scores_a_models_mask_of_an_earlier_scan(ppai, phantom, tmp_path):
    write_segmentation(phantom[1], tmp_path / "c/masks/a.seg.nrrd")
    scores = []
    for array in (phantom[0].array, np.roll(phantom[0].array, 12, 2)):
        write_image_file(phantom[0].with_array(array), tmp_path / "c/images/a.nrrd", compress=False)
        answer = ppai("batch", "compare", tmp_path / "c", "-o", tmp_path / "out")
        scores.append(next(one for one in answer.structures if one["name"] == "gland")["metrics"]["dice"]["value"])
    assert scores[1] < scores[0] - 0.05


def test_split_chooses_the_rows_to_compare(ppai, tmp_path):
    save(CUBE, tmp_path / "a.nrrd")
    (tmp_path / "a.csv").write_text("case,mask,prediction,split\na,a.nrrd,a.nrrd,train\nb,a.nrrd,a.nrrd,test\n")
    words = "batch", "compare", tmp_path / "a.csv", "-o", tmp_path / "out", "--split"
    assert [one["case"] for one in ppai(*words, "test").cases] == ["b"]
    assert "no rows with split val" in ppai(*words, "val", code=2).error


def test_a_gland_cut_by_the_edge_is_marked_in_the_table(ppai, t2_path, tmp_path):
    scan = api.read_volume(t2_path)
    whole = api.segment("prostate", scan).segmentation.mask().box[0]
    write_image_file(scan, tmp_path / "scans/whole.nrrd", compress=False)
    upper = slice(0, (whole.start + 2 * whole.stop) // 3)
    write_image_file(scan.cropped((upper, *scan.grid.box[1:])), tmp_path / "scans/cut.nrrd", compress=False)
    ppai("batch", "segment", tmp_path / "scans", "-o", tmp_path / "out")
    assert {row["case"]: row["cut_off"] for row in rows_of(tmp_path / "out/cases.csv")} == {
        "cut": "superior",
        "whole": "",
    }


def test_batch_classify_uses_each_cases_psa(ppai, study, tmp_path):
    exam = read_study(study)
    for name, volume in {"t2": exam.t2, "adc": exam.adc, "dwi": exam.high_b}.items():
        write_image_file(volume, tmp_path / f"{name}.nrrd", compress=False)
    (tmp_path / "a.csv").write_text("case,image,adc,high_b,PSA\na,t2.nrrd,adc.nrrd,dwi.nrrd,7.5\n")
    words = "batch", "classify", tmp_path / "a.csv", "-o", tmp_path / "out"
    ppai(*words)
    (row,) = rows_of(tmp_path / "out/results.csv")
    assert float(row["psa_density"]) == pytest.approx(7.5 / float(row["gland_ml"])) and 0 <= float(row["score"]) <= 1
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text().replace("7.5", "<0.1"))
    assert "other input" in ppai(*words, code=2).cases[0]["message"]
    ppai(*words, "--refresh")
    (again,) = rows_of(tmp_path / "out/results.csv")
    assert again["score"] == row["score"] and "psa_density" not in again and "'<0.1'" in again["message"]


@pytest.fixture(scope="module")
def named_after_a_patient(t2_series, tmp_path_factory):
    """Bad input of many kinds, with a patient's name in each path and series description."""
    root = tmp_path_factory.mktemp("leaks")
    folder = root / SECRET
    good = save(CUBE, folder / f"{SECRET}.nii.gz").read_bytes()
    for name, content in {
        "cut.nii.gz": good[:90],
        "x.nrrd": b"NRRD",
        "x.dcm": b"DICM",
        "x.zip": b"PK",
        "x.txt": b"",
    }.items():
        (folder / f"{SECRET} {name}").write_bytes(content)
    (folder / f"{SECRET} empty").mkdir()
    save(np.random.default_rng(0).random((9, 9, 9)), folder / f"{SECRET} fractions.nrrd")
    save(CUBE, folder / f"{SECRET} far.nrrd", origin=(2000, 2000, 2000))

    def renamed(name, **tags):
        return copy_series(
            t2_series, folder / name, lambda dataset: dataset.update({"SeriesDescription": SECRET} | tags)
        )

    gap = renamed(f"{SECRET} gap")
    for path in sorted(gap.iterdir())[3::4]:
        path.unlink()
    renamed(f"{SECRET} ultrasound", Modality="US")
    cut = next(renamed(f"{SECRET} damaged").iterdir())
    cut.write_bytes(cut.read_bytes()[:-9000])
    cut.rename(cut.with_name(f"{SECRET}.dcm"))
    bad = [path.relative_to(root) for path in sorted(folder.iterdir())] + [f"{SECRET}/absent.nii"]
    good = f"{SECRET}/{SECRET}.nii.gz"
    (root / "scans.csv").write_text("case,image\n" + "".join(f"{at},{path}\n" for at, path in enumerate(bad)))
    pairs = [pair for path in bad for pair in (f"{good},{path}", f"{path},{good}")]
    (root / "masks.csv").write_text("case,mask,prediction\n" + "".join(f"{at},{one}\n" for at, one in enumerate(pairs)))
    return root


@pytest.mark.parametrize(
    ("task", "table"), [("segment", "scans.csv"), ("classify", "scans.csv"), ("compare", "masks.csv")]
)
def test_no_path_or_series_description_reaches_what_a_batch_writes(ppai, named_after_a_patient, tmp_path, task, table):
    organ = [] if task == "compare" else ["--organ", "prostate"]
    answer = ppai("batch", task, named_after_a_patient / table, "-o", tmp_path, *organ, code=2)
    messages = [case["message"] for case in answer.cases if case["message"]]
    # cases.csv is a cohort table, whose business is to say where the files are.
    written = [data.decode("latin-1") for path, data in contents(tmp_path).items() if path.name != "cases.csv"]
    assert len(messages) > 8 and [text for text in (*messages, *written) if SECRET in text] == []
    assert [text for text in messages if "on its own" in text] == [], "each message still names its cause"


def test_an_error_has_a_wording_for_the_user_and_one_for_the_record():
    inner = api.InputError(f"{private('/x/Doe.nii')} is cut short.")
    outer = api.InputError(f"Series {private('Doe T2', 'one')}: {inner.wording}")
    assert str(outer) == "Series Doe T2: /x/Doe.nii is cut short."
    assert describe_publicly(outer, {"/x/Doe.nii": "the scan"}.get) == "Series one: the scan is cut short."
    for foreign in (ValueError("/x/Doe.nii"), PermissionError(13, "Permission denied", "/x/Doe.nii")):
        assert "Doe" not in describe_publicly(foreign)


def test_every_path_in_a_message_about_a_case_is_marked_as_private():
    names_a_file = re.compile(r"\w*(path|folder)(\.name|\.parent)?|\w+\.(path|filename)|(?!card)\w+\.description")
    unmarked = [
        place
        for place, message in engine_messages()
        for part in ast.walk(message)
        if place.startswith(("imaging", "measure", "pipelines", "tasks", "batch/run", "core/files", "core/ownership"))
        and isinstance(part, ast.FormattedValue)
        and names_a_file.fullmatch(ast.unparse(part.value))
    ]
    assert unmarked == []
