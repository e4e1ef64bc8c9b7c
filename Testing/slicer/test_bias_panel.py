import numpy as np
import pytest
import slicer

from ProstatePancreasAILib.scene.provenance import provenanceOf
from Testing.host.actions import move, nodes, shift


@pytest.mark.parametrize(
    ("method", "made"), [("n4", ["corrected", "field"]), ("hadamard", ["corrected", "field", "uncertainty"])]
)
def test_new_volumes_sit_on_the_input_and_the_corrected_one_goes_on_to_the_other_panels(
    host, tabs, volume, phantom, method, made
):
    transform, panel = move(volume, shift(20, 0, 5)), tabs.bias
    panel.method.currentIndex, panel.n4["levels"].value = panel.method.findData(method), 1
    host.press(panel, panel.runButton)
    _, corrected, field, *_ = volumes = nodes("ScalarVolume")
    assert [node.GetName() for node in volumes[1:]] == [f"Phantom {name}" for name in made]
    assert np.allclose(
        slicer.util.arrayFromVolume(corrected) * slicer.util.arrayFromVolume(field), phantom[0].array, rtol=1e-4
    )
    assert np.array_equal(slicer.util.arrayFromVolume(volume), phantom[0].array)
    assert corrected.GetParentTransformNode() is transform and corrected.GetOrigin() == pytest.approx(
        volume.GetOrigin(), abs=1e-6
    )
    assert provenanceOf(corrected)["method"] == method and tabs.segment.volume.currentNode() is corrected
