"""Labelled controls, each with a tooltip and a place in the scene's settings."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ctk
import qt
import slicer

from .settings import Settings

VOLUMES = ("vtkMRMLScalarVolumeNode",)
SEGMENTATIONS = ("vtkMRMLSegmentationNode",)
MASKS = (*SEGMENTATIONS, "vtkMRMLLabelMapVolumeNode")
BOXES = ("vtkMRMLMarkupsROINode",)
POINTS = ("vtkMRMLMarkupsFiducialNode",)

# An emptied path field emits only the second.
PATH_SIGNALS = ("currentPathChanged(QString)", "validInputChanged(bool)")
_MOST_ROWS_SHOWN = 8
_MAIN_BUTTON = """
QPushButton { font-weight: bold; padding: 7px; }
QPushButton:enabled { color: white; background: #1f6fb2; border: none; border-radius: 3px; }
QPushButton:hover { background: #2a82cc; }
QPushButton:pressed { background: #185a91; }
"""


def plainLabel() -> Any:
    """Names and messages come from users' files, so they are never read as markup."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return label


def fillTable(table: Any, rows: Sequence[Sequence[Any]], headings: Sequence[str] | None = None) -> None:
    if headings is not None:
        table.columnCount = len(headings)
        table.setHorizontalHeaderLabels(list(headings))
    table.rowCount = len(rows)
    for row, values in enumerate(rows):
        for column, value in enumerate(values):
            text = "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
            table.setItem(row, column, qt.QTableWidgetItem(text))
    # Only setting it anew makes the last column fill the table again.
    table.horizontalHeader().stretchLastSection = False
    table.resizeColumnsToContents()
    table.horizontalHeader().stretchLastSection = True
    # Left to its layout, a table in Slicer's scrolling panel shrinks to one row. One more is for the scroll bar.
    height = (min(len(rows), _MOST_ROWS_SHOWN) + 1.7) * table.verticalHeader().defaultSectionSize
    table.minimumHeight = table.maximumHeight = round(height)
    table.visible = bool(rows)


def fillTableWithHeadings(table: Any, rows: Sequence[Sequence[Any]]) -> None:
    """They are the first of the rows, if there are any."""
    fillTable(table, rows[1:], rows[0] if rows else [])


def scrollTo(widget: Any, marginPixels: int) -> None:
    """In the module's panel, once that has been laid out anew."""
    slicer.app.sendPostedEvents()
    holder = widget.parentWidget()
    while holder is not None and not holder.inherits("QScrollArea"):
        holder = holder.parentWidget()
    if holder is not None:
        holder.ensureWidgetVisible(widget, 0, marginPixels)


def setChoices(box: Any, options: dict[str, str]) -> None:
    """Replace a list's entries, keeping the choice if it is still there."""
    chosen = box.currentData
    box.blockSignals(True)
    box.clear()
    for value, text in options.items():
        box.addItem(text, value)
    box.currentIndex = max(box.findData(chosen), 0) if chosen is not None else 0
    box.blockSignals(False)


def setAvailable(button: Any, reasonWhyNot: str) -> None:
    """A disabled button's tooltip says why it is disabled."""
    if reasonWhyNot:
        # Qt would pass the focus on, and scroll the panel to wherever that is.
        button.clearFocus()
    button.enabled = not reasonWhyNot
    button.toolTip = reasonWhyNot or button.statusTip


class Form:
    def __init__(
        self, parent: Any, settings: Settings, guard: Callable[[Callable[[], Any]], Callable[[], None]]
    ) -> None:
        self.widget, self.layout, self._settings, self._guard = parent, qt.QFormLayout(parent), settings, guard
        self.layout.fieldGrowthPolicy = qt.QFormLayout.AllNonFixedFieldsGrow

    def add(self, label: str, widget: Any, tip: str = "") -> Any:
        widget.toolTip = tip
        self.layout.addRow(*([f"{label}:"] if label else []), widget)
        return widget

    def group(self) -> "Form":
        """Rows that are shown and hidden together."""
        form = Form(self.add("", qt.QWidget()), self._settings, self._guard)
        form.layout.setContentsMargins(0, 0, 0, 0)
        return form

    def section(self, title: str, collapsed: bool = True) -> "Form":
        box = ctk.ctkCollapsibleButton()
        box.text = title
        form = Form(self.add("", box), self._settings, self._guard)
        box.collapsed = collapsed
        return form

    def node(self, label: str, key: str, types: Iterable[str], tip: str, none: str = "Choose") -> Any:
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = list(types)
        selector.showChildNodeTypes = selector.removeEnabled = selector.addEnabled = False
        selector.noneEnabled, selector.noneDisplay = True, none
        selector.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        selector.setMRMLScene(slicer.mrmlScene)
        self._settings.bindNode(key, selector)
        return self.add(label, selector, tip)

    def choice(self, label: str, key: str, options: dict[str, str], tip: str) -> Any:
        box = qt.QComboBox()
        box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        setChoices(box, options)
        if key:
            self._settings.bindChoice(key, box)
        return self.add(label, box, tip)

    def number(
        self,
        label: str,
        key: str,
        value: float,
        limits: tuple[float, float],
        step: float,
        tip: str,
        atMinimum: str = "",
    ) -> Any:
        box = qt.QDoubleSpinBox()
        box.setRange(*limits)
        box.decimals = 0 if step >= 1 else 2
        box.singleStep, box.value, box.specialValueText = step, value, atMinimum
        self._settings.bindText(
            key, box, ["valueChanged(double)"], lambda: box.value, lambda text: box.setValue(float(text))
        )
        return self.add(label, box, tip)

    def flag(self, text: str, key: str, tip: str, checked: bool = False) -> Any:
        box = qt.QCheckBox(text)
        box.checked = checked
        self._settings.bindText(
            key, box, ["toggled(bool)"], lambda: box.checked, lambda value: box.setChecked(value == "True")
        )
        return self.add("", box, tip)

    def text(self, label: str, key: str, tip: str, example: str = "") -> Any:
        line = qt.QLineEdit()
        line.placeholderText = example
        if key:
            self._settings.bindText(key, line, ["textChanged(QString)"], lambda: line.text, line.setText)
        return self.add(label, line, tip)

    def path(self, label: str, key: str, tip: str, folder: bool) -> Any:
        line = ctk.ctkPathLineEdit()
        line.filters = ctk.ctkPathLineEdit.Dirs if folder else ctk.ctkPathLineEdit.Files
        line.showHistoryButton = False
        line.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
        if key:
            self._settings.bindText(key, line, PATH_SIGNALS, lambda: line.currentPath, line.setCurrentPath)
        return self.add(label, line, tip)

    def buttons(self, *described: tuple[str, str, Callable[[], Any]]) -> list[Any]:
        """One row of (text, tooltip, action)."""
        row, made = qt.QHBoxLayout(), []
        for text, tip, action in described:
            button = qt.QPushButton(text)
            button.toolTip = button.statusTip = tip
            button.connect("clicked()", self._guard(action))
            row.addWidget(button)
            made.append(button)
        self.layout.addRow(row)
        return made

    def mainButton(self, text: str, tip: str, action: Callable[[], Any]) -> Any:
        """The one thing that a tab is for."""
        (button,) = self.buttons((text, tip, action))
        button.styleSheet = _MAIN_BUTTON
        return button

    def table(self, columns: list[str], tip: str) -> Any:
        table = qt.QTableWidget()
        table.columnCount = len(columns)
        table.setHorizontalHeaderLabels(columns)
        table.editTriggers = qt.QTableWidget.NoEditTriggers
        table.selectionBehavior, table.selectionMode = qt.QTableWidget.SelectRows, qt.QTableWidget.SingleSelection
        table.verticalHeader().visible = table.visible = False
        table.horizontalHeader().stretchLastSection = True
        table.horizontalHeader().defaultAlignment = qt.Qt.AlignLeft | qt.Qt.AlignVCenter
        table.wordWrap = False
        return self.add("", table, tip)
