"""`ppai follow-up`, on a real T2 under a known movement, and on a patient who has two CTs."""

from dataclasses import replace

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.measure.change import change_row, readings_of
from prostate_pancreas_ai.measure.lesions import Lesion
from prostate_pancreas_ai.measure.tracking import link_lesions
from prostate_pancreas_ai.tasks.follow_up.result import FollowedLesion
from Testing.dicom_files import copy_series
from Testing.helpers import ROOT, box, rows_of, text_of
from Testing.later_exams import exam, middle, moved, movement
from Testing.typed import mismatches


def gland_of(data, case):
    labels = api.read_volume(data / f"prostate_t2/masks/{case}.nii.gz")
    return api.read_volume(data / f"prostate_t2/images/{case}.nii.gz"), labels.with_array(labels.array > 0)


@pytest.fixture(scope="module")
def patient(data):
    """One lesion grows, one shrinks to a speck, one goes and one comes. The names do not tell which is which."""
    scan, gland = gland_of(data, "Case01")
    centre = middle(gland)
    grows, shrinks, goes, comes = centre + np.array([[12, 8, 0], [-12, 6, 6], [0, -12, -9], [2, -8, 12]])
    matrix = movement(centre, (9, -4, 6), (40, -25, 130))
    earlier = {"Lesion 1": (grows, 5), "Lesion 2": (shrinks, 7), "Lesion 3": (goes, 4)}
    later = {"Lesion 1": (comes, 4), "Lesion 2": (grows, 7), "Lesion 3": (shrinks, 2.8)}
    before = exam(scan, gland, "Prostate", earlier, spacing=(0.6, 0.6, 3))
    return before, exam(scan, gland, "Prostate", later, matrix, (0.8, 0.8, 3.6), seed=1), matrix, centre


def saved(folder, name, visit):
    write_image_file(visit[0], folder / f"{name}.nrrd", compress=False)
    write_segmentation(visit[1], folder / f"{name}.seg.nrrd")
    return folder / f"{name}.nrrd", folder / f"{name}.seg.nrrd"


def fates(lesions):
    return [(row["before_name"], row["after_name"], row["status"], row["matched_by"]) for row in lesions]


def test_lesions_are_followed_through_a_known_movement_and_measured_on_their_own_grids(ppai, patient, tmp_path):
    before, after, matrix, centre = patient
    words = ["--before", *saved(tmp_path, "a", before), "--after", *saved(tmp_path, "b", after), "--days", 300]
    for side, (scan, mask), value in (("before", before, 900), ("after", after, 700)):
        adc = np.where(mask.mask("tumor").on(mask.grid), value, 4 * scan.array.clip(50, 600)).astype(np.float32)
        write_image_file(scan.with_array(adc), tmp_path / f"{side}.nrrd", compress=False)
        words += [f"--{side}-adc", tmp_path / f"{side}.nrrd"]
    answer = ppai("follow-up", *words, "-o", tmp_path / "out")
    surface = centre + 20 * np.vstack([np.eye(3), -np.eye(3)])
    assert np.linalg.norm(moved(np.array(answer.transform_lps), surface) - moved(matrix, surface), axis=1).max() < 1
    assert fates(answer.lesions) == [
        ("Lesion 1", "Lesion 2", "matched", "overlap"),
        ("Lesion 2", "Lesion 3", "matched", "distance"),
        ("Lesion 3", None, "gone", None),
        (None, "Lesion 1", "new", None),
    ]
    assert not mismatches(answer.lesions, list[FollowedLesion])
    grown, shrunk, gone, new = answer.lesions
    volumes = [before[1].segments[1].mask.count * 0.6**2 * 3e-3, after[1].segments[2].mask.count * 0.8**2 * 3.6e-3]
    assert [grown["before_ml"], grown["after_ml"]] == pytest.approx(volumes)
    assert grown["doubling_days"] == pytest.approx(300 * np.log(2) / np.log(volumes[1] / volumes[0]))
    assert (grown["change_mm"], grown["change_adc"]) == (pytest.approx(4, abs=1), pytest.approx(-200, abs=15))
    assert grown["exceeds_one_voxel"] and shrunk["doubling_days"] < 0 and gone["after_ml"] is None
    assert answer.before_sum_mm == pytest.approx(2 * (5 + 7 + 4), abs=2) and answer.new_sum_mm == new["after_mm"]
    assert answer.after_sum_mm == pytest.approx(grown["after_mm"] + shrunk["after_mm"])
    assert not answer.organ_exceeds_one_voxel
    assert not any("Copied" in row["meaning"] for row in rows_of(tmp_path / "out/dictionary.csv"))
    assert "SimpleITK" in text_of(tmp_path / "out/report.html") and (tmp_path / "out/figures/follow-up.svg").exists()


