import numpy as np
import pytest
import slicer

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels
from prostate_pancreas_ai.training.recipes.hybrid.simulated import simulate_case
from ProstatePancreasAILib.panels.model_choice import withoutIntervals
from ProstatePancreasAILib.scene.provenance import provenanceOf
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import box
from Testing.host.actions import draw, load_dicom, move, nodes, shift


def test_the_pancreas_is_scored_inside_the_users_mask_as_from_python(host, tabs, ct_slab):
    volume = addVolumeNode(ct_slab, "CT")
    mask = box((1, 4), (218, 236), (235, 275), shape=ct_slab.array.shape)
    drawn = draw(volume, "Mine", Pancreas=mask)
    drawn.SetAndObserveTransformNodeID(move(volume, shift(30, 0, 9)).GetID())
    panel = tabs.classify
    panel.model.box.currentIndex = panel.model.box.findData("pancreas-meita")
    panel.mask.setCurrentNode(drawn)
    panel.steps.checked = True
    host.press(panel, panel.runButton)

    probability = slicer.util.getNode("CT probability")
    assert probability.GetParentTransformNode() is volume.GetParentTransformNode()
    assert np.array_equal(slicer.util.arrayFromVolume(probability) > 0, mask)
    assert slicer.util.arrayFromVolume(slicer.util.getNode("CT gradient")).any()
    table = slicer.util.getNode("CT tumor scores")
    expected = ppai.classify_pancreas(ct_slab, mask=segmentation_of_labels(ct_slab.with_array(mask), ""))
    assert np.allclose(
        slicer.util.arrayFromTableColumn(table, "score"), [row["score"] for row in expected.slices], atol=1e-4
    )
    assert withoutIntervals(provenanceOf(table)["models"][0]["performance"]) in panel.status.text
    assert "threshold" in panel.status.text


def test_a_marked_finding_is_scored_as_from_python_and_lesions_are_outlined(host, tabs, study):
    panel = tabs.classify
    t2, adc, _ = (
        load_dicom(next(study.glob(f"{number}-*")), name)
        for number, name in (("04", "T2"), ("07", "ADC"), ("08", "DWI"))
    )
    host.press(panel, panel.runButton)
    candidates = slicer.util.getNode("T2 lesions")
    found = candidates.GetSegmentation().GetNumberOfSegments()
    assert found == panel.lesions.table.rowCount > 0
    assert panel.mask.currentNode().GetSegmentation().GetSegmentIDs() == ("peripheral_zone", "central_gland")
    assert candidates.GetDisplayNode().GetVisibility() and "prostate-findings: Not measured" in panel.status.text
    assert all(words in panel.model.details.plainText for words in ("prostate-lesions", "trained on simulated data"))
    assert float(panel.lesions.table.item(0, 2).text()) > 0

    # The ADC is stored elsewhere and put right by a transform, which must change nothing.
    adc.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(shift(50, 0, 0)))
    move(adc, shift(-50, 0, 0))
    panel.markButton.click()
    panel.findings.currentNode().AddControlPoint(-25.746, -31.871, -38.511)
    host.press(panel, panel.runButton)
    marked = Markups(points=(Point("", np.array([25.746, 31.871, -38.511])),))
    expected = ppai.classify_prostate(study, findings=marked).details["patient_score"]
    assert slicer.util.arrayFromTableColumn(nodes("Table")[-1], "probability") == pytest.approx([expected], abs=1e-4)
    assert host.view.GetSliceNode().GetSliceToRAS().MultiplyPoint([0, 0, 0, 1])[:3] == pytest.approx(
        [-25.746, -31.871, -38.511], abs=1.6
    ), "the views should stay on the finding"
    assert "threshold" in panel.status.text
    assert f"{expected:.2f}" in [f"{entry.lesion.score:.2f}" for entry in panel.lesions.listed]
    assert found <= len(panel.lesions.listed) <= found + 1
    assert slicer.util.arrayFromVolume(slicer.util.getNode("T2 occlusion")).any()

    panel.enhancement.text = "threshold, morphology"
    host.press(panel, panel.previewButton)
    assert set(np.unique(slicer.util.arrayFromVolume(slicer.util.getNode("T2 threshold morphology")))) == {0, 1}
    assert panel.volume.currentNode() is t2 and host.dialogs == []


def test_tissue_maps_go_to_hbr_which_says_that_it_was_trained_on_simulated_data(host, tabs, volume, phantom):
    panel = tabs.classify
    panel.model.choose("prostate-hbr")
    assert "trained on simulated data" in panel.model.about.text
    made = simulate_case(phantom[0], phantom[1].label_map(), np.random.default_rng(1), cancer=True)
    for (name, selector), one in zip(panel.maps.items(), made.maps, strict=True):
        selector.setCurrentNode(addVolumeNode(one, name))
    host.press(panel, panel.runButton)
    assert all(words in panel.status.text for words in ("trained on simulated data", "Network:", "lumen rule:"))
    probability = slicer.util.arrayFromVolume(slicer.util.getNode("epithelium_fraction probability"))
    assert probability[made.lesions].mean() > 2 * probability[made.gland].mean()
