import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import slicer

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.review.workflow.store import Review
from ProstatePancreasAILib.logic import ReviewLogic
from ProstatePancreasAILib.panels.review import LOOK_SECONDS
from Testing.helpers import dice
from Testing.host.actions import nodes, paint, segment_array, slices_off_centre

STROKE = np.s_[2:4, 5:9, 5:9]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, phantom):
    """Two scans, the second blurred by noise, with their AI masks made once for all these tests."""
    folder = tmp_path_factory.mktemp("prepared")
    scan = phantom[0]
    write_image_file(scan, folder / "scans/a.nii.gz")
    noise = np.random.default_rng(0).normal(0, 70, scan.array.shape)
    write_image_file(scan.with_array(np.abs(scan.array + noise).astype(np.int16)), folder / "scans/b.nii.gz")
    ppai.batch_segment(folder / "scans", folder / "review/ai")
    return folder


@pytest.fixture
def folder(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "study")


def opened(folder, reader="Ann", **options):
    logic = ReviewLogic()
    logic.open(folder / "review", reader, folder / "scans", **options)
    logic.wait()
    return logic


def test_a_reader_goes_from_a_folder_to_a_report_by_keyboard(host, tabs, folder, monkeypatch):
    monkeypatch.setattr("ProstatePancreasAILib.panels.review.LOOK_SECONDS", 0)
    shutil.rmtree(folder / "review")
    panel = tabs.review
    tabs.pages.setCurrentWidget(panel.widget)
    panel.cohortFolder.currentPath, panel.folder.currentPath = str(folder / "scans"), str(folder / "review")
    assert panel.hint.text == "Give your name."
    panel.reader.text = "Ann"
    panel.openButton.click()
    host.wait_until(lambda: panel.acceptButton.enabled)
    host.wait_until((folder / "review/ai/b.seg.nrrd").exists)
    original = (folder / "review/ai/a.seg.nrrd").read_bytes()

    current = panel.logic.current
    host.type_keys("Ctrl+Shift+E")
    assert (host.module, host.editor.segmentationNode()) == ("SegmentEditor", current.segmentation)
    paint(host.editor, current.segmentation, "central_gland", current.volume, STROKE)
    panel.comment.text = "=1+1"
    host.type_keys("Alt+4")
    host.type_keys("Ctrl+Return")
    host.wait_until(lambda: panel.logic.current and panel.logic.current.case.id == "b" and panel.acceptButton.enabled)
    assert len(nodes("Segmentation")) == len(nodes("ScalarVolume")) == 1
    assert (panel.comment.text, panel.rating.currentIndex) == ("", 0)
    host.type_keys("Ctrl+Shift+Return")
    assert panel.heading.text == "Case 2 of 2. 1 accepted, 1 rejected."

    review = Review(folder / "review", "ann")
    verdict = review.verdict(review.cohort.cases[0])
    assert (verdict.status, verdict.rating, verdict.comment, verdict.removed_ml) == ("accepted", 4, "=1+1", 0)
    assert verdict.added_ml == pytest.approx(32 * 3.3 * 0.7 * 0.7 / 1000) and verdict.editing_seconds > 0
    assert (folder / "review/ai/a.seg.nrrd").read_bytes() == original
    host.press(panel, panel.reportButton)
    assert "1 case of" in Path(host.opened[0]).read_text() and host.dialogs == []
    assert "'=1+1" in (folder / "review/readers/ann/verdicts.csv").read_text("utf-8")

    first = Path(host.opened[0]).read_text()
    host.type_keys("Alt+P")
    paint(
        host.editor, panel.logic.wait().segmentation, "central_gland", panel.logic.current.volume, np.s_[:2, :60, :60]
    )
    host.press(panel, panel.reportButton)
    assert host.dialogs == [] and Path(host.opened[1]).read_text() != first


def open_in_panel(host, tabs, folder):
    panel = tabs.review
    tabs.pages.setCurrentWidget(panel.widget)
    panel.cohortFolder.currentPath, panel.folder.currentPath = str(folder / "scans"), str(folder / "review")
    panel.reader.text = "Ann"
    panel.openButton.click()
    host.wait_until(lambda: panel.acceptButton.enabled)
    return panel


def test_a_held_key_decides_one_case_and_no_key_decides_from_another_module(host, tabs, folder):
    panel = open_in_panel(host, tabs, folder)
    assert slices_off_centre(panel.logic.current.volume) < 1e-3
    time.sleep(LOOK_SECONDS)
    host.module = "Data"
    host.type_keys("Ctrl+Return")
    assert "0 accepted" in panel.heading.text
    host.module = "ProstatePancreasAI"
    host.hold_keys("Ctrl+Return", 4 * LOOK_SECONDS)
    assert "1 accepted" in panel.heading.text
    host.wait_until(lambda: panel.acceptButton.enabled)
    host.type_keys("Alt+P")
    assert panel.logic.index == 0


def test_a_case_that_cannot_be_loaded_says_so_where_the_reader_sees_it(host, tabs, folder):
    (folder / "scans/b.nii.gz").write_bytes(b"broken")
    panel = open_in_panel(host, tabs, folder)
    host.type_keys("Alt+N")
    host.wait_until(lambda: not panel.logic.waiting)
    ((kind, text),) = host.dialogs
    assert kind == "warning" and "Case b cannot be loaded" in text and "Case b" in panel.status.text


