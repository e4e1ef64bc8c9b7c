import json
import os
import signal

import numpy as np
import psutil
import pytest
import slicer

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.core.errors import PpaiError
from prostate_pancreas_ai.imaging.segments import ASSISTED_TAG
from ProstatePancreasAILib.logic import AssistLogic
from ProstatePancreasAILib.scene.segmentations import tagOf
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import box, dice
from Testing.host.actions import draw, move, nodes, segment_array, shift, warp

SHAPE = (5, 120, 120)
DISC = np.broadcast_to(np.hypot(*(np.indices(SHAPE[1:]) - np.reshape([50, 70], (2, 1, 1)))) < 18, SHAPE)
ON_SLICE = DISC & box((2, 3), shape=SHAPE).astype(bool)


@pytest.fixture
def scan(sam):
    noise = np.random.default_rng(0).normal(0, 10, SHAPE)
    return addVolumeNode(ppai.Volume((100 + 150 * DISC + noise).astype(np.int16), np.diag([-1.0, -1, 3, 1])), "Rod")


def world(volume, *local):
    position = [0.0] * 3
    volume.TransformPointToWorld(local, position)
    return position


def test_l2_g5_a_click_previews_and_each_change_is_one_undo_step_that_spares_other_segments(host, tabs, scan):
    painted, other = box((0, 3), (5, 55), (5, 75), shape=SHAPE) > 0, box((2, 3), (55, 70), (60, 80), shape=SHAPE) > 0
    target = draw(scan, "Mine", lesion=painted, other=other)
    target.GetSegmentation().CollapseBinaryLabelmaps(False)
    target.SetAndObserveTransformNodeID(move(scan, shift(40, -9, 15)).GetID())
    panel, workers = tabs.assist, set()
    host.settle()
    tabs.pages.setCurrentWidget(panel.widget)
    panel.segmentation.setCurrentNode(target)
    for keys, expected in (
        ("Alt+A", np.logical_or),
        ("Alt+S", lambda old, new: old & ~new),
        ("Alt+R", lambda old, new: new),
    ):
        host.type_keys("Alt+I")
        panel.prompts["include"].AddControlPoint(world(scan, 70, 50, 6))
        host.wait_until(lambda: panel.addButton.enabled)
        workers.add(panel.logic.worker.process.pid)
        preview = panel.logic.preview.node
        shown = segment_array(preview, preview.GetSegmentation().GetNthSegmentID(0), scan)
        assert dice(shown, ON_SLICE) > 0.9
        assert np.array_equal(segment_array(target, "lesion", scan), painted), "a preview changes nothing"
        host.type_keys(keys)
        assert np.array_equal(segment_array(target, "lesion", scan), expected(painted, shown)), keys
        assert np.array_equal(segment_array(target, "other", scan), other)
        assert json.loads(tagOf(target.GetSegmentation().GetSegment("lesion"), ASSISTED_TAG))["ai_assisted"]
        assert nodes("Segmentation") == [target] and nodes("MarkupsFiducial") == []
        host.editor.undo()
        assert np.array_equal(segment_array(target, "lesion", scan), painted)
        assert np.array_equal(segment_array(target, "other", scan), other)
    assert len(workers) == 1 and host.dialogs == []


def test_g5_r4_a_warped_volume_is_prompted_where_it_shows_and_a_killed_worker_is_replaced(host, scan):
    warp(scan)
    logic, points = AssistLogic(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint(world(scan, 70, 50, 6))
    request = logic.start(scan, [points])
    host.wait_until(lambda: psutil.Process(logic.worker.process.pid).children())
    os.kill(psutil.Process(logic.worker.process.pid).children()[0].pid, signal.SIGKILL)
    with pytest.raises(PpaiError, match="worker stopped"):
        request.wait()
    preview = logic.run(scan, [points]).node
    assert dice(segment_array(preview, preview.GetSegmentation().GetNthSegmentID(0), scan), ON_SLICE) > 0.9

    worker, request = psutil.Process(logic.worker.process.pid), logic.start(scan, [points])
    slicer.mrmlScene.Clear(0)
    with pytest.raises(PpaiError, match="removed from the scene"):
        request.wait()
    assert not worker.is_running() and nodes("Segmentation") == []


def test_the_model_is_not_downloaded_without_consent(host, tabs, scan, tmp_path, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "hub"))
    host.answer = False
    host.settle()
    tabs.assist.includeButton.click()
    tabs.assist.prompts["include"].AddControlPoint(70, 50, 6)
    host.wait_until(lambda: host.dialogs)
    assert "156 MB" in host.dialogs[0][1] and "under Advanced" in tabs.assist.status.text
    assert not any(path.is_file() for path in (tmp_path / "hub").rglob("*"))
