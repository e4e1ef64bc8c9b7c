import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from PIL import Image

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.anatomy.targets import PANCREAS, PROSTATE
from prostate_pancreas_ai.models.runner import load_model
from ProstatePancreasAILib.logic import SegmentationLogic
from ProstatePancreasAILib.logic.job import Result
from ProstatePancreasAILib.scene.provenance import provenanceOf
from ProstatePancreasAILib.scene.segmentations import tagOf
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import dice
from Testing.host.actions import draw, load_dicom, move, nodes, paint, segment_array, shift, warp
from Testing.thymus import model_for, scan_at


def test_one_button_turns_a_dicom_series_into_editable_zones_that_survive_saving(host, tabs, study, tmp_path):
    panel = tabs.segment
    assert not panel.runButton.enabled and panel.hint.text == "Load a scan first, or try a sample."
    volume = load_dicom(study / "04-t2_tse_tra")
    host.press(panel, panel.runButton)
    assert host.dialogs == []

    (node,) = nodes("Segmentation")
    host.wait_until(lambda: not panel.surfaceTimer.active)
    expected = ppai.segment("prostate", study).segmentation.label_map()
    for value, key in enumerate(("peripheral_zone", "central_gland"), 1):
        assert dice(segment_array(node, key, volume), expected == value) > 0.999
        assert node.GetClosedSurfaceInternalRepresentation(key).GetNumberOfPoints() > 100
    zone = node.GetSegmentation().GetSegment("peripheral_zone")
    assert zone.GetName() == "Peripheral zone"
    entry = slicer.vtkSlicerTerminologyEntry()
    assert slicer.modules.terminologies.logic().DeserializeTerminologyEntry(tagOf(zone, "TerminologyEntry"), entry)
    assert entry.GetTypeObject().GetCodeValue() == "279706003"
    shown = {panel.table.item(row, 0).text(): float(panel.table.item(row, 1).text()) for row in range(3)}
    assert shown["Peripheral zone"] == pytest.approx(
        (expected == 1).sum() * np.prod(volume.GetSpacing()) / 1000, abs=0.1
    )
    assert list(Path(slicer.app.temporaryPath).rglob("*.nrrd")) == []

    host.screenshot(tmp_path / "segment.png")
    view = np.asarray(Image.open(tmp_path / "segment.png"), int)[:, 440:]
    assert ((view[..., 0] - view[..., 2]) > 20).mean() > 0.03, "the central gland should show in orange"
    assert ((view[..., 0] - view[..., 2]) > 60).mean() < 0.02, "only its outline should hide the tissue"

    panel.editButton.click()
    assert (host.module, host.editor.segmentationNode(), host.editor.sourceVolumeNode()) == (
        "SegmentEditor",
        node,
        volume,
    )

    panel.threshold.value = 0.4
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert panel.threshold.value == 0 and not panel.editButton.enabled
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    (node,) = nodes("Segmentation")
    assert provenanceOf(node)["models"][0]["sha256"] == load_model("prostate-zones").card.sha256
    assert provenanceOf(node)["parameters"]["threshold"] == load_model("prostate-zones").card.threshold
    assert dice(segment_array(node, "central_gland", panel.volume.currentNode()), expected == 2) > 0.999
    assert panel.threshold.value == 0.4 and panel.editButton.enabled


@pytest.mark.parametrize("transform", [lambda node: move(node, shift(40, -9, 15)), warp])
def test_g5_the_result_follows_the_volumes_transform(volume, phantom, transform):
    transform(volume)
    node = SegmentationLogic().run(volume, "prostate").node
    assert (
        dice(
            segment_array(node, "central_gland", volume),
            ppai.segment("prostate", phantom[0]).segmentation.label_map() == 2,
        )
        > 0.999
    )


def test_g5_a_scan_stored_on_its_side_and_turned_upright_by_a_transform_is_segmented(volume, phantom):
    turn = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    volume.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(turn))
    move(volume, np.linalg.inv(turn))
    node = SegmentationLogic().run(volume, "prostate").node
    assert dice(segment_array(node, "central_gland", volume), phantom[1].label_map() == 2) > 0.75


def test_l2_running_again_never_touches_painted_voxels(host, volume):
    first = SegmentationLogic().run(volume, "prostate").node
    before = segment_array(first, "central_gland", volume)
    paint(host.editor, first, "central_gland", volume, np.s_[2:4, 5:9, 5:9])
    second = SegmentationLogic().run(volume, "prostate").node
    assert second is not first and second.GetName() != first.GetName()
    assert segment_array(first, "central_gland", volume).sum() == before.sum() + 32
    host.editor.undo()
    assert np.array_equal(segment_array(first, "central_gland", volume), before)


