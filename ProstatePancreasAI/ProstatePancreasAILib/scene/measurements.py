"""Measurements in the scene: two tables, and the diameters as Markups lines. They are renewed in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer

from prostate_pancreas_ai.anatomy.structures import STRUCTURES
from prostate_pancreas_ai.imaging.volume import swap_lps_ras
from prostate_pancreas_ai.measure.dictionary import COLUMNS

from .frames import Frame, addNode
from .markups import addMarkupsNode
from .provenance import recordProvenance
from .tables import fillTableNode

_TABLES = {"structures": "ProstatePancreasAI.Structures", "lesions": "ProstatePancreasAI.Lesions"}
_LINES = "ProstatePancreasAI.Diameters"
_LESION_LINES = {"longest_axial": "long", "short_axis": "short"}
_MOST_LESIONS_WITH_LINES = 10
_GLAND_COLOR = (0.94, 0.89, 0.26)


def tableOf(mask: Any, kind: str) -> Any:
    """The mask's table of "structures" or "lesions", if it has been measured."""
    return mask.GetNodeReference(_TABLES[kind])


def linesOf(mask: Any) -> list[Any]:
    lines = (mask.GetNthNodeReference(_LINES, index) for index in range(mask.GetNumberOfNodeReferences(_LINES)))
    return list(filter(None, lines))


def showOnlyLines(mask: Any) -> None:
    """Those of other masks may be another patient's."""
    for kind in ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"):
        for other in slicer.util.getNodesByClass(kind):
            for line in linesOf(other):
                line.SetDisplayVisibility(other is mask)


def toWorld(frame: Frame, lps: Sequence[float]) -> list[float]:
    """A position that the engine gave, in world RAS."""
    ras = (swap_lps_ras(np.eye(4)) @ [*lps, 1])[:3]
    return list(frame.transformFrom(None).GetInverse().TransformPoint(*ras))


def _wantedLines(summary: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Each line's ends and colour, by its name."""
    wanted = {COLUMNS[f"{name}_mm"].title: (ends, _GLAND_COLOR) for name, ends in summary["lines_lps"].items()}
    for lesion in summary["lesions"][:_MOST_LESIONS_WITH_LINES]:
        for name, word in _LESION_LINES.items():
            if ends := lesion["lines_lps"].get(name):
                wanted[f"{lesion['name']} {word}"] = ends, STRUCTURES["tumor"].color
    return wanted


def _newLine(name: str, color: tuple[float, float, float]) -> Any:
    line = addMarkupsNode("vtkMRMLMarkupsLineNode", name, color)
    line.SetName(name)
    # A line that could be dragged would no longer be what the table says.
    line.SetLocked(True)
    line.GetDisplayNode().SetGlyphScale(1.0)
    # A lesion's two labels would cover it and each other. The table has the lengths.
    line.GetDisplayNode().SetPropertiesLabelVisibility(False)
    line.GetDisplayNode().SetVisibility3D(False)
    return line


def _renewLines(mask: Any, summary: Mapping[str, Any], frame: Frame) -> list[Any]:
    """A line that the user has unlocked is theirs, and stays as it is."""
    earlier, lines = {line.GetName(): line for line in linesOf(mask) if line.GetLocked()}, []
    for name, (ends, color) in _wantedLines(summary).items():
        line = earlier.pop(name, None) or _newLine(name, color)
        frame.adopt(line)
        slicer.util.updateMarkupsControlPointsFromArray(line, np.array([toWorld(frame, end) for end in ends]), True)
        lines.append(line)
    for line in earlier.values():
        slicer.mrmlScene.RemoveNode(line)
    mask.RemoveNodeReferenceIDs(_LINES)
    for line in lines:
        mask.AddNodeReferenceID(_LINES, line.GetID())
    return lines


def renewMeasurements(mask: Any, summary: dict[str, Any], frame: Frame) -> dict[str, Any]:
    """Returns the tables "structures" and "lesions", and the list "lines"."""
    nodes: dict[str, Any] = {}
    patient = {name: value for name, value in summary.items() if name in COLUMNS and name != "cut_off"}
    # The first structure is the whole organ, so the patient's figures stand in its row.
    rows = {
        "structures": [one | ({} if at else patient) for at, one in enumerate(summary["structures"])],
        "lesions": summary["lesions"],
    }
    for kind, role in _TABLES.items():
        nodes[kind] = table = tableOf(mask, kind) or addNode("vtkMRMLTableNode", f"{mask.GetName()} {kind}")
        mask.SetNodeReferenceID(role, table.GetID())
        fillTableNode(table, rows[kind])
        for name in filter(COLUMNS.__contains__, map(table.GetColumnName, range(table.GetNumberOfColumns()))):
            table.SetColumnUnitLabel(name, COLUMNS[name].unit)
            table.SetColumnDescription(name, COLUMNS[name].meaning)
        table.SetLocked(True)
        recordProvenance(table, {name: summary[name] for name in ("software", "models", "notes")})
    return nodes | {"lines": _renewLines(mask, summary, frame)}
