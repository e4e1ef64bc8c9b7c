"""A reader study on the Review tab. The readers, the adjudicator and the AI are all simulated."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import PIRADS_TAG, PROBABILITY_TAG
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.measure.reader_lesions import highest_pirads
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from ProstatePancreasAILib.scene.layouts import VIEW_NAMES
from Testing.helpers import contents
from Testing.host.actions import nodes, paint, segment_array
from Testing.readers import FIELDS, GRID, empty_study, outline

LEFT, RIGHT, MIDDLE = np.array([7, 6, 0]), np.array([-8, 6, 0]), np.s_[6:8, 14:18, 16:20]


@pytest.fixture
def panel(review):
    return review


@pytest.fixture
def bpmri(panel, tmp_path):
    """Two exams with diffusion, the ADC in mm²/s. The AI has found two lesions in each."""
    ai = outline(lesions=[(LEFT, 4, None), (RIGHT, 3, None)])
    scored = [replace(one, tags={PROBABILITY_TAG: "0.8"}) for one in ai.segments[2:]]
    write_segmentation(replace(ai, segments=(*ai.segments[:2], *scored)), tmp_path / "ai.seg.nrrd")
    for seed, (name, level) in enumerate({"t2": 300, "adc": 1.2e-3, "dwi": 40}.items()):
        array = level * np.random.default_rng(seed).uniform(0.8, 1.2, GRID.shape).astype(np.float32)
        write_image_file(Volume(array, GRID.affine), tmp_path / f"{name}.nrrd")
    rows = "".join(f"{case},t2.nrrd,adc.nrrd,dwi.nrrd,ai.seg.nrrd\n" for case in "ab")
    (tmp_path / "cases.csv").write_text(f"case,image,adc,high_b,prediction\n{rows}")
    panel.cohortTable.currentPath, panel.ownFields.text = str(tmp_path / "cases.csv"), "; ".join(FIELDS)
    return ai


def cells(table):
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]


def click(table, row):
    table.selectRow(row)
    table._target.cellClicked.emit(row, 0)


def choose(box, value):
    box.currentIndex = box.findData(value)
    box._target.activated.emit(box.currentIndex)


def test_a_reader_keeps_deletes_adds_and_scores_lesions_on_every_sequence(host, panel, bpmri, tmp_path):
    panel.openButton.click()
    current, lesions = panel.logic.current, panel.lesions
    views = [host.layouts.sliceWidget(name).mrmlSliceCompositeNode() for name in VIEW_NAMES]
    assert [view.GetBackgroundVolumeID() for view in views] == [
        one.GetID() for one in (current.volume, *current.beside)
    ]
    assert all(view.GetLinkedControl() for view in views)
    assert current.beside[0].GetDisplayNode().GetWindowLevelMax() == pytest.approx(2.2e-3)
    assert [(row[1], row[3]) for row in cells(lesions.table)] == [("Lesion 1", "0.80"), ("Lesion 2", "0.80")]

    choose(lesions.piradsBoxes[0], "4")
    lesions.keepBoxes[1].click()
    lesions.addButton.click()
    assert (host.module, host.editor.segmentationNode()) == ("SegmentEditor", current.lesions)
    paint(host.editor, current.lesions, host.editor.logic.GetCurrentSegmentID(), current.volume, MIDDLE)
    choose(lesions.piradsBoxes[2], "5")
    fields = panel.fields.controls
    choose(fields["Image quality"], "good")
    fields["Protrusion (mm)"].text = "about 3"
    host.type_keys("Ctrl+Return")
    assert "not a number" in host.dialogs.pop()[1] and panel.logic.current is current
    fields["Protrusion (mm)"].text = "3,5"
    host.type_keys("Alt+4")
    host.type_keys("Ctrl+Return")

    review = Review(tmp_path / "review", "Ann")
    saved, verdict = review.own_mask(current.case), review.verdict(current.case)
    assert [(one.mask.count, one.tags[PIRADS_TAG]) for one in saved.segments[2:]] == [
        (bpmri.segments[2].mask.count, "4"),
        (32, "5"),
    ]
    assert [one.mask.count for one in saved.segments[:2]] == [one.mask.count for one in bpmri.segments[:2]]
    assert verdict.answers == {"Image quality": "good", "Protrusion (mm)": 3.5} and verdict.reading_seconds > 0
    assert cells(panel.cases.table)[0] == [
        "a",
        "accepted",
        "",
        f"{verdict.organ_ml:.1f}",
        f"{verdict.lesions_ml:.1f}",
        "4",
    ]

    assert panel.logic.current.case.id == "b" and fields["Protrusion (mm)"].text == ""
    for keep in lesions.keepBoxes:
        keep.click()
    click(panel.cases.table, 0)
    assert highest_pirads(review.own_mask(review.cohort.cases[1])) == 1
    assert [(entry.isKept, entry.pirads) for entry in lesions.listed] == [(True, 4), (True, 5), (False, None)]
    assert fields["Protrusion (mm)"].text == "3.5"
    assert (len(nodes("ScalarVolume")), len(nodes("Segmentation")), host.dialogs) == (3, 2, [])


def test_a_review_that_is_opened_with_another_model_says_which_it_goes_on_with(host, panel, bpmri):
    panel.openButton.click()
    choose(panel.model, "prostate-vit")
    panel.openButton.click()
    ((kind, text),) = host.dialogs
    assert kind == "warning" and "goes on with prostate-zones" in text


def test_the_lot_decides_which_case_is_blind_and_that_shows_nothing_of_the_ai(host, panel, bpmri):
    choose(panel.blindShare, "0.5")
    panel.openButton.click()
    states = [row[1] for row in cells(panel.cases.table)]
    assert sorted(states) == ["new", "new, blind"]
    click(panel.cases.table, states.index("new, blind"))
    current = panel.logic.current
    assert (
        nodes("Segmentation") == [current.segmentation]
        and not panel.lesions.table.rowCount
        and not panel.rating.enabled
    )
    panel.acceptButton.click()
    assert "Nothing is outlined" in host.dialogs.pop()[1] and current.revealed is None
    paint(host.editor, current.segmentation, "central_gland", current.volume, MIDDLE)
    panel.acceptButton.click()
    assert current.revealed.GetSegmentation().GetNumberOfSegments() == 4 and panel.rating.enabled
    seconds = current.verdict.reading_seconds
    host.type_keys("Alt+2")
    assert (current.verdict.rating, current.verdict.reading_seconds) == (2, seconds)


def test_time_spent_on_a_case_that_is_left_untouched_counts_when_the_reader_returns(panel, bpmri):
    panel.openButton.click()
    panel.logic.current._lastAction -= 40
    panel.nextButton.click()
    assert cells(panel.cases.table)[0][1] == "new"
    panel.previousButton.click()
    panel.acceptButton.click()
    assert panel.logic.review.verdict(panel.logic.cases[0]).reading_seconds >= 40


def test_an_adjudicator_takes_and_edits_a_mask_worst_case_first(host, panel, tmp_path):
    place = empty_study(tmp_path, 2)
    for name, shifts in {"Ann": (0, 0), "Bo": (2, 6)}.items():
        review = Review(place, name)
        for case, shift in zip(review.cohort.cases, shifts, strict=True):
            review.save(case, outline(shift_mm=(shift, 0, 0), lesions=[(LEFT, 4, 4)]), Verdict("accepted"))
    before = contents(place / "readers")
    host.press(panel, panel.adjudicateButton)
    assert "is a reader here" in host.dialogs.pop()[1] and not nodes("Segmentation")
    panel.reader.text = "Cy"
    host.press(panel, panel.adjudicateButton)
    current = panel.logic.current
    assert [row[0] for row in cells(panel.cases.table)] == ["c1", "c0"] and "Bo is yellow" in panel.status.text
    assert [node.GetDisplayVisibility() for node in current.readers.values()] == [1, 1]

    choose(panel.whose, "Bo")
    panel.takeButton.click()
    bos = segment_array(current.readers["Bo"], "peripheral_zone", current.volume)
    assert np.array_equal(segment_array(current.segmentation, "peripheral_zone", current.volume), bos)
    paint(host.editor, current.segmentation, "peripheral_zone", current.volume, np.s_[0, :2, :2])
    panel.acceptButton.click()
    choose(panel.whose, "consensus")
    panel.takeButton.click()
    panel.acceptButton.click()
    assert panel.heading.text == "Case 2 of 2. 2 accepted, 0 rejected." and host.dialogs == []
    masks = [ppai.read_segmentation(case.mask) for case in read_cohort(place).cases]
    assert masks[1].mask("peripheral_zone").count == bos.sum() + 4 and highest_pirads(masks[0]) == 4
    host.press(panel, panel.reportButton)
    assert "each read by Ann and Bo" in Path(host.opened[0]).read_text()
    slicer.mrmlScene.Clear(0)
    panel.logic.close()
    assert contents(place / "readers") == before
