"""Grey levels at which a scan can be read. What the user has set stays."""

from typing import Any

import slicer

from prostate_pancreas_ai.imaging.checks.suitability import has_hounsfield_units
from prostate_pancreas_ai.review.workflow.sequences import window_of

from .frames import Frame
from .headers import headerOf
from .volumes import volumeFromNode

_ATTRIBUTE = "ProstatePancreasAI.Windowed"


def _isGrey(node: Any) -> bool:
    return node.GetImageData() is not None and node.GetImageData().GetNumberOfScalarComponents() == 1


def isCt(node: Any) -> bool:
    if modality := headerOf(node)[0]:
        return modality == "CT"
    return _isGrey(node) and has_hounsfield_units(slicer.util.arrayFromVolume(node))


def setWindowOnce(node: Any, sequence: str) -> None:
    display = node.GetDisplayNode()
    if display is not None and _isGrey(node) and not node.GetAttribute(_ATTRIBUTE):
        node.SetAttribute(_ATTRIBUTE, sequence)
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(*window_of(sequence, volumeFromNode(node, Frame.of(node))))


def showSoftTissue(node: Any) -> None:
    """Slicer's automatic window spans air to bone, and the pancreas then looks like its neighbours."""
    if node.GetDisplayNode() is not None and node.GetDisplayNode().GetAutoWindowLevel() and isCt(node):
        setWindowOnce(node, "ct")
