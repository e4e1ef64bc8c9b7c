import numpy as np
import pytest
import slicer
import vtk

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.markups import read_markups
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from ProstatePancreasAILib.logic import ComparisonLogic
from ProstatePancreasAILib.scene.frames import WORLD
from ProstatePancreasAILib.scene.markups import markupsFromNodes
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode, segmentationFromNode
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import box, named
from Testing.host.actions import draw, move, nodes, segment_array, shift, slices_off_centre, warp

CUBE = box((10, 20), (10, 20), (10, 20))


@pytest.fixture
def blank():
    return slicer.util.addVolumeFromArray(np.zeros((30, 30, 30), np.int16))


def test_the_panel_makes_a_table_differences_and_a_plot_and_jumps_to_the_worst_place(host, tabs, blank):
    spur = box((24, 26), (14, 16), (14, 16))
    panel = tabs.compare
    panel.reference.setCurrentNode(draw(blank, "Manual", PZ=CUBE))
    panel.prediction.setCurrentNode(draw(blank, "AI", **{"Peripheral zone": (CUBE | spur) & ~box((10, 11))}))
    host.press(panel, panel.runButton)

    table, differences = panel.result.node, panel.result.nodes["differences"]
    assert table.GetTable().GetColumnByName("name").GetValue(0) == "peripheral_zone"
    assert slicer.util.arrayFromTableColumn(table, "dice")[0] == pytest.approx(1800 / 1908)
    counts = [segment_array(differences, name, blank).sum() for name in differences.GetSegmentation().GetSegmentIDs()]
    assert counts[:3] == [900, 8, 100]
    series = panel.result.nodes["plot"].GetNthPlotSeriesNode(0).GetTableNode()
    assert list(slicer.util.arrayFromTableColumn(series, "dice")) == [0] + [1] * 9 + [0, 0]
    chart = panel.result.nodes["plot"]
    assert not chart.GetLegendVisibility() and chart.GetTitle() == "Prostate"
    assert panel.table.horizontalHeaderItem(2).text() == "HD95 (mm)" and panel.table.minimumHeight > 70
    panel.worstButton.click()
    assert slices_off_centre(blank) < 1e-3
    assert host.view.GetSliceNode().GetSliceOffset() == pytest.approx(25, abs=0.6)
    tabs.segment.exported.setCurrentNode(panel.prediction.currentNode())
    tabs.segment.editButton.click()
    assert host.editor.segmentationNode().GetDisplayVisibility() and not differences.GetDisplayVisibility()
    slicer.mrmlScene.Clear(0)
    assert not panel.worstButton.enabled


def test_l3_swapped_values_stop_until_the_user_gives_the_pairing(host, tabs):
    other = box((2, 6), (2, 6), (2, 6))
    panel = tabs.compare
    for selector, labels in ((panel.reference, CUBE + 3 * other), (panel.prediction, 3 * CUBE + other)):
        selector.setCurrentNode(slicer.util.addVolumeFromArray(labels, nodeClassName="vtkMRMLLabelMapVolumeNode"))
    host.press(panel, panel.runButton)
    assert "1=3; 3=1" in host.dialogs[0][1] and "--" not in host.dialogs[0][1] and nodes("Table") == []
    panel.pairs.text = "1=3; 3=1"
    host.press(panel, panel.runButton)
    assert [(one["name"], one["dice"]) for one in panel.result.summary["structures"]] == [
        ("1", 1),
        ("3", 1),
        ("whole", 1),
    ]


def test_g5_a_parent_transform_is_honoured(blank):
    moved = draw(blank, "Moved", cube=CUBE)
    move(moved, shift(5))
    (cube,) = ComparisonLogic().run(draw(blank, "Still", cube=CUBE), moved).summary["structures"]
    assert (cube["dice"], cube["hd_mm"]) == (0.5, 5)


def test_g5_a_warped_segmentation_is_read_where_slicer_shows_it(blank):
    node = draw(blank, "Warped", cube=CUBE)
    warp(node)
    shown = named({"cube": segment_array(node, "cube", blank)}, np.diag([-1.0, -1, 1, 1]))
    assert ppai.compare(shown, segmentationFromNode(node))["cube"]["dice"] > 0.9
    assert ppai.compare(shown, named({"cube": CUBE}, np.diag([-1.0, -1, 1, 1])))["cube"]["dice"] < 0.6


