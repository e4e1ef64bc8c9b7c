"""What the values of a plain label map mean, as the user said for it or for another mask of its cohort."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import qt

from prostate_pancreas_ai.anatomy.legend import Legend, legend_of
from prostate_pancreas_ai.anatomy.legend_files import legend_beside
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation

from ..scene.frames import WORLD, Frame
from ..scene.lesions import withListedLesions
from ..scene.segmentations import keptFromNode

_ATTRIBUTE = "ProstatePancreasAI.Legend"


def _fileOf(node: Any) -> Path | None:
    storage = node.GetStorageNode()
    name = storage.GetFileName() if storage else None
    return Path(name) if name else None


def _cohortSetting(node: Any) -> str | None:
    """A cohort's files differ only in a case's number, in their own name or their folder's. reader1 is no case."""
    file = _fileOf(node)
    if file is None:
        return None
    pattern = re.sub(r"\d{2,}", "", f"{file.parent.name}/{file.name}")
    # A hash, since paths may name patients.
    digest = hashlib.sha256(f"{file.parent.parent}/{pattern}".encode(errors="replace")).hexdigest()
    return f"ProstatePancreasAI/Legends/{digest[:16]}"


def rememberLegend(node: Any, names: dict[int, str]) -> None:
    """For this node, and for the cohort of its file. Without any name, the legend is forgotten."""
    stored = json.dumps({value: name.strip() for value, name in names.items() if name.strip()})
    node.SetAttribute(_ATTRIBUTE, stored)
    if setting := _cohortSetting(node):
        qt.QSettings().setValue(setting, stored)


def rememberedLegend(node: Any) -> Legend | None:
    setting = _cohortSetting(node)
    stored = node.GetAttribute(_ATTRIBUTE) or (qt.QSettings().value(setting) if setting else None)
    names = json.loads(str(stored or "{}"))
    return legend_of(names.items()) if names else None


def exportNamed(node: Any, path: Path, frame: Frame = WORLD, lesions: Any = None) -> Path:
    """The node stays as it is. Segments that have names of their own keep them."""
    mask = keptFromNode(node, frame)
    file = _fileOf(node)
    if all(segment.is_unnamed for segment in mask.segments):
        legend = rememberedLegend(node) or (legend_beside(file) if file else None)
        mask = mask.with_legend(legend) if legend else mask
    write_segmentation(withListedLesions(mask, lesions, frame), path)
    return path
