"""A check for desktop Slicer, on a synthetic phantom. It leaves the rest of the scene alone."""

from typing import Any

import slicer

from prostate_pancreas_ai.demo.phantom import prostate_phantom

from .logic import ComparisonLogic, Runtime, SegmentationLogic
from .scene.segmentations import addSegmentationNode
from .scene.volumes import addVolumeNode


def runSelfTest(test: Any) -> None:
    runtime = Runtime()
    if not runtime.isInstalled():
        if not slicer.util.confirmOkCancelDisplay(runtime.consentText()):
            test.fail("The self-test needs the runtime, and its installation was declined.")
        runtime.install().wait()
    scan, drawn = prostate_phantom()
    volume = addVolumeNode(scan, "Synthetic phantom")
    result = SegmentationLogic().run(volume, "prostate")
    test.assertEqual(list(result.node.GetSegmentation().GetSegmentIDs()), ["peripheral_zone", "central_gland"])
    comparison = ComparisonLogic().run(addSegmentationNode(drawn, "Synthetic phantom, as drawn", volume), result.node)
    test.assertGreater(comparison.summary["structures"][-1]["dice"], 0.7)
    test.delayDisplay("The phantom was segmented and compared.")
