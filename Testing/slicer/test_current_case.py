"""What every tab shares, beyond the journeys."""

import site
import sys

import numpy as np
import pytest
import slicer

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.registration import translated
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from ProstatePancreasAILib.scene.case import ADC, HIGH_B, SCAN, Selection
from ProstatePancreasAILib.scene.drafts import Drafts, segmentsOnScan
from ProstatePancreasAILib.scene.layouts import VIEW_NAMES
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode, keptFromNode
from ProstatePancreasAILib.scene.snapshots import originalOf
from ProstatePancreasAILib.scene.tables import addPlotNode
from ProstatePancreasAILib.scene.views import showCase
from ProstatePancreasAILib.scene.volumes import addVolumeNode, gridOf
from Testing.helpers import ROOT, box, named
from Testing.host.actions import draw, move, nodes, paint, segment_array, shift
from Testing.readers import GRID, empty_study, outline


@pytest.fixture
def drafted(review, tmp_path):
    """Three cases with a draft, and no diffusion."""
    write_segmentation(outline(), tmp_path / "ai.seg.nrrd")
    for case in "abc":
        array = np.random.default_rng(ord(case)).integers(200, 400, GRID.shape).astype(np.int16)
        write_image_file(ppai.Volume(array, GRID.affine), tmp_path / f"{case}.nrrd")
    rows = "".join(f"{case},{case}.nrrd,ai.seg.nrrd\n" for case in "abc")
    (tmp_path / "cases.csv").write_text(f"case,image,prediction\n{rows}")
    review.cohortTable.currentPath = str(tmp_path / "cases.csv")
    return review


def test_a_scene_of_0_3_0_opens_as_one_case(host, tabs):
    assert slicer.mrmlScene.ReadFromMRB(str(ROOT / "Testing/released/0.3.0/scene.mrb"))
    host.settle()
    case = tabs.settings.case
    assert (case.mask.GetName(), tabs.classify.psa.value) == ("Phantom prostate (AI)", 7)
    assert tabs.compare.prediction.currentNode() is case.mask and tabs.compare.correctionButton.enabled
    assert tabs.segment.table.rowCount == 3 and len(nodes("Table")) == 1
    assert [keep.checked for keep in tabs.classify.lesions.keepBoxes] == [True, False, False, False, False]
    host.press(tabs.measure, tabs.measure.runButton)
    assert tabs.measure.figures.item(0, 1).text() == "1 counted, 4 under the threshold"


def test_the_ais_original_follows_its_scan_through_a_hardened_transform(host, tabs, volume, phantom):
    mask = addSegmentationNode(phantom[1].made_by({"software": "AI"}), "AI", volume, surface=False)
    tabs.settings.case.setMask(mask)
    paint(host.editor, mask, "central_gland", volume, np.s_[2:4, 5:9, 5:9])
    mask.SetAndObserveTransformNodeID(move(volume, shift(30, 0, 9)).GetID())
    for node in (volume, mask):
        node.HardenTransform()
    (_, central, _) = ppai.compare(keptFromNode(mask), originalOf(mask)).summary()["structures"]
    count = phantom[1].mask("central_gland").count
    assert central["dice"] == pytest.approx(2 * count / (2 * count + 32))


def test_a_pancreatic_tumor_is_listed_shows_in_3d_and_returns_to_the_gland_when_discarded(host, tabs):
    gland, tumor = box((5, 25), (5, 25), (5, 25)) > 0, box((10, 15), (10, 15), (10, 15)) > 0
    volume = addVolumeNode(ppai.Volume(np.where(gland, 90, -1000).astype(np.int16), np.eye(4), "CT"), "CT")
    host.settle()
    assert volume.GetDisplayNode().GetWindow() == 350, "before any result"
    drawn = named({"Pancreas": gland & ~tumor, "Tumor": tumor}, np.eye(4))
    mask, lesions = addSegmentationNode(drawn, "Mask", volume, surface=False), tabs.measure.listed
    tabs.measure.mask.setCurrentNode(mask)
    assert mask.GetDisplayNode().GetSegmentOpacity3D("pancreas") < mask.GetDisplayNode().GetSegmentOpacity3D("tumor")
    for count in (0, 1):
        lesions.keepBoxes[0].click()
        host.press(tabs.measure, tabs.measure.runButton)
        volumes = {one["name"]: one["volume_ml"] for one in tabs.measure.result.summary["structures"]}
        assert (tabs.measure.result.summary["lesion_count"], volumes["organ"]) == (count, pytest.approx(8))
        host.wait_until(lambda: not (tabs.measure.editTimer.active or tabs.measure.job))


def test_a_plot_that_arrives_on_another_tab_waits_for_its_own(host, tabs):
    layout, chart = host.layouts.layout, addPlotNode("Loss", {}, "loss", "Loss")
    tabs.train.showPlot(chart)
    assert host.layouts.layout == layout
    tabs.pages.setCurrentWidget(tabs.train.widget)
    assert host.layouts.layout != layout
    tabs.pages.setCurrentWidget(tabs.review.widget)
    assert host.layouts.layout == layout


