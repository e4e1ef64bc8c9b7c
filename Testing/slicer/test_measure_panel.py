import numpy as np
import pytest
import slicer
from pytest import approx

import prostate_pancreas_ai as ppai
from ProstatePancreasAILib.scene.measurements import linesOf, tableOf
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import named
from Testing.host.actions import load_dicom, move, nodes, segment_array, shift, slices_off_centre
from Testing.phantoms import adc_map, ellipsoid, grid_of, points, prostate

GRID = grid_of((70, 56, 66), (1, 1, 3))


@pytest.fixture
def drawn(host, tabs):
    volume = addVolumeNode(adc_map(GRID), "Scan")
    host.settle()
    mask = addSegmentationNode(prostate(GRID), "Mine", volume, surface=False)
    tabs.measure.mask.setCurrentNode(mask)
    return volume, mask


def column(mask, name, kind="lesions"):
    return slicer.util.arrayFromTableColumn(tableOf(mask, kind), name).tolist()


def test_tables_and_lines_are_pythons_under_a_transform_and_follow_edits(host, tabs, drawn, tmp_path):
    (volume, mask), panel = drawn, tabs.measure
    mask.SetAndObserveTransformNodeID(move(volume, shift(30, 0, 9)).GetID())
    host.press(panel, panel.runButton)
    expected = ppai.measure(prostate(GRID), image=adc_map(GRID)).summary()
    for name in ("volume_ml", "longest_axial_mm", "image_mean"):
        assert column(mask, name) == approx([one[name] for one in expected["lesions"]])
    lengths = {line.GetName(): line.GetLineLengthWorld() for line in linesOf(mask)}
    assert lengths["Transverse"] == approx(expected["transverse_mm"])
    assert lengths["Lesion 2 long"] == approx(expected["lesions"][1]["longest_axial_mm"])

    panel.goTo(1)
    centre = [nodes("Slice")[0].GetSliceToRAS().GetElement(row, 3) for row in range(3)]
    assert centre == approx([8 + 30, 8, 12 + 9], abs=2) and slices_off_centre(volume) < 0.01

    table, segments = tableOf(mask, "lesions"), mask.GetSegmentation()
    first, third = (segments.GetSegmentIdBySegmentName(f"Lesion {at}") for at in (1, 3))
    voxels = segment_array(mask, first, volume)
    voxels[:11] = False
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), mask, first, volume)
    host.wait_until(lambda: column(mask, "volume_ml")[0] == approx(voxels.sum() * GRID.voxel_ml))
    segments.RemoveSegment(third)
    host.wait_until(lambda: panel.lesions.rowCount == 2)
    assert tableOf(mask, "lesions") is table and len(nodes("Table")) == 2 and len(nodes("MarkupsLine")) == 7
    assert not any(line.GetDisplayNode().GetPropertiesLabelVisibility() for line in nodes("MarkupsLine"))
    panel.psa.value = 8
    host.wait_until(lambda: "psa_density" in panel.result.summary)
    assert not panel.editTimer.active

    panel.folder.currentPath = str(tmp_path / "case")
    host.press(panel, panel.saveButton)
    assert (tmp_path / "case/report.pdf").exists() and "Wrote" in panel.status.text

    addVolumeNode(adc_map(GRID), "Another patient")
    host.settle()
    assert panel.mask.currentNode() is None and panel.lesions.rowCount == 0
    assert not any(line.GetDisplayVisibility() for line in linesOf(mask))


def test_a_tumor_is_not_looked_for_or_awaits_acceptance_for_that_mask_alone(host, tabs):
    panel = tabs.measure
    tabs.pages.setCurrentWidget(panel.widget)
    gland = {"Pancreas": ellipsoid(points(GRID), (30, 15, 15))}
    by_model = named(gland | {"Tumor": ellipsoid(points(GRID), 7)}, GRID.affine).made_by({"software": "AI"})
    panel.mask.setCurrentNode(addSegmentationNode(by_model, "AI", surface=False))
    assert not panel.accepted.visible
    host.press(panel, panel.runButton)
    assert panel.result.summary["lesions"][0]["t_size_class"] is None and panel.accepted.visible
    assert panel.accepted.text in panel.status.text
    panel.accepted.checked = True
    host.wait_until(lambda: panel.result.summary["lesions"][0]["t_size_class"] == "T1c")

    panel.mask.setCurrentNode(addSegmentationNode(named(gland, GRID.affine), "Gland", surface=False))
    assert not panel.accepted.checked
    host.press(panel, panel.runButton)
    assert [panel.figures.item(0, column).text() for column in (0, 1)] == ["Lesions", "not looked for"]


def test_one_button_takes_a_loaded_study_to_zones_lesions_and_measurements(host, tabs, data):
    study = data / "prostate_dicom/ProstateX-0002"
    for number, name in (("04", "T2"), ("07", "ADC"), ("08", "DWI")):
        load_dicom(next(study.glob(f"{number}-*")), name)
    host.settle()
    panel = tabs.measure
    host.press(panel, panel.studyButton)
    mask = panel.mask.currentNode()
    assert mask is tabs.assist.segmentation.currentNode()
    assert mask.GetSegmentation().GetNumberOfSegments() == 2 and len(panel.listed.listed) == panel.lesions.rowCount > 0
    assert all(300 < value < 2000 for value in column(mask, "adc_mean"))
    assert "prostate-zones" in panel.status.text