def test_edits_survive_a_crash_a_closed_scene_and_d3_new_cases(host, folder, monkeypatch):
    monkeypatch.setattr("ProstatePancreasAILib.logic.review.AUTOSAVE_SECONDS", 0)
    logic = opened(folder)
    paint(host.editor, logic.current.segmentation, "central_gland", logic.current.volume, STROKE)
    logic.poll()

    again = opened(folder)
    assert segment_array(again.current.segmentation, "central_gland", again.current.volume)[STROKE].all()
    again.decide(True)
    paint(host.editor, again.wait().segmentation, "peripheral_zone", again.current.volume, STROKE)
    slicer.mrmlScene.Clear(0)
    again.poll()

    shutil.copy(folder / "scans/a.nii.gz", folder / "scans/c.nii.gz")
    later = opened(folder)
    assert [later.review.verdict(case).status for case in later.cases] == ["accepted", "started", "new"]
    assert segment_array(later.current.segmentation, "peripheral_zone", later.current.volume)[STROKE].all()
    later.goTo(0)
    assert segment_array(later.wait().segmentation, "central_gland", later.current.volume)[STROKE].all()
    later.close()


def test_a_replaced_scan_gets_a_new_ai_mask_and_is_decided_again(folder, phantom):
    logic = opened(folder)
    before = segment_array(logic.current.segmentation, "central_gland", logic.current.volume)
    logic.decide(True)
    logic.close()
    write_image_file(phantom[0].with_array(np.roll(phantom[0].array, 20, 2)), folder / "scans/a.nii.gz")
    again = opened(folder)
    assert again.current.case.id == "a" and "has been replaced" in again.problem
    after = segment_array(again.current.segmentation, "central_gland", again.current.volume)
    assert dice(after, np.roll(before, 20, 2)) > 0.9 > dice(after, before)
    again.close()


def test_blind_mode_keeps_the_ai_out_of_the_scene_until_the_manual_mask_is_saved(host, folder):
    logic = opened(folder, blind=True)
    current = logic.current
    assert nodes("Segmentation") == [current.segmentation]
    assert not segment_array(current.segmentation, "central_gland", current.volume).any()
    paint(host.editor, current.segmentation, "central_gland", current.volume, STROKE)
    logic.decide(True)
    assert logic.current is current and segment_array(current.revealed, "central_gland", current.volume).sum() > 1000
    paint(host.editor, current.segmentation, "central_gland", current.volume, np.s_[8:9, 5:9, 5:9])
    logic.decide(True)
    counts = [
        ppai.read_segmentation(path(current.case)).mask().count
        for path in (logic.review.blind_path, logic.review.own_path)
    ]
    assert counts == [32, 48]


def test_a_case_whose_ai_mask_was_only_looked_at_is_not_blind(folder):
    opened(folder).close()
    logic = opened(folder, blind=True)
    assert not logic.current.verdict.blind
    logic.goTo(1)
    assert logic.wait().verdict.blind
    logic.close()


def test_the_least_confident_case_comes_first_and_a_broken_one_fails_alone(folder):
    (folder / "scans/z.nii.gz").write_bytes(b"broken")
    logic = opened(folder, leastConfidentFirst=True)
    confidences = [logic.review.confidence(case) for case in logic.cases]
    assert confidences == sorted(confidences) and len(set(confidences)) == 3
    assert logic.current is None and "Case z cannot be loaded" in logic.problem
    logic.goTo(1)
    assert logic.wait().case is logic.cases[1]


def test_after_a_conflict_the_reader_can_go_on_under_another_name(host, folder):
    first, second = opened(folder), opened(folder)
    first.current.update(comment="mine")
    first.current.save()
    paint(host.editor, second.current.segmentation, "central_gland", second.current.volume, STROKE)
    with pytest.raises(ppai.InputError, match="Someone else saved"):
        second.decide(True)
    second.open(folder / "review", "Bo")
    assert second.wait().case.id == "a" and len(list(folder.glob("review/readers/ann/conflicts/*"))) == 1


def test_a_structure_without_a_model_starts_empty_and_one_beside_the_prostate_is_added(host, tabs, folder, monkeypatch):
    monkeypatch.setattr("ProstatePancreasAILib.panels.review.LOOK_SECONDS", 0)
    panel = tabs.review
    tabs.pages.setCurrentWidget(panel.widget)
    panel.cohortFolder.currentPath = str(folder / "scans")
    panel.reader.text = "Ann"

    def segment_names(structures):
        panel.folder.currentPath = str(folder / structures)
        panel.structures.text = structures
        panel.openButton.click()
        host.wait_until(lambda: panel.acceptButton.enabled and panel.logic.current)
        segments = panel.logic.current.segmentation.GetSegmentation()
        return {segments.GetSegment(segmentId).GetName(): segmentId for segmentId in segments.GetSegmentIDs()}

    assert list(segment_names("prostate, urethra")) == ["Peripheral zone", "Central gland", "Urethra"]
    names = segment_names("Obturator node")
    assert list(names) == ["Obturator node"] and not panel.logic.problem and not panel.logic.job
    current = panel.logic.current
    panel.edit()
    paint(host.editor, current.segmentation, names["Obturator node"], current.volume, STROKE)
    panel.acceptButton.click()
    verdict = Review(folder / "Obturator node", "Ann").verdict(current.case)
    assert verdict.status == "accepted" and verdict.organ_ml == pytest.approx(32 * 3.3 * 0.7 * 0.7 / 1000)
