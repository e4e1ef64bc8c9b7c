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
from ProstatePancreasAILib.logic import AssistLogic, Runtime, workers
from ProstatePancreasAILib.scene.frames import Frame
from ProstatePancreasAILib.scene.markups import markupsFromNodes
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
    panel, pids = tabs.assist, set()
    host.settle()
    tabs.pages.setCurrentWidget(panel.widget)
    panel.segmentation.setCurrentNode(target)
    panel.options.refine.checked = False
    for keys, expected in (
        ("Alt+A", np.logical_or),
        ("Alt+S", lambda old, new: old & ~new),
        ("Alt+R", lambda old, new: new),
    ):
        host.type_keys("Alt+I")
        panel.prompts.nodes["include"].AddControlPoint(world(scan, 70, 50, 6))
        host.wait_until(lambda: panel.buttons.addButton.enabled)
        pids.add(panel.logic.worker.process.pid)
        preview = panel.logic.preview.node
        shown = segment_array(preview, preview.GetSegmentation().GetNthSegmentID(0), scan)
        assert dice(shown, ON_SLICE) > 0.9
        assert np.array_equal(segment_array(target, "lesion", scan), painted), "a preview changes nothing"
        host.type_keys(keys)
        assert np.array_equal(segment_array(target, "lesion", scan), expected(painted, shown)), keys
        assert np.array_equal(segment_array(target, "other", scan), other)
        assert json.loads(tagOf(target.GetSegmentation().GetSegment("lesion"), ASSISTED_TAG))["ai_assisted"]
        assert nodes("Segmentation") == [target] and nodes("MarkupsFiducial") == []
        host.type_keys("Ctrl+Z")
        assert np.array_equal(segment_array(target, "lesion", scan), painted)
        assert np.array_equal(segment_array(target, "other", scan), other)
    assert len(pids) == 1 and host.dialogs == []


def choose_effect(host, target, scan, segment):
    slicer.util.selectModule("SegmentEditor")
    host.editor.setSegmentationNode(target)
    host.editor.setSourceVolumeNode(scan)
    host.editor.setCurrentSegmentID(segment)
    host.editor.setActiveEffectByName("ProstatePancreasAssist")
    return host.editor.activeEffect().self().controls.assist


def preview_by_keys(host, panel, position):
    host.type_keys("Alt+I")
    panel.prompts.nodes["include"].AddControlPoint(position)
    host.wait_until(lambda: panel.buttons.addButton.enabled)
    node = panel.logic.preview.node
    return segment_array(node, node.GetSegmentation().GetNthSegmentID(0), panel.scan())


def test_the_effect_changes_the_editors_segment_under_its_masking_with_no_torch_installed(host, tabs, scan):
    (Runtime().folder / "torch.py").write_text("raise ImportError")
    painted, other = box((0, 3), (5, 55), (5, 75), shape=SHAPE) > 0, box((2, 3), (55, 70), (60, 80), shape=SHAPE) > 0
    target = draw(scan, "Mine", other=other, lesion=painted)
    target.GetSegmentation().CollapseBinaryLabelmaps(False)
    target.SetAndObserveTransformNodeID(move(scan, shift(40, -9, 15)).GetID())
    # The tab wants the same keys, for the same segmentation.
    tabs.pages.setCurrentWidget(tabs.assist.widget)
    tabs.assist.segmentation.setCurrentNode(target)
    panel, settings = choose_effect(host, target, scan, "other"), host.editor.logic.GetSegmentEditorNode()
    host.editor.setCurrentSegmentID("lesion")
    panel.options.refine.checked = False
    for keys, masking, expected, left in (
        ("Alt+A", target.EditAllowedEverywhere, np.logical_or, lambda new: other & ~new),
        ("Alt+S", target.EditAllowedEverywhere, lambda old, new: old & ~new, lambda new: other),
        ("Alt+R", target.EditAllowedEverywhere, lambda old, new: new, lambda new: other & ~new),
        ("Alt+A", target.EditAllowedOutsideAllSegments, lambda old, new: old | new & ~other, lambda new: other),
    ):
        settings.SetMaskMode(masking)
        shown = preview_by_keys(host, panel, world(scan, 70, 50, 6))
        assert dice(shown, ON_SLICE) > 0.9
        host.type_keys(keys)
        assert np.array_equal(segment_array(target, "lesion", scan), expected(painted, shown)), keys
        assert np.array_equal(segment_array(target, "other", scan), left(shown)), keys
        assert json.loads(tagOf(target.GetSegmentation().GetSegment("lesion"), ASSISTED_TAG))["ai_assisted"]
        host.type_keys("Ctrl+Z")
        assert np.array_equal(segment_array(target, "lesion", scan), painted)
        assert np.array_equal(segment_array(target, "other", scan), other)
    assert host.editor.activeEffect() and host.dialogs == []
    host.editor.setActiveEffectByName("")
    host.type_keys("Alt+I")
    assert list(tabs.assist.prompts.nodes) == ["include"]


