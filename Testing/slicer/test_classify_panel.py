import numpy as np
import slicer

import prostate_pancreas_ai as ppai
from ProstatePancreasAILib.scene.provenance import provenanceOf
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.helpers import box
from Testing.host.actions import draw, move, shift


def test_the_pancreas_is_scored_inside_the_users_mask_as_from_python(host, tabs, ct_slab):
    volume = addVolumeNode(ct_slab, "CT")
    mask = box((1, 4), (218, 236), (235, 275), shape=ct_slab.array.shape)
    drawn = draw(volume, "Mine", Pancreas=mask)
    drawn.SetAndObserveTransformNodeID(move(volume, shift(30, 0, 9)).GetID())
    panel = tabs.classify
    panel.mask.setCurrentNode(drawn)
    panel.steps.checked = True
    host.press(panel, panel.runButton)

    probability = slicer.util.getNode("CT probability")
    assert probability.GetParentTransformNode() is volume.GetParentTransformNode()
    assert np.array_equal(slicer.util.arrayFromVolume(probability) > 0, mask)
    assert slicer.util.arrayFromVolume(slicer.util.getNode("CT gradient")).any()
    table = slicer.util.getNode("CT tumor scores")
    expected = ppai.classify_pancreas(
        ct_slab, mask=ppai.imaging.segment_files.segmentation_of_labels(ct_slab.with_array(mask), "")
    )
    assert np.allclose(
        slicer.util.arrayFromTableColumn(table, "score"), [row["score"] for row in expected.slices], atol=1e-4
    )
    assert provenanceOf(table)["models"][0]["performance"] in panel.status.text