def test_one_voxel_of_outline_is_a_rim_within_the_axial_slices():
    sagittal = Grid((30, 30, 30), np.array([[0, 0, 0.5, 0], [0.5, 0, 0, 0], [0, 3, 0, 0], [0, 0, 0, 1.0]]))
    small, large = (readings_of(Mask.of(box((5, 15), (5, 7), (5, 5 + side))), sagittal, {}) for side in (10, 11))
    assert small["ml"] == pytest.approx((200 * 0.75e-3, 2 * 40 * 0.75e-3))
    row = change_row(small, large, ["ml"], None)
    assert (row["change_percent"], row["exceeds_one_voxel"], row["doubling_days"]) == (pytest.approx(10), False, None)


def test_a_correction_outranks_the_overlap_and_a_wrong_one_is_named():
    grid = Grid((30, 30, 30), np.eye(4))
    lesions = [
        Lesion(Mask.of(box((at, at + 4), (0, 4), (0, 4))), grid, name=name) for at, name in ((0, "A"), (20, "B"))
    ]
    assert link_lesions(lesions, lesions, ["a = b"]) == [(0, 1, "user"), (1, None, None), (None, 0, None)]
    assert link_lesions(lesions, lesions, ["A="]) == [(0, None, "user"), (1, 1, "overlap"), (None, 0, None)]
    for wrong, cause in ((["C=A"], "no lesion 'C'"), (["A=A", "B=A"], "two matches"), (["A"], "is no match")):
        with pytest.raises(api.InputError, match=cause):
            link_lesions(lesions, lesions, wrong)


def test_another_patients_gland_of_the_same_size_is_refused(patient, data):
    other = exam(*gland_of(data, "Case21"), "Prostate", {}, spacing=(0.8, 0.8, 3))
    with pytest.raises(api.InputError, match="detail correlates"):
        api.follow_up(patient[0], other, all_drawn=True)
    assert "registration is poor" in api.follow_up(patient[0], other, all_drawn=True, same_patient=True).notes[0]


def test_a_lesion_is_not_gone_where_nobody_looked_or_the_scan_ends(patient):
    before, (scan, mask), *_ = patient
    unread = replace(mask, segments=mask.segments[:1])
    with pytest.raises(api.InputError, match="later mask has no segment for lesions"):
        api.follow_up(before, (scan, unread))
    box_above = np.s_[11:25, 0:137, 0:137]
    part = replace(unread.segments[0], mask=Mask.of(unread.mask().over(box_above), box_above))
    result = api.follow_up(
        before, (scan.cropped(box_above), replace(mask, segments=(part,)).over(box_above)), all_drawn=True
    )
    assert [row["status"] for row in result.lesions] == ["gone", "gone", "not_covered"]
    assert (
        result.patient["before_sum_mm"] == pytest.approx(24, abs=1.5) and result.patient["change_sum_percent"] == -100
    )


