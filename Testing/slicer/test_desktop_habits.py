"""What the desktop application's widgets and views do, and the panels must live with."""

import shutil
import sys

import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from ProstatePancreasAILib.logic import Runtime
from ProstatePancreasAILib.panels.advice import forPanel
from ProstatePancreasAILib.scene.layouts import SIDE_BY_SIDE, VIEW_NAMES
from ProstatePancreasAILib.scene.provenance import recordProvenance
from ProstatePancreasAILib.scene.views import jumpSlices, showCase
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import ROOT, box
from Testing.host.actions import draw, load_dicom, load_file, move, nodes, shift, slices_off_centre

CUBE = box((10, 20), (10, 20), (10, 20))


def scan(name, affine=None):
    return addVolumeNode(ppai.Volume(CUBE.astype(np.int16) * 500, np.eye(4) if affine is None else affine), name)


def test_deleting_a_chosen_node_chooses_no_neighbour(host, tabs):
    first, second = scan("First"), scan("Second")
    mine, _ = draw(second, "Mine", gland=CUBE), draw(first, "Another patient's", gland=CUBE)
    host.settle()
    for selector in (tabs.assist.segmentation, tabs.compare.reference):
        selector.setCurrentNode(mine)
    slicer.mrmlScene.RemoveNode(mine)
    assert tabs.assist.segmentation.currentNode() is tabs.compare.reference.currentNode() is None
    slicer.mrmlScene.RemoveNode(second)
    host.settle()
    assert tabs.segment.volume.currentNode() is None and not tabs.segment.runButton.enabled


def test_an_emptied_path_stays_empty(tabs):
    for line, path in (
        (tabs.computer.python, sys.executable),
        (tabs.segment.model.folder, f"{ROOT}/models/prostate-vit"),
    ):
        for typed in (path, "/", ""):
            line.currentPath = typed
    tabs.settings.refresh()
    assert Runtime().externalPython == "" and tabs.segment.model.chosen == "prostate-zones"


def test_a_saved_scene_reopens_on_its_own_choices(host, tabs, tmp_path):
    _, second, _ = scan("First"), scan("Second"), scan("Third")
    host.settle()
    tabs.segment.volume.setCurrentNode(second)
    tabs.compare.reference.setCurrentNode(draw(second, "Mine", gland=CUBE))
    tabs.classify.psa.value = 7
    slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    host.settle()
    chosen = [selector.currentNode().GetName() for selector in (tabs.segment.volume, tabs.compare.reference)]
    assert chosen == ["Second", "Mine"] and tabs.classify.psa.value == 7


def test_a_loaded_study_is_sorted_by_sequence_and_nothing_of_the_patient_before_stays(host, tabs, volume, data):
    panel, earlier = tabs.classify, draw(volume, "Earlier")
    tabs.assist.segmentation.setCurrentNode(earlier)
    for case in ("0000", "0002"):
        panel.psa.value = 9
        panel.markButton.click()
        study = data / f"prostate_dicom/ProstateX-{case}"
        high_b, t2, adc = (load_dicom(next(study.glob(f"{number}-*")), "Series") for number in ("08", "04", "07"))
        host.settle()
        assert [one.currentNode() for one in (panel.volume, panel.adc, panel.highB)] == [t2, adc, high_b]
        assert panel.psa.value == 0 and panel.findings.currentNode() is tabs.assist.segmentation.currentNode() is None

    host.layouts.forget_views(VIEW_NAMES)
    panel.sideBySideButton.click()
    host.layouts.deliver_events()
    views = [host.layouts.sliceWidget(name) for name in VIEW_NAMES]
    assert views[0].sliceLogic().GetSliceOffset() == pytest.approx(host.view.GetSliceOffset()) != 0
    black, white = high_b.GetDisplayNode().GetWindowLevelMin(), high_b.GetDisplayNode().GetWindowLevelMax()
    assert black == 0 and white < 0.9 * slicer.util.arrayFromVolume(high_b).max()
    high_b.GetDisplayNode().SetWindowLevelMinMax(3, 7)
    panel.sideBySideButton.click()
    assert high_b.GetDisplayNode().GetWindowLevelMax() == 7
    assert [one.mrmlSliceCompositeNode().GetBackgroundVolumeID() for one in views] == [
        one.GetID() for one in (t2, adc, high_b)
    ]
    scrolled, coronal = views[0].sliceLogic(), host.layouts.sliceWidget("Green").sliceLogic().GetSliceOffset()
    wanted = scrolled.GetSliceOffset() + 9
    scrolled.StartSliceOffsetInteraction()
    scrolled.SetSliceOffset(wanted)
    scrolled.EndSliceOffsetInteraction()
    assert [one.sliceLogic().GetSliceOffset() for one in views] == pytest.approx([wanted] * 3)
    assert host.layouts.sliceWidget("Green").sliceLogic().GetSliceOffset() == coronal

    ct = load_file(data / "abdomen_whole/crlm_1004.nii.gz")
    host.settle()
    assert host.layouts.layout != SIDE_BY_SIDE
    assert (tabs.segment.model.chosen, panel.model.chosen) == ("pancreas-organ", "pancreas-meita")
    showCase(ct)
    assert ct.GetDisplayNode().GetWindow() == 350
    tabs.segment.model.choose("prostate-vit")
    panel.volume.setCurrentNode(t2)
    assert (tabs.segment.model.chosen, panel.model.chosen) == ("prostate-vit", "prostate-findings")


