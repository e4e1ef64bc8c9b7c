"""A review loses nothing to a kill or a second reader, and never shows a mask on a scan that it was not made for."""

import shutil
from functools import partial

import numpy as np
import pytest
from filelock import FileLock

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.measure.origin import origin_of
from prostate_pancreas_ai.review.stored.reviews import read_settings
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import ROOT, box, killed_at_step, named, rows_of, save

CUBE = box((10, 20), (10, 20), (10, 20))


@pytest.fixture
def review(tmp_path):
    save(CUBE, tmp_path / "scans/a.nrrd")
    write_segmentation(named({"PZ": CUBE}), tmp_path / "review/ai/a.seg.nrrd")
    return Review(tmp_path / "review", "Ann", tmp_path / "scans")


def drawn(top):
    return named({"PZ": CUBE & box((0, top))})


def test_l4_a_kill_at_any_step_of_a_save_keeps_the_original_and_one_whole_save(review):
    (case,) = review.cohort.cases
    verdict = review.save(case, drawn(18), Verdict("started"))
    assert (verdict.removed_ml, verdict.dice_with_ai) == pytest.approx((0.2, 16 / 18))
    files, states, step = set(review.folder.rglob("*")), set(), 0
    while killed_at_step(step := step + 1, partial(review.save, case, drawn(12), Verdict("accepted"))):
        review = Review(review.folder, "Ann")
        states.add((review.own_mask(case).mask().count, review.verdict(case).status))
        assert review.ai_mask(case).mask().count == 1000 and set(review.folder.rglob("*")) == files
    assert states == {(800, "started"), (200, "accepted")}


def test_a_kill_during_a_blind_cases_first_save_keeps_the_flag_and_the_decision_with_the_mask(review):
    (case,), states, step = review.cohort.cases, set(), 0
    while killed_at_step(step := step + 1, lambda: review.save(case, drawn(15), Verdict("accepted", blind=True))):
        again = Review(review.folder, "Ann")
        if again.own_mask(case) is None:
            states.add(again.verdict(case).status)
        else:
            (accepted,) = read_cohort(review.folder).cases
            assert again.verdict(case).blind and accepted.mask == again.blind_path(case)
            states.add(api.read_segmentation(accepted.mask).mask().count)
        shutil.rmtree(review.own_folder)
    assert states == {"new", 500}


def test_a_blind_mask_is_fixed_at_the_first_decision(review):
    (case,) = review.cohort.cases
    for top, status in ((12, "started"), (15, "accepted"), (20, "accepted")):
        review.save(case, drawn(top), Verdict(status, blind=True))
    assert api.read_segmentation(review.blind_path(case)).mask().count == 500
    assert rows_of(review.write_table())[0]["reference_drawn"] == "blind"


def test_readers_never_overwrite_each_other_even_under_one_name(review):
    (case,) = review.cohort.cases
    other, twin = Review(review.folder, "Bo/../ann"), Review(review.folder, "ANN")
    review.save(case, drawn(20), Verdict("accepted"))
    other.save(case, drawn(15), Verdict("rejected"))
    with pytest.raises(api.InputError, match="Someone else saved"):
        twin.save(case, drawn(12), Verdict("rejected"))
    masks = (review.folder / "readers").rglob("*.nrrd")
    assert sorted(api.read_segmentation(path).mask().count for path in masks) == [200, 500, 1000]
    assert review.verdict(case).status == "accepted"


def test_a_table_that_the_reader_has_edited_is_set_aside(review):
    review.save(review.cohort.cases[0], drawn(20), Verdict("accepted"))
    review.write_table()
    review.write_table().write_text("my notes")
    assert rows_of(review.write_table())[0]["reference_drawn"] == "the AI's mask, unchanged"
    assert [path.read_text() for path in review.own_folder.glob("earlier/*/*")] == ["my notes"]


def test_a_replaced_scan_gets_a_new_ai_mask_and_a_copied_one_keeps_its_own(phantom, tmp_path):
    write_image_file(phantom[0], tmp_path / "first/scans/a.nrrd")
    Review(tmp_path / "first/review", "Ann", tmp_path / "first/scans")
    (tmp_path / "first/review/ai/.ppai").mkdir(parents=True)
    with FileLock(tmp_path / "first/review/ai/.ppai/another case.lock"):
        assert api.review_masks(tmp_path / "first/review").summary()["ok"] == 1
    shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    review = Review(tmp_path / "copy/review", "Ann")
    (case,) = review.cohort.cases
    old = review.ai_mask(case).mask().box[2].start
    assert not review.needs_ai(case) and api.review_masks(review.folder).summary()["reused"] == 1

    write_image_file(phantom[0].with_array(np.roll(phantom[0].array, 12, 2)), case.image)
    assert review.needs_ai(case) and review.ai_mask(case) is None
    api.review_masks(review.folder)
    assert review.ai_mask(case).mask().box[2].start - old == pytest.approx(12, abs=2)
    assert len(list(review.ai_folder.glob("earlier/*/a.seg.nrrd"))) == 1


def test_the_ais_lesions_lie_beside_its_zones_in_a_new_review_only(data, tmp_path):
    exam = data / "prostate_bpmri/ProstateX-0003"
    (tmp_path / "cases.csv").write_text(
        f"case,image,adc,high_b\na,{exam}/t2.nii.gz,{exam}/adc.nii.gz,{exam}/high_b.nii.gz"
    )
    review = Review(tmp_path / "review", "Ann", tmp_path / "cases.csv")
    (case,), (record,) = review.cohort.cases, api.review_masks(review.folder).records
    mask = review.ai_mask(case)
    assert [one.key for one in mask.segments[:3]] == ["peripheral_zone", "central_gland", "tumor"]
    assert record["lesions_ml"] == pytest.approx(mask.mask("tumor").count * mask.grid.voxel_ml)
    assert origin_of(mask).kind == "automatic" and not review.needs_ai(case)
    assert not read_settings(ROOT / "Testing/released/0.2.0/review").protocol.lesions


def test_a_readers_mask_of_a_replaced_scan_is_not_used_and_not_lost(review):
    (case,) = review.cohort.cases
    review.note_ai_shown(case)
    assert Review(review.folder, "ann").has_seen_ai(case) and not Review(review.folder, "Bo").has_seen_ai(case)
    review.save(case, drawn(15), Verdict("accepted"))
    save(CUBE.astype(np.int16), case.image)
    assert len(read_cohort(review.folder).cases) == 1 and not review.begin(case, api.read_volume(case.image))

    save(np.roll(CUBE, 3, 0), case.image)
    with pytest.raises(api.InputError, match="has been replaced since Ann"):
        read_cohort(review.folder)
    assert rows_of(review.write_table()) == []
    assert "starts anew" in review.begin(case, api.read_volume(case.image))
    assert review.own_mask(case) is None and review.verdict(case).status == "new" and not review.has_seen_ai(case)
    assert api.read_segmentation(next(review.own_folder.glob("earlier/*/a.seg.nrrd"))).mask().count == 500
