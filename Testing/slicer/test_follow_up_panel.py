import numpy as np
import pydicom
import pytest
import slicer
from pytest import approx

import prostate_pancreas_ai as api
from ProstatePancreasAILib.scene.layouts import TWO_EXAMS, TWO_EXAMS_VIEWS
from ProstatePancreasAILib.scene.measurements import linesOf
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.dicom_files import needs_seg_writer
from Testing.helpers import box, rows_of
from Testing.host.actions import draw, load_dicom, move, shift
from Testing.later_exams import exam, middle, moved, movement

RAS = np.array([-1, -1, 1])


@pytest.fixture
def exams(host, tabs, phantom):
    """One lesion grows, one goes and one comes. The later exam is the current case, and lies under a transform."""
    scan, mask = phantom
    gland = scan.with_array(mask.mask().on(scan.grid))
    centre = middle(gland)
    grows, goes, comes = centre + np.array([[10, 6, 0], [-10, 0, 6], [0, -10, -6]])
    matrix = movement(centre, (6, 0, 4), (30, -20, 90))
    visits = {
        "2023": exam(scan, gland, "Prostate", {"Lesion 1": (grows, 4), "Lesion 2": (goes, 4)}, spacing=(1, 1, 3)),
        "2024": exam(scan, gland, "Prostate", {"Lesion 1": (comes, 4), "Lesion 2": (grows, 6)}, matrix, (1, 1, 3)),
    }
    nodes = []
    for name, (voxels, drawn) in visits.items():
        volume = addVolumeNode(voxels, name)
        host.settle()
        nodes.append((volume, addSegmentationNode(drawn, f"{name} mask", volume, surface=False)))
        tabs.measure.mask.setCurrentNode(nodes[-1][1])
    nodes[1][1].SetAndObserveTransformNodeID(move(nodes[1][0], shift(0, 0, 21)).GetID())
    matrix[2, 3] += 21
    tabs.pages.setCurrentWidget(tabs.measure.widget)
    tabs.measure.followUp.earlier.setCurrentNode(nodes[0][0])
    return nodes, matrix, grows


def centres():
    views = (slicer.app.layoutManager().sliceWidget(name).mrmlSliceNode() for name in TWO_EXAMS_VIEWS)
    return [RAS * slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3] for view in views]


def statuses(panel):
    return [panel.lesions.item(row, 1).text() for row in range(panel.lesions.rowCount)]


def test_the_views_follow_each_other_and_leave_the_scene_as_it_was(host, tabs, exams):
    (earlier, later), matrix, grows = exams
    panel, manager = tabs.measure.followUp, slicer.app.layoutManager()
    host.press(panel, panel.runButton)
    assert statuses(panel) == ["matched", "gone", "new"] and manager.layout == TWO_EXAMS
    assert np.array(centres()) == approx(np.array([grows, moved(matrix, grows)]), abs=2)
    views = [manager.sliceWidget(name).mrmlSliceNode() for name in TWO_EXAMS_VIEWS]
    for view in views:
        view.SetSliceOffset(view.GetSliceOffset() + 9)
        assert centres()[1] == approx(moved(matrix, centres()[0]), abs=2)
    assert centres()[0][2] == approx(grows[2] + 18, abs=3)
    shown = [[mask.GetDisplayNode().GetVisibility(view.GetID()) for view in views] for _, mask in (earlier, later)]
    assert shown == [[True, False], [False, True]]
    tabs.pages.setCurrentWidget(tabs.segment.widget)
    assert manager.layout != TWO_EXAMS and not earlier[1].GetDisplayNode().GetViewNodeIDs()
    assert not earlier[1].GetDisplayVisibility() and earlier[0].GetParentTransformNode() is None
    panel.goTo(0)
    assert manager.layout == TWO_EXAMS
    slicer.mrmlScene.Clear(0)
    assert manager.layout != TWO_EXAMS and statuses(panel) == []


def test_a_corrected_match_is_saved_and_undone_and_nothing_passes_on_to_another_pair(host, tabs, exams, tmp_path):
    panel = tabs.measure.followUp
    panel.days.value = 365
    host.press(panel, panel.runButton)
    panel.goTo(1)
    panel.laterLesion.currentIndex = panel.laterLesion.findData("Lesion 1")
    host.press(panel, panel.matchButton)
    assert statuses(panel) == ["matched", "matched by the user"] and panel.result.node.GetNumberOfRows() == 2
    panel.folder.currentPath = str(tmp_path / "out")
    host.press(panel, panel.saveButton)
    grown, corrected = rows_of(tmp_path / "out/lesions.csv")
    assert (corrected["matched_by"], float(grown["doubling_days"])) == ("user", approx(365 / np.log2(1.5**3), rel=0.2))
    host.press(panel, panel.undoButton)
    assert statuses(panel) == ["matched", "gone", "new"]
    panel.samePatient.checked = True
    panel.earlier.setCurrentNode(None)
    assert (statuses(panel), panel.days.value, panel.samePatient.checked) == ([], 0, False)


@needs_seg_writer
def test_a_mask_is_exported_as_rtstruct_and_as_stl_which_slicer_puts_on_it(host, tabs, t2_series, tmp_path):
    panel, volume = tabs.segment, load_dicom(t2_series, "T2")
    drawn = box((5, 9), (150, 190), (150, 180), shape=slicer.util.arrayFromVolume(volume).shape)
    mask = draw(volume, "Mine", lesion=drawn)
    panel.exported.setCurrentNode(mask)
    panel.exportFolder.currentPath = str(tmp_path / "out")
    for suffix in (".rtstruct.dcm", ".stl"):
        panel.exportFormat.currentIndex = panel.exportFormat.findData(suffix)
        host.press(panel, panel.exportButton)
    assert pydicom.dcmread(tmp_path / "out/Mine.rtstruct.dcm").Modality == "RTSTRUCT" and not host.dialogs
    grid = api.read_volume(t2_series).grid
    assert api.read_segmentation(tmp_path / "out/Mine.rtstruct.dcm", grid).mask().count == drawn.sum()
    model, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
    storage.SetFileName(str(tmp_path / "out/Mine.stl"))
    assert storage.ReadData(model)
    assert RAS * model.GetMesh().GetCenter() == approx(grid.positions(np.argwhere(drawn).mean(0)), abs=0.3)


def test_an_exams_diameters_are_not_drawn_over_the_other(host, tabs, exams):
    host.press(tabs.measure, tabs.measure.runButton)
    host.press(tabs.measure.followUp, tabs.measure.followUp.runButton)
    views = [host.layouts.sliceWidget(name).mrmlSliceNode().GetID() for name in TWO_EXAMS_VIEWS]
    shown = {tuple(map(line.GetDisplayNode().IsDisplayableInView, views)) for line in linesOf(exams[0][1][1])}
    assert shown == {(False, True)}
