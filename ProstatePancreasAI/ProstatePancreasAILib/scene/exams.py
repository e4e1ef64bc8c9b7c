"""Which volumes belong to one exam, and which of them is its T2, ADC and high b."""

import hashlib
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from prostate_pancreas_ai.core.hybrid_names import TISSUE_MAPS
from prostate_pancreas_ai.imaging.sequences import b_value_named, sequence_named

from .frames import matrixFrom
from .headers import headerOf
from .provenance import provenanceOf
from .segmentations import referenceVolume

_ATTRIBUTE = "ProstatePancreasAI.Exam"
_SEQUENCE_WORD = re.compile(r"(?i)(?<![a-z0-9])(t2w?|adc|hbv|dwi|high.?b|b\d{3,4})(?![a-z0-9])")
_ROLE = "ProstatePancreasAI.Role"
_MOST_LABELS = 30


def _fileOf(volume: Any) -> Path | None:
    name = volume.GetStorageNode() and volume.GetStorageNode().GetFileName()
    return Path(name) if name else None


def _findExam(volume: Any) -> str:
    if study := headerOf(volume)[1].origin.exam:
        return study
    file = _fileOf(volume)
    if file is None:
        return uuid.uuid4().hex
    # Files in one folder whose names differ only in the sequence, as in 007_t2w and 007_adc.
    name = _SEQUENCE_WORD.sub("", file.name)
    return hashlib.sha256(f"{file.parent}/{name}".encode(errors="replace")).hexdigest()[:16]


def examOf(node: Any) -> str | None:
    """Equal for the scans of one exam and what was made from them. None where that is not known."""
    if node is not None and node.IsA("vtkMRMLSegmentationNode"):
        node = referenceVolume(node)
    if node is None or node.GetClassName() != "vtkMRMLScalarVolumeNode":
        return None
    if not node.GetAttribute(_ATTRIBUTE):
        node.SetAttribute(_ATTRIBUTE, _findExam(node))
    return node.GetAttribute(_ATTRIBUTE)


def joinExam(made: Any, source: Any) -> None:
    made.SetAttribute(_ATTRIBUTE, examOf(source))


def startExam(volume: Any) -> None:
    """It shares nothing with what else is in the scene, not even with a copy of the same study."""
    volume.SetAttribute(_ATTRIBUTE, uuid.uuid4().hex)


def _withRole(role: str, exam: str | None) -> list[Any]:
    masks = slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if exam else []
    return [node for node in masks if node.GetAttribute(_ROLE) == role and examOf(node) == exam]


def newestWithRole(role: str, scan: Any) -> Any:
    """The segmentation that is the "mask" or the "lesions" of the scan's exam."""
    return next(reversed(_withRole(role, examOf(scan))), None)


def setRole(node: Any, role: str) -> None:
    """A node keeps the role that it has."""
    if not node.GetAttribute(_ROLE):
        for other in _withRole(role, examOf(node)):
            other.RemoveAttribute(_ROLE)
        node.SetAttribute(_ROLE, role)


def sequenceOf(volume: Any) -> str | None:
    return headerOf(volume)[1].sequence or sequence_named(volume.GetName())


def _isAxial(volume: Any) -> bool:
    axes = matrixFrom(volume.GetIJKToRASMatrix)[:3, :3]
    thickest = max(reversed(axes.T), key=lambda axis: round(np.linalg.norm(axis), 3))
    return bool(np.abs(thickest).argmax() == 2)


def _suitability(volume: Any) -> int:
    """0 for a mask, a map or a further sequence; most for an axial T2."""
    sequence, isMap = sequenceOf(volume), any(name in volume.GetName() for name in TISSUE_MAPS)
    if isMap or sequence not in (None, "T2") or np.ptp(volume.GetImageData().GetScalarRange()) <= _MOST_LABELS:
        return 0
    return 1 + _isAxial(volume) + (sequence == "T2")


def mainScanAmong(loaded: Sequence[Any], current: Any) -> Any:
    """The newly loaded volume to work on, or None to stay with `current`."""
    scans = [node for node in loaded if not provenanceOf(node)]
    if current is not None and current.GetImageData() is not None:
        exam, rival = examOf(current), _suitability(current)
        scans = [node for node in scans if _suitability(node) > (rival if examOf(node) == exam else 0)]
    return max(reversed(scans), key=_suitability, default=None)


def sequenceBeside(scan: Any, sequence: str, volumes: Sequence[Any]) -> Any:
    """The exam's ADC, or its diffusion image of the highest b. None if there are several to choose from."""
    found = [
        node
        for node in volumes
        if node is not scan and node.GetImageData() is not None and not provenanceOf(node)
        if examOf(node) == examOf(scan) and sequenceOf(node) == sequence
    ]
    values = [headerOf(node)[1].b_value or b_value_named(node.GetName()) for node in found]
    if sequence == "diffusion" and found and None not in values:
        highest = max(value or 0 for value in values)
        found = [node for node, value in zip(found, values, strict=True) if value == highest]
    return found[0] if len(found) == 1 else None