@pytest.fixture
def slow_worker(tmp_path, monkeypatch):
    script = tmp_path / "slow.py"
    progress = json.dumps({"progress": 0.25, "message": "Busy"})
    script.write_text(f"import os, time\nos.write(2, b'M\\xfcller\\n{progress}\\n')\ntime.sleep(30)\n")
    monkeypatch.setattr("ProstatePancreasAILib.logic.runtime._WORKER", script)


@pytest.mark.parametrize(
    ("interrupt", "message"),
    [
        (lambda panel, volume, worker: panel.cancelButton.click(), "Cancelled"),
        (lambda panel, volume, worker: slicer.mrmlScene.Clear(0), "removed from the scene"),
        (lambda panel, volume, worker: slicer.mrmlScene.RemoveNode(volume), "removed from the scene"),
        (lambda panel, volume, worker: os.kill(worker.pid, signal.SIGKILL), "The worker stopped"),
    ],
)
def test_r3_r4_a_long_job_shows_progress_and_ends_cleanly(host, tabs, volume, slow_worker, interrupt, message):
    panel = tabs.segment
    panel.runButton.click()
    host.wait_until(lambda: panel.progress.value == 25)
    assert panel.status.text == "Busy" and not panel.runButton.enabled
    (worker,) = psutil.Process(panel.job.process.pid).children()
    interrupt(panel, volume, worker)
    host.wait_until(lambda: panel.job is None, seconds=20)
    host.wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, seconds=20)
    assert message in panel.status.text
    assert nodes("Segmentation") == [] and list(Path(slicer.app.temporaryPath).iterdir()) == []


def test_a_declined_scan_gets_the_offer_of_an_roi(host, tabs, phantom):
    addVolumeNode(
        phantom[0].with_array(np.random.default_rng(0).integers(1, 900, (20, 200, 200)).astype(np.int16)), "Noise"
    )
    host.press(tabs.segment, tabs.segment.runButton)
    ((kind, text),) = host.dialogs
    assert kind == "confirmYesNo" and "No plausible prostate" in text
    assert nodes("Segmentation") == [] and tabs.segment.roi.currentNode() is nodes("MarkupsROI")[0]
    assert host.logic.GetSelectionNode().GetActivePlaceNodeID() == nodes("MarkupsROI")[0].GetID()