def test_a_value_that_the_later_label_map_lacks_is_gone(patient, tmp_path):
    exams = []
    for name, (scan, mask), count in (("a", patient[0], 2), ("b", patient[1], 1)):
        write_segmentation(replace(mask, segments=mask.segments[:count]), tmp_path / f"{name}.nrrd")
        exams.append((scan, tmp_path / f"{name}.nrrd"))
    assert [row["status"] for row in api.follow_up(*exams, labels="1=prostate,2=lesion").lesions] == ["gone"]


def test_dicom_gives_the_days_and_tells_swapped_exams_and_other_patients(t2_series, tmp_path):
    mask = api.segment("prostate", t2_series).segmentation
    exams = {}
    for name, tags in {"a": ("20200101", "1"), "b": ("20210301", "1"), "c": ("20210301", "2")}.items():
        copy_series(
            t2_series, tmp_path / name, lambda one, tags=tags: one.update({"StudyDate": tags[0], "PatientID": tags[1]})
        )
        exams[name] = (tmp_path / name, mask)
    result = api.follow_up(exams["a"], exams["b"])
    assert (result.days, result.patient["new"], result.fit.degrees < 0.1) == (425, None, True)
    for pair, cause in (("ba", "the later exam is the earlier"), ("ac", "two patients")):
        with pytest.raises(api.InputError, match=cause):
            api.follow_up(*map(exams.get, pair))


def test_a_patients_two_cts_register_and_their_phases_are_told_apart(data):
    exams = [
        (data / f"abdomen_whole/hcc_005_{one}.nii.gz", ROOT / f"training-masks/pancreas/hcc_005_{one}.seg.nrrd")
        for one in "ab"
    ]
    result = api.follow_up(*exams)
    assert result.fit.dice > 0.85 and result.fit.correlation > 0.7 and "contrast phases differ" in result.notes[-1]


def test_a_batch_pairs_exams_by_date_takes_corrections_and_resumes(ppai, patient, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "prostate_pancreas_ai.tasks.follow_up.files.follow_up_figure", lambda *_: {"png": b"", "svg": b""}
    )
    saved(tmp_path, "a", patient[0])
    saved(tmp_path, "b", patient[1])
    rows = [
        "Case;Patient;Image;Mask;Exam date;Match;Arm",
        "late;Doe;b.nrrd;b.seg.nrrd;01.02.2024;Lesion 3=Lesion 1;=A",
        "early;Doe;a.nrrd;a.seg.nrrd;2024-01-02;;=A",
        "alone;Roe;a.nrrd;a.seg.nrrd;;;B",
        "first;Poe;b.nrrd;b.seg.nrrd;20240101;;B",
        "second;Poe;a.nrrd;a.seg.nrrd;20240111;;B",
        "third;Poe;absent.nrrd;a.seg.nrrd;20240121;;B",
    ]
    (tmp_path / "exams.csv").write_text("\n".join(rows))
    words = ("batch", "follow-up", tmp_path / "exams.csv", "-o", tmp_path / "out")
    answer = ppai(*words, code=2)
    assert (answer.ok, answer.failed) == (2, 1) and "only one exam: 1" in answer.notes[0]
    pairs = [
        [row[key] for key in ("before_case", "case", "days", "new")] for row in rows_of(tmp_path / "out/patients.csv")
    ]
    assert pairs == [["early", "late", "30.0", "0"], ["first", "second", "10.0", "1"], ["second", "third", "", ""]]
    assert rows_of(tmp_path / "out/lesions.csv")[2]["matched_by"] == "user"
    written = "".join(path.read_text() for path in (tmp_path / "out").glob("*.csv")) + text_of(
        tmp_path / "out/report.html"
    )
    assert not any(secret in written for secret in ("Doe", "2024-", ".2024", "absent"))
    assert ppai(*words, code=2).reused == 2
    (tmp_path / "exams.csv").write_text("\n".join(rows).replace("01.02.2024", "01/02/2024"))
    assert "2024-01-31" in ppai(*words, code=2).error
