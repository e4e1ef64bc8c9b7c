import slicer
from pytest import approx

from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.volume import Volume
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode
from Testing.phantoms import grid_of, prostate

GRID = grid_of((70, 56, 66), (1, 1, 3))
ZONES = prostate(GRID, {})
PERIPHERAL_ML = ZONES.mask("peripheral_zone").count * GRID.voxel_ml


def loaded(path, peripheral, central):
    labels = peripheral * ZONES.mask("peripheral_zone").on(GRID) + central * ZONES.mask("central_gland").on(GRID)
    write_image_file(Volume(labels.astype("uint8"), GRID.affine), path)
    return slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))


def test_the_table_suggests_names_and_the_answer_serves_the_cohort(host, tabs, tmp_path):
    panel = tabs.compare
    panel.reference.setCurrentNode(loaded(tmp_path / "case_01.nrrd", 2, 1))
    panel.prediction.setCurrentNode(addSegmentationNode(ZONES, "AI", surface=False))
    host.press(panel, panel.runButton)
    assert [line.text for line in panel.legend.names] == ["central_gland", "peripheral_zone"]
    assert panel.legend.table.item(1, 2).text() == f"{PERIPHERAL_ML:.2f}" and not host.dialogs and not panel.result
    host.press(panel, panel.legend.useButton)
    assert [structure["dice"] for structure in panel.result.summary["structures"]] == [1, 1, 1]

    slicer.mrmlScene.Clear(0)
    panel = tabs.measure
    for name, values in {"case_02": (2, 1), "case_02_ai": (1, 2)}.items():
        panel.mask.setCurrentNode(loaded(tmp_path / f"{name}.nrrd", *values))
        panel.organ.currentIndex = panel.organ.findData("prostate")
        host.press(panel, panel.runButton)
        volumes = {structure["name"]: structure["volume_ml"] for structure in panel.result.summary["structures"]}
        assert volumes["peripheral_zone"] == approx(PERIPHERAL_ML)
        assert bool(panel.legend.names) == (name == "case_02")


def test_a_suggestion_can_be_corrected(host, tabs, tmp_path):
    panel = tabs.measure
    panel.mask.setCurrentNode(loaded(tmp_path / "a.nrrd", 5, 9))
    panel.organ.currentIndex = panel.organ.findData("prostate")
    host.press(panel, panel.runButton)
    panel.legend.names[0].text = "Rim"
    host.press(panel, panel.legend.useButton)
    volumes = {structure["name"]: structure["volume_ml"] for structure in panel.result.summary["structures"]}
    assert volumes["Rim"] == approx(PERIPHERAL_ML)