def test_a_gland_cut_by_the_scans_edge_is_said_to_be(host, tabs, phantom):
    scan = phantom[0]
    addVolumeNode(
        scan.cropped((slice(0, len(scan.array) // 2 + 2), *(slice(0, n) for n in scan.array.shape[1:]))), "Cut"
    )
    host.press(tabs.segment, tabs.segment.runButton)
    assert tabs.segment.table.rowCount == 3 and " cut " in tabs.segment.status.text


def test_d1_an_rgb_volume_is_refused():
    rgb = slicer.util.addVolumeFromArray(np.ones((4, 8, 8, 3), np.uint8), nodeClassName="vtkMRMLVectorVolumeNode")
    with pytest.raises(ppai.InputError, match="RGB"):
        SegmentationLogic().run(rgb, "prostate")


def test_the_pancreas_is_segmented_inside_an_roi(host, tabs, ct_slab):
    volume = addVolumeNode(ct_slab, "CT")
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.CreateDefaultDisplayNodes()
    roi.SetCenter(*(ct_slab.grid.positions([2.5, 235, 270]) * [-1, -1, 1]))
    roi.SetSize(60 * ct_slab.grid.spacing[2], 100, 30)
    panel = tabs.segment
    panel.model.box.currentIndex = panel.model.box.findData("pancreas-organ")
    panel.roi.setCurrentNode(roi)
    host.press(panel, panel.runButton)
    columns = np.nonzero(segment_array(nodes("Segmentation")[0], "pancreas", volume))[2]
    assert len(columns) > 1000 and columns.min() >= 240 and columns.max() <= 300
    assert not roi.GetDisplayVisibility()


def test_the_users_own_pancreas_is_kept_and_gets_a_tumor_only_in_the_run_that_asks(host, tabs, ct_slab):
    volume, panel = addVolumeNode(ct_slab, "CT"), tabs.segment
    drawn = np.zeros(ct_slab.grid.shape, bool)
    drawn[1:5, 220:245, 240:330] = True
    own = draw(volume, "Mine", pancreas=drawn)
    host.settle()
    panel.model.choose(PROSTATE.default_model)
    assert not panel.mask.visible
    panel.model.choose(PANCREAS.default_model)
    panel.mask.setCurrentNode(own)
    assert panel.mask.visible and not panel.roi.enabled
    host.press(panel, panel.candidateButton)
    made = panel.exported.currentNode()
    parts = [segment_array(made, one, volume) for one in made.GetSegmentation().GetSegmentIDs()]
    assert made is not own and np.any(parts, axis=0)[drawn].all()
    assert np.array_equal(segment_array(own, "pancreas", volume), drawn)
    assert {"mask": True, "candidate": True}.items() <= provenanceOf(made)["parameters"].items()
    host.press(panel, panel.runButton)
    assert panel.exported.currentNode().GetSegmentation().GetSegmentIDs() == ("pancreas",)
    assert "No tumor was looked for." in panel.status.text
    panel._show(volume, Result(made, {"volumes_ml": {}, "score": 0.22, "threshold": 0.2}))
    assert panel.status.text == "Tumor score of the scan: 0.22, above the threshold of 0.20"

    panel.model.choose(PROSTATE.default_model)
    assert not panel.mask.visible and panel.roi.enabled
    panel.volume.setCurrentNode(addVolumeNode(ppai.Volume(ct_slab.array, ct_slab.affine), "Another patient"))
    assert panel.mask.currentNode() is None


def test_doubt_is_shown_over_the_scan(host, tabs, volume):
    warp(volume)
    panel, view = tabs.segment, host.view
    panel.uncertainty.checked = True
    host.press(panel, panel.runButton)
    doubt = slicer.mrmlScene.GetNodeByID(view.GetSliceCompositeNode().GetForegroundVolumeID())
    assert 0.5 < slicer.util.arrayFromVolume(doubt).max() <= 1 and panel.volume.currentNode() is volume


def test_a_click_says_where_the_tumor_is_and_the_neighbours_come_with_it(host, tabs, ct_slab):
    volume, panel = addVolumeNode(ct_slab, "CT"), tabs.segment
    host.settle()
    panel.neighbours.checked = True
    panel.clickButton.click()
    (point,) = nodes("MarkupsFiducial")
    voxels = np.argwhere(ppai.segment("pancreas", ct_slab).segmentation.label_map())
    voxel = voxels[np.linalg.norm(voxels - np.median(voxels, 0), axis=1).argmin()]
    point.AddControlPoint(*(ct_slab.grid.positions(voxel) * [-1, -1, 1]))
    host.wait_until(lambda: panel.job is None)
    made = panel.exported.currentNode()
    assert segment_array(made, "tumor", volume)[tuple(voxel)] and segment_array(made, "aorta", volume).any()
    assert not nodes("MarkupsFiducial")
    centre = host.view.GetSliceNode().GetSliceToRAS().MultiplyPoint([0, 0, 0, 1])[:3]
    shown = ct_slab.grid.indices(np.multiply(centre, [-1, -1, 1]))
    assert shown == pytest.approx((voxels.min(0) + voxels.max(0)) / 2, abs=1.5), "the middle of the gland alone"


def test_a_declined_pancreas_is_shown_anyway_as_doubtful(host, tabs, ct_slab):
    addVolumeNode(replace(ct_slab.cropped(np.s_[0:6, 190:300, 200:340]), modality="CT"), "CT")
    host.settle()
    panel, host.answer = tabs.segment, False
    host.press(panel, panel.runButton)
    assert not nodes("Segmentation") and panel.anywayButton.visible and "Show it anyway" in panel.status.text
    host.press(panel, panel.anywayButton)
    assert panel.exported.currentNode().GetSegmentation().GetNthSegment(0).GetName() == "Pancreas (doubtful)"
    assert "doubtful" in panel.status.text and not panel.anywayButton.visible


def test_the_self_test_passes(tabs):
    from ProstatePancreasAI import ProstatePancreasAITest

    result = ProstatePancreasAITest("test_segmentAndCompareAPhantom").run()
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])


def test_an_outside_model_draws_its_own_structures_or_those_that_are_typed(host, tabs, tmp_path):
    panel = tabs.segment
    addVolumeNode(ppai.read_volume(scan_at(tmp_path / "scan.nii.gz")), "Chest")
    host.settle()
    panel.model.folder.currentPath = str(model_for(tmp_path / "mine"))
    for typed, drawn in (("", ["Thymus", "Sentinel node"]), ("sentinel node", ["Sentinel node"])):
        panel.structures.text = typed
        host.press(panel, panel.runButton)
        segments = panel.exported.currentNode().GetSegmentation()
        assert [segments.GetSegment(segmentId).GetName() for segmentId in segments.GetSegmentIDs()] == drawn
        assert panel.table.item(0, 0).text() == drawn[0]