def test_files_are_grouped_by_name_and_a_loaded_mask_takes_no_ones_place(host, tabs, tmp_path):
    loaded = {}
    for name, top in (("a_adc", 500), ("b_t2w", 500), ("b_adc", 500), ("a_hbv", 500), ("mask", 1)):
        write_image_file(ppai.Volume(CUBE.astype(np.int16) * top, np.eye(4)), tmp_path / f"{name}.nrrd")
        loaded[name] = load_file(tmp_path / f"{name}.nrrd")
        host.settle()
    panel = tabs.classify
    assert [one.currentNode() for one in (panel.volume, panel.adc, panel.highB)] == [
        loaded["b_t2w"],
        loaded["b_adc"],
        None,
    ]


def test_a_result_hides_earlier_ones_and_other_patients_masks_but_not_the_users_own(host):
    first, second = scan("First"), scan("Second")
    other, earlier, own, new = (draw(one, "Mask", gland=CUBE) for one in (first, second, second, second))
    recordProvenance(earlier, {"models": []})
    camera = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLCameraNode")
    showCase(second, [new])
    bounds = np.zeros(6)
    new.GetRASBounds(bounds)
    assert camera.GetFocalPoint() == pytest.approx(bounds.reshape(3, 2).mean(1))
    assert [one.GetDisplayVisibility() for one in (other, earlier, own, new)] == [0, 0, 1, 1]
    assert host.layouts.times_centred == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_views_never_stop_between_two_slices(host, seed):
    random = np.random.default_rng(seed)
    tilt = random.uniform(-0.3, 0.3)
    affine = np.diag([0.6, 0.6, 3.0, 1])
    affine[1:3] = [[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]] @ affine[1:3]
    volume = scan("Oblique", affine)
    transform = move(volume, shift(*random.uniform(-9, 9, 3)))
    mask = draw(volume, "An even number of slices")
    mask.SetAndObserveTransformNodeID(transform.GetID())
    mask.GetSegmentation().AddEmptySegment("cube")
    slicer.util.updateSegmentBinaryLabelmapFromArray(CUBE, mask, "cube", volume)
    showCase(volume, [mask])
    assert slices_off_centre(volume) < 1e-3
    jumpSlices(random.uniform(5, 15, 3))
    assert slices_off_centre(volume) < 1e-3


def test_assist_waits_for_the_whole_box_and_leaves_no_place_mode_behind(host, tabs, volume):
    panel, interaction = tabs.assist, host.logic.GetInteractionNode()
    panel.buttons.boxButton.click()
    drawn = panel.prompts.nodes["box"]
    drawn.AddControlPoint(-60, -60, 30)
    drawn.SetNthControlPointPosition(0, -60, -60, 30, drawn.PositionPreview)
    drawn.AddControlPoint(-80, -80, 30)
    assert min(drawn.GetSize()) > 0
    host.wait_until(lambda: not panel.timer.active or panel.job)
    assert panel.logic.worker.requests == 0
    panel.buttons.includeButton.click()
    assert interaction.GetCurrentInteractionMode() == interaction.Place
    panel.buttons.clearButton.click()
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform


def test_long_names_do_not_widen_the_panel_and_hints_hold_no_markup(host, tabs, volume):
    draw(volume, "A very long name, as the comparison of two masks of a DICOM series gets " * 2)
    for _ in range(8):
        host.application.processEvents()
    assert host.window.minimumSizeHint().width() <= 440
    assert [label.text() for label in host.window.findChildren(QtWidgets.QLabel) if "<p>" in label.text()] == []


def test_the_segment_tab_refuses_diffusion_dicom_even_after_the_scene_was_saved(host, tabs, study, tmp_path):
    load_dicom(shutil.copytree(next(study.glob("07-*")), tmp_path / "series"), "Scan")
    host.settle()
    slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    shutil.rmtree(tmp_path / "series")
    slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    host.press(tabs.segment, tabs.segment.runButton)
    ((kind, text),) = host.dialogs
    assert kind == "error" and "ADC" in text and "--" not in text and nodes("Segmentation") == []


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("x.nii is there. Pass --overwrite.", "x.nii is there."),
        ("No model. See: ppai models", "No model."),
        ("No gland. Give a box with --roi.", "No gland. Give a box with Search in, under Advanced."),
        ("Swapped. Give --pair 1=3 --pair 3=1.", 'Swapped. Give the Pairing "1=3; 3=1".'),
        ("/data/a--b.nii is cut short. Copy it again.", "/data/a--b.nii is cut short. Copy it again."),
    ],
)
def test_a_panel_gives_no_advice_about_the_command_line(said, shown):
    assert forPanel(said) == shown
