"""Table and plot nodes."""

import math
from typing import Any

import slicer
import vtk

from prostate_pancreas_ai.core.table import inert

from .frames import addNode

_BY_SLICE = ("superior_mm", "Slice position (mm, superior)")
_LINE_COLORS = ((0.0, 0.45, 0.7), (0.9, 0.62, 0.0), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65), (0.84, 0.37, 0.0))


def addTableNode(name: str, rows: list[dict[str, Any]]) -> Any:
    return fillTableNode(addNode("vtkMRMLTableNode", name), rows)


def fillTableNode(node: Any, rows: list[dict[str, Any]]) -> Any:
    """Replace what it holds. Lists and nested entries are left out. An undefined number is NaN."""
    node.RemoveAllColumns()
    nested = {key for row in rows for key, value in row.items() if isinstance(value, list | dict)}
    for column in dict.fromkeys(key for row in rows for key in row if key not in nested):
        values = [row.get(column) for row in rows]
        isText = any(isinstance(value, str) for value in values)
        array = vtk.vtkStringArray() if isText else vtk.vtkDoubleArray()
        array.SetName(column)
        for value in values:
            array.InsertNextValue(inert(value or "") if isText else math.nan if value is None else value)
        node.AddColumn(array)
    node.SetUseColumnTitleAsColumnHeader(True)
    return node


def addPlotNode(
    name: str,
    lines: dict[str, list[dict[str, Any]]],
    column: str,
    title: str,
    along: tuple[str, str] = _BY_SLICE,
    top: float | None = 1,
) -> Any:
    """One line for each list of rows. `along` is the column and the title of the x axis."""
    chart = addNode("vtkMRMLPlotChartNode", name)
    chart.SetXAxisTitle(along[1])
    chart.SetYAxisTitle(title)
    chart.SetYAxisRangeAuto(top is None)
    chart.SetYAxisRange(0, 1.05 * (top or 1))
    setPlotLines(chart, lines, column, along[0])
    return chart


def setPlotLines(chart: Any, lines: dict[str, list[dict[str, Any]]], column: str, along: str) -> None:
    """Replace the chart's lines. A single line is named in the title, as a legend would cover some of it."""
    for series in [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]:
        for node in filter(None, (series, series and series.GetTableNode())):
            slicer.mrmlScene.RemoveNode(node)
    chart.RemoveAllPlotSeriesNodeIDs()
    lines = {label: rows for label, rows in lines.items() if rows}
    chart.SetLegendVisibility(len(lines) > 1)
    chart.SetTitle(next(iter(lines)) if len(lines) == 1 else "")
    for index, (label, rows) in enumerate(lines.items()):
        series = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", label)
        series.SetAndObserveTableNodeID(addTableNode(f"{chart.GetName()} (data)", rows).GetID())
        series.SetXColumnName(along)
        series.SetYColumnName(column)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetColor(*_LINE_COLORS[index % len(_LINE_COLORS)])
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