def test_m3_a_surface_only_segmentation_is_compared_and_left_as_it_was(blank):
    sphere = vtk.vtkSphereSource(center=(15, 15, 25), radius=10, theta_resolution=60, phi_resolution=60)
    sphere.Update()
    surface = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    surface.SetSourceRepresentationToClosedSurface()
    surface.SetReferenceImageGeometryParameterFromVolumeNode(blank)
    surface.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "ball")
    ball = np.square(np.indices((30, 30, 30)).T - [25, 15, 15]).sum(-1).T < 100
    (result,) = ComparisonLogic().run(draw(blank, "Voxels", ball=ball), surface).summary["structures"]
    assert result["prediction_ml"] == pytest.approx(4.19, rel=0.03), "the part outside the volume counts too"
    assert result["dice"] > 0.85
    assert not surface.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_three_readers_get_a_consensus_and_the_ai_is_set_beside_them(host, tabs, blank):
    panel = tabs.compare
    panel.prediction.setCurrentNode(draw(blank, "AI", gland=CUBE))
    for index in range(3):
        draw(blank, f"Reader {index}", gland=CUBE | box((index * 3, index * 3 + 2), (0, 5), (0, 5)))
    assert not panel.agreeButton.enabled
    for row in range(panel.readers.count):
        panel.readers.item(row).setSelected(True)
    host.press(panel, panel.agreeButton)
    assert np.array_equal(segment_array(slicer.util.getNode("Readers' consensus"), "gland", blank), CUBE)
    shown = {panel.agreement.item(row, 1).text(): panel.agreement.item(row, 2).text() for row in range(4)}
    assert (shown["reader with reader"], shown["AI with consensus"]) == ("0.95", "1.00")


def test_l1_overlap_survives_between_slicers_files_and_ours(blank, tmp_path):
    lesion = box((12, 15), (12, 15), (12, 15))
    write_segmentation(
        named({"Prostate": CUBE, "Läsion": lesion}, np.diag([-1.0, -1, 1, 1])), tmp_path / "ours.seg.nrrd"
    )
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "ours.seg.nrrd"))
    assert [segment_array(node, name, blank).sum() for name in node.GetSegmentation().GetSegmentIDs()] == [1000, 27]
    node.GetStorageNode().SetFileName(str(tmp_path / "slicers.seg.nrrd"))
    assert node.GetStorageNode().WriteData(node)
    again = ppai.read_segmentation(tmp_path / "slicers.seg.nrrd")
    assert [(one.name, one.mask.count) for one in again.segments] == [("Prostate", 1000), ("Läsion", 27)]
    assert ppai.compare(again, tmp_path / "ours.seg.nrrd")["gland"]["dice"] == 1


def test_g2_a_mask_on_a_sheared_volume_keeps_every_voxel():
    affine = np.array([[0.8, 0, 0, 3], [0, 0.8, 0.9, -7], [0, 0, 3, 11], [0, 0, 0, 1]])
    volume = addVolumeNode(ppai.Volume(CUBE, affine), "Tilted")
    node = addSegmentationNode(named({"Pancreas": CUBE}, affine), "Mask", volume)
    assert np.array_equal(segment_array(node, "pancreas", volume), CUBE)
    assert ppai.compare(named({"Pancreas": CUBE}, affine), segmentationFromNode(node))["pancreas"]["dice"] == 1


def test_a_turned_roi_means_the_same_from_slicers_file_and_from_the_node(tmp_path):
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetSize(20, 8, 12)
    turn = vtk.vtkTransform()
    turn.Translate(-15, -14, 16)
    turn.RotateWXYZ(35, 1, 2, 3)
    roi.ApplyTransform(turn)
    roi.AddDefaultStorageNode(str(tmp_path / "box.mrk.json"))
    assert roi.GetStorageNode().WriteData(roi)
    expected = np.array([turn.TransformPoint(*((np.array(at) - 0.5) * (20, 8, 12))) for at in np.ndindex(2, 2, 2)]) * (
        -1,
        -1,
        1,
    )
    for markups in (read_markups(tmp_path / "box.mrk.json"), markupsFromNodes(WORLD, [roi])):
        assert np.allclose(np.sort(markups.boxes[0].corners(), 0), np.sort(expected, 0), atol=1e-3)
