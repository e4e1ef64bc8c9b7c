"""Saves a scene with release 0.3.0's own module: a synthetic phantom, segmented and classified.

PYTHONPATH=THAT_RELEASE/ProstatePancreasAI:THAT_RELEASE python Testing/released/make_scene_0_3_0.py
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import slicer

from prostate_pancreas_ai.demo.phantom import prostate_phantom
from Testing.host.application import Host

with TemporaryDirectory() as scratch:
    host = Host(Path(scratch))
    tabs = host.open_module().tabs
    from ProstatePancreasAILib.scene.volumes import addVolumeNode

    tabs.computer.python.currentPath = sys.executable
    scan = prostate_phantom()[0]
    k, j, i = np.indices(scan.array.shape)
    spot = np.sqrt((4.7 * (k - 10)) ** 2 + (j - 130) ** 2 + (i - 98) ** 2) < 9
    adc = np.where(spot, 550, 700 + 1.5 * scan.array).astype(np.int16)
    t2 = addVolumeNode(scan.with_array(np.where(spot, 190, scan.array).astype(np.int16)), "Phantom")
    host.press(tabs.segment, tabs.segment.runButton)
    for selector, sequence, array in ((tabs.classify.adc, "ADC", adc), (tabs.classify.highB, "diffusion", 3e4 / adc)):
        stated = replace(scan.acquisition, sequence=sequence)
        volume = replace(scan.with_array(array.astype(np.int16)), modality="MR", acquisition=stated)
        selector.setCurrentNode(addVolumeNode(volume, sequence))
    tabs.classify.psa.value = 7
    host.press(tabs.classify, tabs.classify.runButton)
    assert not host.dialogs, host.dialogs

    # To keep the file small.
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if node is not t2:
            slicer.mrmlScene.RemoveNode(node)
    slicer.util.updateVolumeFromArray(t2, scan.array // 400 * 400)
    slicer.mrmlScene.WriteToMRB(str(Path(__file__).parent / "0.3.0/scene.mrb"))
    host.close_module()
