"""A batch's tables follow from its cases' records, and a refused run changes nothing."""

import json
import shutil

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.identifying import identifies
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import ROOT, box, contents, named, rows_of, save, undrawn

CUBE = box((10, 20), (10, 20), (10, 20))


@pytest.fixture(autouse=True)
def quick_reports(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)
    monkeypatch.setattr("prostate_pancreas_ai.report.page.overlay", lambda *given, kind: kind.encode())


def write_scan(phantom, path, shift=0):
    write_image_file(phantom[0].with_array(np.roll(phantom[0].array, shift, 2)), path, compress=False)


@pytest.fixture(scope="module")
def finished(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    for name in "ab":
        write_scan(phantom, folder / f"cohort/images/{name}.nrrd")
        write_segmentation(phantom[1], folder / f"cohort/masks/{name}.seg.nrrd")
    api.batch_segment(folder / "cohort", folder / "out")
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


@pytest.fixture
def segment(ppai, project):
    return lambda *words, code=0: ppai("batch", "segment", project / "cohort", "-o", project / "out", *words, code=code)


def test_other_options_change_nothing_and_begin_no_new_case(segment, project, phantom):
    write_scan(phantom, project / "cohort/images/new.nrrd")
    before = contents(project)
    answer = segment("--threshold", 0.9, code=2)
    assert ["--refresh" in case["message"] for case in answer.cases] == [True] * 3
    assert contents(project) == before


def test_a_mistyped_option_changes_nothing(segment, project):
    before = contents(project)
    segment("--overwrite", "--threshold", 7, code=2)
    assert contents(project) == before


def test_one_case_done_again_changes_its_row_and_no_other(segment, project):
    before = rows_of(project / "out/cases.csv")
    answer = segment("--only", "b", "--refresh", "--threshold", 0.9)
    first, second = rows_of(project / "out/cases.csv")
    mask = api.read_segmentation(project / "out/b.seg.nrrd")
    assert float(second["gland_ml"]) == pytest.approx(mask.mask().count * mask.grid.voxel_ml)
    assert float(second["gland_ml"]) < float(before[1]["gland_ml"])
    assert first | {"message": ""} == before[0] | {"message": ""}
    assert "other settings" in first["message"]
    assert "other settings than this run's: 1" in answer.notes[0]


def test_a_table_that_is_written_again_drops_the_figures_of_a_replaced_scan(segment, project, phantom):
    write_scan(phantom, project / "cohort/images/a.nrrd", 12)
    write_scan(phantom, project / "cohort/images/new.nrrd")
    assert segment(code=2).ok == 2
    rows = rows_of(project / "out/cases.csv")
    assert [row["prediction"] for row in rows] == ["", "b.seg.nrrd", "new.seg.nrrd"]
    assert (project / "out/a.seg.nrrd").exists()


def test_the_mask_of_a_replaced_scan_is_neither_scored_nor_measured(ppai, project, phantom):
    write_scan(phantom, project / "cohort/images/a.nrrd", 12)
    words = ("batch", "compare", project / "cohort", "--predictions", project / "out", "-o", project / "report")
    compared = ppai(*words, code=2)
    assert (compared.not_scored, compared.structures[0]["cases"]) == (1, 1)
    measured = ppai("batch", "measure", project / "out", "--only", "a", "-o", project / "sizes", code=2)
    for answer in (compared, measured):
        assert "has been replaced" in answer.cases[0]["message"]


def test_a_mask_made_on_a_processed_copy_is_scored_unless_the_scan_is_another(ppai, project, phantom):
    write_image_file(phantom[0].with_array(phantom[0].array * 2), project / "raw.nrrd", compress=False)
    (project / "raw.csv").write_text("case,image,mask\na,raw.nrrd,cohort/masks/a.seg.nrrd\n")
    assert ppai("batch", "compare", project / "raw.csv", "--predictions", project / "out", "-o", project / "r").ok == 1
    write_image_file(phantom[0].cropped(np.s_[1:9, 0:50, 0:50]), project / "raw.nrrd", compress=False)
    ppai("batch", "compare", project / "raw.csv", "--predictions", project / "out", "-o", project / "r", code=2)


def test_comparing_one_case_again_keeps_the_cohorts_report(ppai, tmp_path):
    for name in ("manual", "a", "b", "c"):
        save(CUBE, tmp_path / f"{name}.nrrd")
    (tmp_path / "t.csv").write_text("case,mask,prediction\n" + "".join(f"{c},manual.nrrd,{c}.nrrd\n" for c in "abc"))
    words = ("batch", "compare", tmp_path / "t.csv", "-o", tmp_path / "out")
    assert "have not been run: 2" in ppai(*words, "--only", "a").notes[0]
    ppai(*words)
    save(np.roll(CUBE, 5, 0), tmp_path / "c.nrrd")
    assert ppai(*words, "--only", "c").ok == 1
    assert [float(row["dice"]) for row in rows_of(tmp_path / "out/results.csv")] == [1, 1, 0.5]
    before = contents(tmp_path)
    ppai(*words, "--pair", "mistyped", code=2)
    assert contents(tmp_path) == before


def test_a_threshold_in_a_nested_ensembles_card_is_part_of_the_key(project, tmp_path):
    inner = shutil.copytree(ROOT / "models/prostate-zones", tmp_path / "outer/inner")
    card = json.loads((inner / "model.json").read_text())
    (inner.parent / "model.json").write_text(json.dumps(card | {"name": "outer", "ensemble": [], "cascade": ["inner"]}))
    # The ensemble's card has no network of its own, so it is neither the outermost card nor a leaf.
    card |= {"name": "inner", "ensemble": ["network-2"]}
    volumes = []
    for threshold in (0.5, 0.9):
        (inner / "model.json").write_text(json.dumps(card | {"threshold": threshold}))
        result = api.batch_segment(project / "cohort", tmp_path / "out", model=inner.parent, only=["a"], refresh=True)
        volumes.append(result.records[0]["volumes_ml"]["gland"])
    assert volumes[1] < volumes[0]


@pytest.fixture
def released(phantom, tmp_path):
    """A copied review of 0.2.0, whose `ai` folder is a batch of that release, by a model that is no longer shipped."""
    shutil.copytree(ROOT / "Testing/released/0.2.0/review", tmp_path / "review")
    for name in "abc":
        write_scan(phantom, tmp_path / f"scans/{name}.nrrd")
    return tmp_path


def test_a_batch_of_0_2_0_keeps_its_table_when_todays_model_is_refused(ppai, released):
    before = contents(released)
    ppai("batch", "segment", released / "scans", "-o", released / "review/ai", code=2)
    assert contents(released) == before


def test_a_comparison_keeps_a_copy_of_the_masks_of_an_earlier_model(ppai, released):
    earlier = shutil.copytree(released / "review/ai", released / "out/AI")
    before = (earlier / "a.seg.nrrd").read_bytes()
    (released / "t.csv").write_text("case,image,mask\na,scans/a.nrrd,review/readers/ann/a.seg.nrrd\n")
    answer = ppai("batch", "compare", released / "t.csv", "-o", released / "out")
    assert [path.read_bytes() for path in earlier.glob(".ppai/earlier/*/a.seg.nrrd")] == [before]
    assert "with a copy in .ppai/earlier: 1" in answer.notes[1]


def test_a_copied_review_of_0_2_0_keeps_its_unread_masks_unless_the_scan_is_another(ppai, released, phantom):
    shutil.rmtree(released / "review/readers")
    write_scan(phantom, released / "scans/c.nrrd", 12)
    masks = [released / f"review/ai/{name}.seg.nrrd" for name in "abc"]
    before = [path.read_bytes() for path in masks]
    answer = ppai("review-masks", released / "review")
    assert [path.read_bytes() == old for path, old in zip(masks, before, strict=True)] == [True, True, False]
    assert "scan has changed: c." in answer.notes[0]
    review = Review(released / "review", "Ann")
    assert not any(map(review.needs_ai, review.cohort.cases))


def test_a_patient_has_a_stand_in_that_still_groups_their_cases(ppai, project):
    rows = [f"{case},MRN4711,Doe,cohort/images/{case}.nrrd,cohort/masks/{case}.seg.nrrd" for case in "ab"]
    table = project / "t.csv"
    table.write_text("\n".join(["case,PatientID,Patient name,image,mask", *rows]))
    shutil.copytree(project / "cohort/masks", project / "second")
    ppai("batch", "segment", table, "-o", project / "out")
    ppai("batch", "compare", table, "--predictions", project / "out", "-o", project / "out/compared")
    ppai("batch", "agree", project / "cohort/masks", project / "second", "--cases", table, "-o", project / "out/agreed")
    assert not [path for path, data in contents(project / "out").items() if b"MRN4711" in data or b",Doe" in data]
    for name in ("cases.csv", "compared/results.csv", "agreed/results.csv"):
        assert {row["patient"] for row in rows_of(project / "out" / name)} == {"a"}
    ppai("batch", "segment", table, "-o", project / "out", "--identifiers")
    assert {row["patient"] for row in rows_of(project / "out/cases.csv")} == {"MRN4711"}


def test_measuring_one_case_again_renews_its_row_and_no_table_names_the_patient(ppai, tmp_path):
    for name in "abc":
        write_segmentation(named({"Tumor": CUBE}), tmp_path / f"{name}.seg.nrrd")
    rows = [f"{case},MRN47{case},Jane Doe,61,{case}.seg.nrrd" for case in "abc"]
    (tmp_path / "t.csv").write_text("\n".join(["case,PatientID,Patient name,Age,mask", *rows]))
    words = ("batch", "measure", tmp_path / "t.csv", "--organ", "pancreas", "-o", tmp_path / "out")
    assert "may identify a patient: Patient name." in ppai(*words).notes[0]
    write_segmentation(named({"Tumor": box((5, 25), (10, 20), (10, 20))}), tmp_path / "c.seg.nrrd")
    ppai(*words, "--only", "c", "--refresh")
    patients = rows_of(tmp_path / "out/patients.csv")
    assert [(row["Age"], float(row["tumor_volume_ml"])) for row in patients] == [("61", 1), ("61", 1), ("61", 2)]
    assert not [path for path, data in contents(tmp_path / "out").items() if b"MRN47" in data or b"Jane Doe" in data]
    assert ppai(*words, "--identifiers").reused == 3
    assert rows_of(tmp_path / "out/patients.csv")[0]["Patient name"] == "Jane Doe"


def test_columns_that_identify_are_told_from_those_that_describe():
    names = ["Name", "Patient name", "PatientName", "Pt. Name", "Last_Name", "Prénom", "Nachname", "姓名", "Initials"]
    numbers = ["MRN", "NHS number", "AccessionNumber", "Hospital No.", "Original patient ID", "StudyInstanceUID"]
    others = ["DOB", "Date of birth", "StudyDate", "Geburtsdatum", "E-mail", "Postcode"]
    assert [heading for heading in (*names, *numbers, *others) if not identifies(heading, ["x"])] == []
    harmless = ["Age", "PatientAge", "Patient sex", "PSA (ng/ml)", "Site name", "Candidate", "Update", "ISUP", "fold"]
    assert [heading for heading in harmless if identifies(heading, ["3+4", "7.25", "1/2", "T2a", "1200"])] == []
    for value in ("2021-03-04", "4.3.2021", "04/03/21", "4 Mar 2021", "20210304", "Doe^Jane", "jane@example.org"):
        assert identifies("x", ["", value]), value
