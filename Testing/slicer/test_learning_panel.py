"""A structure of the user's own, from an empty case to drafts: on the Review tab, and on the Train tab."""

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.blobs import AFFINE, blob_case, write_blobs
from Testing.helpers import dice, named, save
from Testing.host.actions import nodes

pytest.importorskip("torch")


def opened(host, tabs, tmp_path):
    panel = tabs.review
    tabs.pages.setCurrentWidget(panel.widget)
    panel.cohortFolder.currentPath = str(write_blobs(tmp_path / "scans", 7, []))
    panel.folder.currentPath = str(tmp_path / "review")
    panel.reader.text = "Ann"
    panel.structures.text = "Orb"
    panel.openButton.click()
    host.wait_until(lambda: panel.acceptButton.enabled)
    return panel


def test_one_button_learns_and_drafts_and_then_offers_blind_cases(host, tabs, tmp_path, monkeypatch):
    monkeypatch.setattr("ProstatePancreasAILib.panels.review.LOOK_SECONDS", 0)
    api.start_review(write_blobs(tmp_path / "scans", 7, []), tmp_path / "review", organ="Orb")
    review = Review(tmp_path / "review", "Ann")
    for seed, case in enumerate(review.cohort.cases[:2]):
        review.save(case, named({"Orb": blob_case(seed)[1]["Orb"]}, AFFINE), Verdict("accepted", reading_seconds=300))
    panel = opened(host, tabs, tmp_path)
    learning = panel.learning
    assert learning.headline.text == "2 of 7 cases accepted. 5 unread, about 25 minutes at the recent pace."
    assert panel.logic.current.case.id == "c2" and not panel.logic.current.mask().filled

    learning.steps = 20
    learning.learnButton.click()
    assert learning.learnButton.text == "Stop learning" and panel.acceptButton.enabled
    host.wait_until(lambda: learning.running is None, seconds=300)
    host.wait_until(lambda: panel.logic.current)
    assert host.dialogs == [] and "It drafted 5 unread cases" in learning.message.text
    scan, truth = blob_case(2)
    assert dice(panel.logic.current.mask().mask().on(scan.grid), truth["Orb"]) > 0.7
    certainty = [review.confidence(case) for case in panel.logic.cases[3:]]
    assert certainty == sorted(certainty) and review.verdict(review.cohort.cases[0]).drawn == "unaided"

    panel.acceptButton.click()
    host.wait_until(lambda: panel.logic.current)
    learning.plotButton.click()
    assert [series.GetTableNode().GetNumberOfRows() for series in nodes("PlotSeries")] == [1, 3]
    learning.learnButton.click()
    assert "Draw 3 cases blind first?" in host.dialogs[-1][1] and learning.running is None
    panel.nextButton.click()
    host.wait_until(lambda: panel.logic.current)
    assert panel.logic.current.verdict.blind and not panel.logic.current.mask().filled


def test_a_reader_study_has_no_learning(host, tabs, tmp_path):
    tabs.review.fixedModel.checked = True
    button = opened(host, tabs, tmp_path).learning.learnButton
    assert not button.enabled and "never changes" in button.toolTip


def test_the_train_tab_names_bad_cases_and_learns_unnamed_values_once_told(host, tabs, tmp_path):
    write_blobs(tmp_path / "cases", 2, [])
    for seed in range(2):
        orb = blob_case(seed)[1]["Orb"].astype(np.uint8)
        save(orb, tmp_path / f"cases/masks/c{seed}.nii.gz", (3, 3, 4), (-50, -70, 10))
    panel = tabs.train
    panel.task.currentIndex = panel.task.findData("structures")
    panel.review.currentPath = str(tmp_path / "cases")
    panel.name.text = "orbs"
    panel.steps.value = 2
    host.press(panel, panel.runButton)
    assert "Cases c0, c1: The mask holds 1 without a name" in panel.status.text and "Values, under" in panel.status.text
    panel.labels.text = "1=orb"
    host.press(panel, panel.runButton)
    assert "now listed on the Segment and Review tabs" in panel.status.text
    assert "Learning Orb from 2 patients" in panel.notices.text and "ppai" not in panel.notices.text
    assert any("orbs" in tabs.review.model.itemText(at) for at in range(tabs.review.model.count))
