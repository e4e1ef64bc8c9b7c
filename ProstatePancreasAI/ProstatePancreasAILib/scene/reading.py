"""The nodes of a case under review: its scans, and others' outlines."""

from dataclasses import replace
from typing import Any

from prostate_pancreas_ai.anatomy.structures import Color
from prostate_pancreas_ai.imaging.segments import Segmentation
from prostate_pancreas_ai.imaging.volume import Volume

from .grey_levels import setWindowOnce
from .segmentations import addSegmentationNode
from .volumes import addVolumeNode

_BLIND = "ProstatePancreasAI.Blind"


def setBlind(scan: Any, blind: bool) -> None:
    scan.SetAttribute(_BLIND, "1" if blind else "")


def isBlind(scan: Any) -> bool:
    """No tab may then show what a model makes of it."""
    return scan is not None and bool(scan.GetAttribute(_BLIND))


def addSequenceNode(volume: Volume, sequence: str, name: str) -> Any:
    node = addVolumeNode(volume, name)
    setWindowOnce(node, sequence)
    return node


def addOutlines(mask: Segmentation, name: str, volume: Any, color: Color | None = None) -> Any:
    segments = (replace(segment, color=color or segment.color) for segment in mask.coded().segments)
    node = addSegmentationNode(replace(mask, segments=tuple(segments)), name, volume, surface=False)
    node.GetDisplayNode().SetVisibility2DFill(False)
    node.GetDisplayNode().SetSliceIntersectionThickness(2 if color else 1)
    return node
