"""The case's lesions as a table. Classify, Measure and Review each show this same list."""

from collections.abc import Callable
from typing import Any

import qt

from prostate_pancreas_ai.imaging.decisions import UNDER_THRESHOLD
from prostate_pancreas_ai.measure.reader_lesions import PIRADS_SCORES

from ..scene.case import Selection
from ..scene.editor import openInEditor
from ..scene.lesions import ListedLesion, decideLesion, scoreLesion
from ..scene.views import jumpSlices
from .form import Form, fillTable, setAvailable, setChoices
from .settings import Settings

Guard = Callable[[Callable[[], Any]], Callable[[], None]]
_COLUMNS = ["Keep", "Lesion", "ml", "AI score", "PI-RADS"]
_PIRADS = {"": "Not scored"} | {str(score): str(score) for score in PIRADS_SCORES}


def _score(entry: ListedLesion) -> str:
    if entry.lesion.score is None:
        return ""
    return f"{entry.lesion.score:.2f}{', low' if entry.decision == UNDER_THRESHOLD else ''}"


class LesionList:
    def __init__(self, form: Form, settings: Settings, guard: Guard) -> None:
        self.widget = form.widget
        self._settings = settings
        self._case = settings.case
        self._guard = guard
        self.listed: list[ListedLesion] = []
        self.keepBoxes: list[Any] = []
        self.piradsBoxes: list[Any] = []
        self.table = form.table(_COLUMNS, "Click a lesion to go there. Low: under the model's threshold.")
        self.table.connect("cellClicked(int,int)", guard(lambda: self.goTo(self.table.currentRow())))
        self.addButton, self.redrawButton = form.buttons(
            ("Add lesion", "Draw a new one in the Segment Editor, with Assist or any other tool.", self.add),
            ("Redraw", "Correct the selected lesion in the Segment Editor.", self.redraw),
        )
        settings.onCaseChanged.append(self.show)
        self.show()

    def _selectedRow(self) -> int | None:
        selected = self._case.selected
        return next((row for row, entry in enumerate(self.listed) if entry[:2] == selected), None)

    def _addControls(self, row: int) -> None:
        keep, pirads = qt.QCheckBox(), qt.QComboBox()
        keep.toolTip = "Only kept lesions are measured, saved and exported."
        pirads.toolTip = "Your own score."
        setChoices(pirads, _PIRADS)
        keep.connect("clicked()", self._guard(lambda: self.decide(row, keep.checked)))
        pirads.connect("activated(int)", self._guard(lambda: self.score(row, pirads.currentIndex or None)))
        self.table.setCellWidget(row, 0, keep)
        self.table.setCellWidget(row, len(_COLUMNS) - 1, pirads)
        self.keepBoxes.append(keep)
        self.piradsBoxes.append(pirads)

    def show(self) -> None:
        self.listed = self._settings.listedLesions
        del self.keepBoxes[len(self.listed) :], self.piradsBoxes[len(self.listed) :]
        fillTable(self.table, [("", one.lesion.name, one.lesion.volume_ml, _score(one), "") for one in self.listed])
        self.table.setColumnHidden(len(_COLUMNS) - 1, bool(self.listed) and not self._case.target.has_zones)
        selected = self._selectedRow()
        for row, entry in enumerate(self.listed):
            if row == len(self.keepBoxes):
                self._addControls(row)
            self.keepBoxes[row].checked = entry.isKept
            self.piradsBoxes[row].currentIndex = entry.pirads or 0
            if not entry.isKept and entry.node.GetDisplayNode():
                entry.node.GetDisplayNode().SetSegmentVisibility(entry.segmentId, row == selected)
        self.table.clearSelection()
        if selected is not None:
            self.table.selectRow(selected)
        setAvailable(self.addButton, "" if self._case.scan else "Load a scan first.")
        setAvailable(self.redrawButton, "Click on a lesion first." if selected is None else "")
        self.redrawButton.visible = bool(self.listed)

    def goTo(self, row: int) -> None:
        """It becomes the segment that every tool and key acts on."""
        entry = self.listed[row]
        self._case.select(Selection(entry.node, entry.segmentId))
        entry.node.SetDisplayVisibility(True)
        if entry.lesion.mask.count:
            jumpSlices(entry.lesion.position.tolist(), self._case.frame)
        self._settings.caseChanged()

    def decide(self, row: int, keep: bool) -> None:
        decideLesion(self.listed[row], keep)
        self._settings.caseChanged()

    def score(self, row: int, pirads: int | None) -> None:
        scoreLesion(self.listed[row], pirads)
        self._settings.caseChanged()

    def add(self) -> None:
        added = self._case.addLesion()
        self._case.showMasks()
        self._settings.caseChanged()
        openInEditor(*added, self._case.scan)

    def redraw(self) -> None:
        if (row := self._selectedRow()) is not None:
            # Nobody redraws a lesion in order to have it left out.
            self.decide(row, True)
            self.goTo(row)
            openInEditor(*self._case.selected, self._case.scan)
