import types

import numpy as np
import pydicom
import pytest
import slicer

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.segment_files import read_onto
from ProstatePancreasAILib.logic import ReviewLogic
from ProstatePancreasAILib.scene.frames import WORLD
from ProstatePancreasAILib.scene.volumes import addVolumeNode, volumeFromNode
from Testing.dicom_files import item, needs_seg_writer, write_rtstruct, write_stack
from Testing.helpers import box, named, read_dicom
from Testing.host.actions import draw, load_dicom, move, nodes, paint, segment_array, shift


@needs_seg_writer
def test_g5_an_edited_result_goes_out_as_a_seg_on_its_series_and_comes_back_as_the_manual_side(
    host, tabs, t2_series, tmp_path
):
    panel, volume = tabs.segment, load_dicom(t2_series, "4: t2_tse_tra")
    move(volume, shift(30, 5))
    host.press(panel, panel.runButton)
    (node,) = nodes("Segmentation")
    paint(host.editor, node, "central_gland", volume, np.s_[2:4, 5:9, 5:9])
    panel.exportFolder.currentPath = str(tmp_path / "out")
    for _ in range(2):
        host.press(panel, panel.exportButton)
    second, first = sorted((tmp_path / "out").iterdir())
    assert (first.name, second.name) == ("4_t2_tse_tra_prostate_AI.dcm", "4_t2_tse_tra_prostate_AI-2.dcm")
    assert [one.SegmentAlgorithmType for one in pydicom.dcmread(first).SegmentSequence] == [
        "AUTOMATIC",
        "SEMIAUTOMATIC",
    ]
    stored = read_onto(first, api.read_volume(t2_series).grid).label_map()
    assert np.array_equal(stored == 2, segment_array(node, "central_gland", volume))
    tabs.compare.dicomFile.currentPath = str(first)
    tabs.compare.loadButton.click()
    tabs.compare.withEdits.checked = True
    host.press(tabs.compare, tabs.compare.runButton)
    assert [one["dice"] for one in tabs.compare.result.summary["structures"]] == [1, 1, 1]


@needs_seg_writer
def test_d4_the_series_comes_from_the_dicom_database_or_the_user_and_is_never_another_patients(
    host, tabs, data, t2_series, tmp_path, monkeypatch
):
    panel, scan = tabs.segment, api.read_volume(t2_series)
    volume = addVolumeNode(scan, "T2")
    panel.exported.setCurrentNode(draw(volume, "Mine", lesion=box((5, 8), (90, 99), (90, 99), shape=scan.array.shape)))
    panel.exportFolder.currentPath = str(tmp_path / "out")
    for folder, cause in (
        ("", "not loaded from DICOM"),
        (data / "prostate_dicom/ProstateX-0002", "no series with the size"),
    ):
        panel.series.currentPath = str(folder)
        host.press(panel, panel.exportButton)
        assert cause in host.dialogs[-1][1] and ".seg.nrrd" in host.dialogs[-1][1]
    panel.series.currentPath = ""
    volume.SetAttribute("DICOM.instanceUIDs", "1.2 1.3")
    database = types.SimpleNamespace(fileForInstance={"1.2": str(next(t2_series.iterdir()))}.get)
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    host.press(panel, panel.exportButton)
    assert pydicom.dcmread(tmp_path / "out/Mine.dcm").SegmentSequence[0].SegmentAlgorithmType == "MANUAL"


@needs_seg_writer
def test_a_review_shows_the_cohorts_rtstruct_but_not_to_a_blind_reader(t2_series, tmp_path):
    scan = api.read_volume(t2_series)
    drawn = box((5, 8), (150, 220), (160, 230), shape=scan.array.shape)
    write_rtstruct(tmp_path / "rt.dcm", {"Prostate": drawn}, read_dicom(t2_series))
    api.convert(named({"PZ": drawn}, scan.affine), tmp_path / "seg.dcm", image=t2_series, made="automatic")
    (tmp_path / "a.csv").write_text(f"case,image,mask,prediction\na,{t2_series},rt.dcm,seg.dcm")
    logic = ReviewLogic()
    logic.open(tmp_path / "review", "Ann", tmp_path / "a.csv")
    case = logic.wait()
    for node, segment in ((case.earlier, "gland"), (case.segmentation, "peripheral_zone")):
        assert np.array_equal(segment_array(node, segment, case.volume), drawn)
    logic.open(tmp_path / "review", "Bo", blind=True)
    assert logic.wait().earlier is None and len(nodes("Segmentation")) == 1
    logic.close()


@pytest.mark.parametrize("rescale", [{}, {"RescaleSlope": 0.6, "RescaleIntercept": 0}])
def test_an_adc_that_slicer_loaded_reaches_the_engine_with_its_real_world_slope(host, tmp_path, rescale):
    adc = np.random.default_rng(0).integers(500, 2000, (5, 8, 6))
    mapping = [item(RealWorldValueSlope=0.6, RealWorldValueIntercept=0)]
    kind = ["DERIVED", "PRIMARY", "ADC"]
    write_stack(tmp_path / "adc", adc / 0.6, ImageType=kind, RealWorldValueMappingSequence=mapping, **rescale)
    assert volumeFromNode(load_dicom(tmp_path / "adc"), WORLD).array == pytest.approx(adc, abs=0.5)