def test_closing_the_scene_while_adjudicating_warns_of_nothing_and_keeps_the_fields(host, tabs, review, tmp_path):
    place = empty_study(tmp_path, 1)
    for name, shift_mm in {"Bo": 0, "Cy": 4}.items():
        reader = Review(place, name)
        reader.save(reader.cohort.cases[0], outline(shift_mm=(shift_mm, 0, 0)), Verdict("accepted"))
    host.press(review, review.adjudicateButton)
    slicer.mrmlScene.Clear(0)
    host.wait_until(lambda: not review.acceptButton.enabled and review.logic.current is None)
    assert host.dialogs == [] and review.reader.text == "Ann"
    assert review.folder.currentPath == tabs.train.review.currentPath == str(place)


def test_a_case_is_not_accepted_with_an_undrawn_lesion_or_while_another_mask_is_shown(host, tabs, drafted):
    drafted.openButton.click()
    current = drafted.logic.current
    drafted.lesions.addButton.click()
    host.type_keys("Ctrl+Return")
    assert "Lesion 1 is still empty" in host.dialogs.pop()[1]
    drafted.lesions.keepBoxes[0].click()
    tabs.settings.case.setMask(addSegmentationNode(outline(shift_mm=(9, 0, 0)), "Other", current.volume, surface=False))
    drafted.acceptButton.click()
    assert "another mask" in host.dialogs.pop()[1] and tabs.settings.case.mask is current.segmentation
    drafted.acceptButton.click()
    assert "1 accepted" in drafted.heading.text and host.dialogs == []


def test_no_tab_runs_a_model_on_a_blind_case(host, tabs, drafted):
    drafted.blind.checked = True
    drafted.openButton.click()
    assert "blind" in tabs.segment.hint.text and "blind" in tabs.classify.hint.text
    assert not tabs.compare.correctionButton.enabled


def test_the_next_undecided_case_is_read_ahead_unless_its_scan_changes(host, drafted, tmp_path, monkeypatch):
    drafted.openButton.click()
    logic = drafted.logic
    host.wait_until(lambda: logic.ahead.reading and logic.ahead.reading.done())
    write_image_file(ppai.Volume(np.full(GRID.shape, 7, np.int16), GRID.affine), tmp_path / "b.nrrd")
    drafted.nextButton.click()
    assert (slicer.util.arrayFromVolume(logic.current.volume) == 7).all()
    drafted.acceptButton.click()
    drafted.goTo(0)
    host.wait_until(lambda: logic.ahead.reading and logic.ahead.reading.done())
    monkeypatch.setattr("ProstatePancreasAILib.logic.review_scans.read_volume", lambda *_: pytest.fail("It waited."))
    monkeypatch.setattr(logic.ahead, "prepare", lambda *_: None)
    drafted.acceptButton.click()
    assert logic.current.case.id == "c"


def test_review_shows_the_diffusion_on_the_t2s_anatomy(host, tabs, review, data, tmp_path):
    study = data / "prostate_bpmri/ProstateX-0003"
    write_segmentation(ppai.segment("prostate", study / "t2.nii.gz").segmentation, tmp_path / "ai.seg.nrrd")
    for name in ("adc", "high_b"):
        moved = translated(ppai.read_volume(study / f"{name}.nii.gz"), np.array([0, 8.0, 0]))
        write_image_file(moved, tmp_path / f"{name}.nrrd")
    (tmp_path / "a.csv").write_text(
        f"case,image,adc,high_b,prediction\na,{study}/t2.nii.gz,adc.nrrd,high_b.nrrd,ai.seg.nrrd"
    )
    review.cohortTable.currentPath = str(tmp_path / "a.csv")
    review.openButton.click()
    stated = ppai.read_volume(study / "adc.nii.gz").affine
    assert gridOf(tabs.settings.case.diffusion[0]).affine == pytest.approx(stated, abs=3)
    assert "registered" in review.status.text
    assert tabs.settings.case.mask.GetDisplayNode().GetOpacity2DFill() == 0, "or it would tint the ADC"


def test_review_reads_nifti_2_and_a_workbook_with_the_workers_packages(host, review, tmp_path, monkeypatch):
    nibabel, openpyxl = pytest.importorskip("nibabel"), pytest.importorskip("openpyxl")
    array = np.random.default_rng(0).integers(0, 400, (20, 20, 6)).astype(np.int16)
    nibabel.save(nibabel.Nifti2Image(array, np.eye(4)), tmp_path / "a.nii.gz")
    book = openpyxl.Workbook()
    for row in (("case", "image"), ("a", "a.nii.gz")):
        book.active.append(row)
    book.save(tmp_path / "cases.xlsx")
    # As in Slicer's own Python.
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in site.getsitepackages()])
    for name in [name for name in sys.modules if name.startswith(("nibabel", "openpyxl", "et_xmlfile"))]:
        monkeypatch.delitem(sys.modules, name)
    review.cohortTable.currentPath, review.structures.text = str(tmp_path / "cases.xlsx"), "spleen"
    review.openButton.click()
    assert host.dialogs == [] and np.array_equal(slicer.util.arrayFromVolume(review.logic.current.volume), array.T)


