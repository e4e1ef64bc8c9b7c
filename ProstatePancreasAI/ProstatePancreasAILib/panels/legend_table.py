"""A small table that asks what a label map's values mean, with the engine's suggestions filled in."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import qt

from prostate_pancreas_ai.anatomy.legend_presets import LEGEND_PRESETS

from ..logic.legends import rememberedLegend, rememberLegend
from .form import Form, fillTable, plainLabel

_COLUMNS = ["Mask", "Value", "Volume (ml)", "Name"]


class _Row(NamedTuple):
    node: Any
    value: int
    volumeMl: float | None
    name: str


def suggestionIn(error: Exception) -> dict[str, Any] | None:
    return getattr(error, "details", {}).get("suggested_labels")


class LegendTable:
    def __init__(self, form: Form) -> None:
        self._group = form.section("What the values mean")
        self._rows: list[_Row] = []
        self._again: Callable[[], None] = lambda: None
        self.names: list[Any] = []
        self.question = self._group.add("", plainLabel())
        self.table = self._group.table(_COLUMNS, "Such as Pancreas, Tumor, PZ or TZ. An empty name leaves a number.")
        (self.useButton,) = self._group.buttons(
            ("Use these names", "They are remembered for the other masks of this cohort.", self._use)
        )
        self.clear()

    def clear(self) -> None:
        self._show("", [], self._again)

    def ask(self, node: Any, suggestion: dict[str, Any], again: Callable[[], None]) -> None:
        """A preset's other values are listed too, since the cohort's next mask may hold them."""
        rows = [_Row(node, entry["value"], entry["volume_ml"], entry["name"]) for entry in suggestion["values"]]
        present = {row.value for row in rows}
        preset = LEGEND_PRESETS.get(suggestion["labels"].rpartition(":")[2])
        absent = [(value, name) for value, name in preset.names.items() if value not in present] if preset else []
        rows += [_Row(node, value, None, name) for value, name in absent]
        self._show(f"What do the values of {node.GetName()} stand for? Check these suggestions.", rows, again)
        self._group.widget.collapsed = False

    def showRemembered(self, nodes: Iterable[Any], again: Callable[[], None]) -> None:
        """So that an earlier answer is seen, and can be corrected."""
        rows = []
        for node in nodes:
            if node and (legend := rememberedLegend(node)):
                rows += [_Row(node, value, None, name) for value, name in legend.names.items()]
        self._show("Unnamed values were read as you named them:", rows, again)
        self._group.widget.collapsed = True

    def _show(self, question: str, rows: list[_Row], again: Callable[[], None]) -> None:
        self._rows = rows
        self._again = again
        self.question.text = question
        fillTable(self.table, [(row.node.GetName(), row.value, row.volumeMl, "") for row in rows])
        self.names = [qt.QLineEdit(row.name) for row in rows]
        for index, line in enumerate(self.names):
            self.table.setCellWidget(index, len(_COLUMNS) - 1, line)
        self._group.widget.visible = bool(rows)

    def _use(self) -> None:
        for node in {row.node for row in self._rows}:
            typed = zip(self._rows, self.names, strict=True)
            rememberLegend(node, {row.value: line.text for row, line in typed if row.node is node})
        self._again()