def test_the_effect_leaves_nothing_behind_and_its_worker_ends_when_idle(host, tabs, scan, monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.5)
    target, interaction = draw(scan, "Mine", lesion=np.zeros(SHAPE)), host.logic.GetInteractionNode()
    panel = choose_effect(host, target, scan, "lesion")
    preview_by_keys(host, panel, (70, 50, 6))
    target.GetDisplayNode().SetSegmentVisibility("lesion", False)
    panel.buttons.addButton.click()
    assert not segment_array(target, "lesion", scan).any() and panel.buttons.addButton.enabled
    host.wait_until(lambda: panel.logic.worker is None)

    host.editor.setSourceVolumeNode(addVolumeNode(ppai.Volume(np.ones(SHAPE), np.eye(4)), "Another patient"))
    host.wait_until(lambda: not nodes("MarkupsFiducial"))
    assert nodes("Segmentation") == [target] and not panel.buttons.addButton.enabled
    host.editor.setActiveEffectByName("ProstatePancreasAssist")
    panel.buttons.boxButton.click()
    assert interaction.GetCurrentInteractionMode() == interaction.Place
    host.editor.setActiveEffectByName("")
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform


def test_g5_r4_a_warped_volume_is_prompted_where_it_shows_and_a_killed_worker_is_replaced(host, scan):
    warp(scan)
    logic, points = AssistLogic(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint(world(scan, 70, 50, 6))
    markups = markupsFromNodes(Frame.of(scan), [points])
    request = logic.startPrompts(scan, markups)
    host.wait_until(lambda: psutil.Process(logic.worker.process.pid).children())
    os.kill(psutil.Process(logic.worker.process.pid).children()[0].pid, signal.SIGKILL)
    with pytest.raises(PpaiError, match="worker stopped"):
        request.wait()
    preview = logic.run(scan, [points]).node
    assert dice(segment_array(preview, preview.GetSegmentation().GetNthSegmentID(0), scan), ON_SLICE) > 0.9

    worker, request = psutil.Process(logic.worker.process.pid), logic.startPrompts(scan, markups)
    slicer.mrmlScene.Clear(0)
    with pytest.raises(PpaiError, match="removed from the scene"):
        request.wait()
    assert not worker.is_running() and nodes("Segmentation") == []


def test_the_model_is_not_downloaded_without_consent(host, tabs, scan, tmp_path, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "hub"))
    host.answer = False
    host.settle()
    tabs.assist.buttons.includeButton.click()
    tabs.assist.prompts.nodes["include"].AddControlPoint(70, 50, 6)
    host.wait_until(lambda: host.dialogs)
    assert "156 MB" in host.dialogs[0][1] and "under Advanced" in tabs.assist.status.text
    assert not any(path.is_file() for path in (tmp_path / "hub").rglob("*"))
