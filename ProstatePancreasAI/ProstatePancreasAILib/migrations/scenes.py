"""Scenes of earlier releases into today's."""

from typing import Any

import slicer

from ..scene.case import MASK
from ..scene.exams import setRole
from ..scene.lesions import lesionsOf, makeLesionsOf, markUnderThreshold
from ..scene.provenance import provenanceOf
from ..scene.segmentations import referenceVolume
from ..scene.snapshots import keepIfUnedited

FORMAT_VERSION = "2"
# Up to 0.3.0, each tab had a mask of its own.
_MASKS_OF_THE_TABS = ("Measure.Mask", "Segment.Result", "Assist.Segmentation", "Classify.Mask")


def upgradeScene(parameters: Any) -> None:
    if parameters.GetParameter("FormatVersion") == "1":
        _joinTheTabs(parameters)
    parameters.SetParameter("FormatVersion", FORMAT_VERSION)


def _joinTheTabs(parameters: Any) -> None:
    if mask := next(filter(None, map(parameters.GetNodeReference, _MASKS_OF_THE_TABS)), None):
        parameters.SetNodeReferenceID(MASK, mask.GetID())
        setRole(mask, "mask")
    for key in _MASKS_OF_THE_TABS:
        parameters.RemoveNodeReferenceIDs(key)
    for node in reversed(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")):
        made = provenanceOf(node)
        rows = made.get("findings") or made.get("candidates")
        if rows and referenceVolume(node) and lesionsOf(referenceVolume(node)) is None:
            makeLesionsOf(node)
            markUnderThreshold(node, made)
        else:
            keepIfUnedited(node)
