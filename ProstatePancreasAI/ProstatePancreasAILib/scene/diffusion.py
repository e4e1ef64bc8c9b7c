"""The ADC and high b as they are measured: moved onto the T2. The user's own volumes stay where they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.checks.one_exam import register_diffusion
from prostate_pancreas_ai.imaging.volume import Volume, to_axial

from .exams import joinExam
from .frames import Frame, addNode
from .provenance import recordProvenance
from .segmentations import referenceVolume, segmentationFromNode
from .volumes import volumeFromNode

_PLACED = "ProstatePancreasAI.Placed"
_MOVED = "ProstatePancreasAI.Registered"
_UNSEEN_MM = 1


def markPlaced(node: Any) -> None:
    """It has been through the registration already."""
    node.SetAttribute(_PLACED, "1")


def _movedCopy(node: Any, moved: Volume, frame: Frame) -> Any:
    """It shares the node's voxels, and is renewed in place."""
    copy = node.GetNodeReference(_MOVED)
    if copy is None:
        copy = addNode("vtkMRMLScalarVolumeNode", f"{node.GetName()} registered")
        recordProvenance(copy, {"registered": True})
        joinExam(copy, node)
        copy.CreateDefaultDisplayNodes()
        node.SetNodeReferenceID(_MOVED, copy.GetID())
    copy.SetAndObserveImageData(node.GetImageData())
    copy.SetIJKToRASMatrix(frame.ijkToRas(moved.affine))
    frame.adopt(copy)
    if (display := node.GetDisplayNode()) and not display.GetAutoWindowLevel():
        copy.GetDisplayNode().SetAutoWindowLevel(False)
        copy.GetDisplayNode().SetWindowLevel(display.GetWindow(), display.GetLevel())
    return copy


def asRegistered(scan: Any, diffusion: Sequence[Any], masks: Sequence[Any]) -> Sequence[Any]:
    """The first of `masks` has the gland. As in Measure, a mask that was drawn on the diffusion keeps that in place."""
    isDrawnOn = any(referenceVolume(mask) in diffusion for mask in masks if mask is not None)
    if not diffusion or masks[0] is None or isDrawnOn or diffusion[0].GetAttribute(_PLACED):
        return diffusion
    try:
        frame = Frame.of(scan)
        t2 = to_axial(volumeFromNode(scan, frame))
        frames = [frame.beside(node) for node in diffusion]
        adc, highB = given = list(map(volumeFromNode, diffusion, frames))
        gland = on_grid(segmentationFromNode(masks[0], frame), t2.grid).mask().on(t2.grid)
        moved = register_diffusion(t2, adc, highB, t2.with_array(gland))
    except InputError:
        return diffusion
    return [
        node if np.allclose(before.affine, after.affine, atol=_UNSEEN_MM) else _movedCopy(node, after, own)
        for node, before, after, own in zip(diffusion, given, (moved.adc, moved.high_b or highB), frames, strict=True)
    ]