def test_a_discarded_lesion_does_not_count_in_the_file_that_slicer_saves(host, tabs, tmp_path):
    slicer.mrmlScene.ReadFromMRB(str(ROOT / "Testing/released/0.3.0/scene.mrb"))
    host.settle()
    lesions = tabs.settings.case.lesions
    lesions.GetStorageNode().SetFileName(str(tmp_path / "lesions.seg.nrrd"))
    for names in (["Candidate 1"], []):
        assert lesions.GetStorageNode().WriteData(lesions)
        assert [one.name for one in ppai.read_segmentation(tmp_path / "lesions.seg.nrrd").filled] == names
        tabs.measure.listed.keepBoxes[0].click()


def test_a_loaded_mask_that_was_painted_before_the_module_opened_has_its_file_as_the_draft(host, tmp_path):
    cube = box((10, 20), (10, 20), (10, 20))
    volume = addVolumeNode(ppai.Volume(cube.astype(np.int16) * 500, np.eye(4)), "Scan")
    write_image_file(ppai.Volume(cube.astype(np.uint8), np.eye(4)), tmp_path / "theirs.nii.gz")
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "theirs.nii.gz"))
    (segment,) = node.GetSegmentation().GetSegmentIDs()
    paint(host.editor, node, segment, volume, np.s_[12, 5:9, 5:9])
    now = segmentsOnScan(node, [segment], volume)
    assert (now[segment].mask.count, Drafts().of(node, now, volume).mask().count) == (1016, 1000)


def test_classify_shows_the_diffusion_where_it_is_measured_and_leaves_the_users_volumes(host, tabs, data):
    study = data / "prostate_bpmri/ProstateX-0003"
    t2, case = addVolumeNode(ppai.read_volume(study / "t2.nii.gz"), "T2"), tabs.settings.case
    stated = [ppai.read_volume(study / f"{name}.nii.gz") for name in ("adc", "high_b")]
    given = [addVolumeNode(translated(one, np.array([0, 8.0, 0])), "Diffusion") for one in stated]
    host.settle()
    tabs.settings.setNodes({SCAN: t2, ADC: given[0], HIGH_B: given[1]})
    case.setMask(
        addSegmentationNode(ppai.segment("prostate", study / "t2.nii.gz").segmentation, "AI", t2, surface=False)
    )
    for _ in range(2):
        tabs.classify.sideBySideButton.click()
        host.settle()
    assert case.diffusion == given and case.scan is t2 and len(nodes("ScalarVolume")) == 5
    for name, own, node in zip(VIEW_NAMES[1:], stated, given, strict=True):
        shown = host.layouts.sliceWidget(name).sliceLogic().GetBackgroundLayer().GetVolumeNode()
        assert gridOf(shown).affine == pytest.approx(own.affine, abs=3)
        assert gridOf(node).affine[1, 3] == pytest.approx(own.affine[1, 3] + 8)


def test_views_side_by_side_have_one_scale_whatever_their_widths(host, tabs, volume, phantom):
    mask = addSegmentationNode(phantom[1], "Zones", volume, surface=False)
    showCase(volume, [mask], beside=[volume, volume])
    host.layouts.sliceWidget(VIEW_NAMES[1]).sliceLogic().ResizeSliceNode(300, 400)
    showCase(volume, [mask], beside=[volume, volume])
    views = [host.layouts.sliceWidget(name).mrmlSliceNode() for name in VIEW_NAMES]
    assert np.ptp([view.GetFieldOfView()[0] / view.GetDimensions()[0] for view in views]) < 1e-6


@pytest.mark.parametrize("spread", ["Organ", "Spot"])
def test_spread_keeps_apart_what_did_not_overlap(host, tabs, volume, phantom, spread):
    gland = phantom[1].mask().on(phantom[1].grid)
    spot = np.zeros_like(gland)
    spot[9:13, 103:111, 107:115] = True
    drawn = {"Organ": gland & ~spot, "Spot": spot}
    node = draw(volume, "Mask", **drawn)
    tabs.settings.case.setMask(node)
    tabs.settings.case.select(Selection(node, spread))
    paint(
        host.editor, node, spread, volume, np.s_[10, 96:118, 100:122] if spread == "Spot" else np.s_[5, 70:90, 100:120]
    )
    before = {name: segment_array(node, name, volume) for name in drawn}
    tabs.assist.logic.startSpread(node, spread, volume).wait()
    after = {name: segment_array(node, name, volume) for name in drawn}
    assert not (after["Organ"] & after["Spot"]).any()
    if spread == "Spot":
        assert after["Spot"][[9, 11]].sum() > spot[[9, 11]].sum()
        assert np.array_equal(after["Organ"], before["Organ"] & ~after["Spot"])
    else:
        assert np.array_equal(after["Spot"], spot)
    host.editor.undo()
    assert all(np.array_equal(segment_array(node, name, volume), before[name]) for name in drawn)
