"""The parts of the Review tab that follow the open case: its lesions, the study's fields and the table of cases."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import qt

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.measure.reader_lesions import PIRADS_SCORES
from prostate_pancreas_ai.review.stored.protocol import Answers, Field

from ..logic.review_case import ListedLesion, OpenCase
from ..scene.views import jumpSlices
from .form import Form, fillTable, plainLabel, setAvailable, setChoices

Guard = Callable[[Callable[[], Any]], Callable[[], None]]
_PIRADS = {"": "Not scored"} | {str(score): str(score) for score in PIRADS_SCORES}


class LesionList:
    def __init__(self, form: Form, guard: Guard, edit: Callable[[Any, str], None]) -> None:
        """`edit` opens a node's segment in the Segment Editor."""
        self.widget = form.widget
        self._edit = edit
        self._case: Any = None
        self._listed: list[ListedLesion] = []
        self._edits = 0
        self.table = form.table(["Lesion", "Volume (ml)", "AI score", "PI-RADS"], "Click a lesion to go there.")
        self.table.connect("cellClicked(int,int)", guard(self.goToSelected))
        self.table.connect("itemSelectionChanged()", self._showScore)
        self.pirads = form.choice("PI-RADS", "", _PIRADS, "Of the selected lesion.")
        self.pirads.connect("activated(int)", guard(self.score))
        self.addButton, self.redrawButton, self.deleteButton = form.buttons(
            ("Add lesion", "Draw a new lesion in the Segment Editor.", self.add),
            ("Redraw", "Correct the selected lesion. One that you leave alone is kept.", self.redraw),
            ("Delete", "It is no lesion. Undo in the Segment Editor brings it back.", self.delete),
        )
        self.show(None)

    @property
    def selected(self) -> ListedLesion | None:
        row = self.table.currentRow()
        return self._listed[row] if 0 <= row < len(self._listed) else None

    def show(self, case: OpenCase | None, segmentId: str = "") -> None:
        segmentId = segmentId or (self.selected.segmentId if case is self._case and self.selected else "")
        self._case = case
        self._listed = case.listLesions() if case else []
        self._edits = case.edits if case else 0
        self.widget.visible = bool(case and case.hasZones)
        fillTable(
            self.table, [(lesion.name, lesion.volume_ml, lesion.score, pirads) for _, lesion, pirads in self._listed]
        )
        if self._listed:
            self.table.selectRow(
                next((row for row, listed in enumerate(self._listed) if listed.segmentId == segmentId), 0)
            )
        self._showScore()

    def followEdits(self) -> None:
        if self._case is not None and self._edits != self._case.edits:
            self.show(self._case)

    def _showScore(self) -> None:
        self.pirads.enabled = self.selected is not None
        for button in (self.redrawButton, self.deleteButton):
            setAvailable(button, "" if self.selected else "There is no lesion.")
        self.pirads.currentIndex = (self.selected and self.selected.pirads) or 0

    def goToSelected(self) -> None:
        if self.selected and self.selected.lesion.mask.count:
            jumpSlices(self.selected.lesion.position.tolist())

    def score(self) -> None:
        if self.selected:
            self._case.scoreLesion(self.selected.segmentId, self.pirads.currentIndex or None)
            self.show(self._case)

    def add(self) -> None:
        segmentId = self._case.addLesion()
        self.show(self._case, segmentId)
        self._edit(self._case.lesions, segmentId)

    def redraw(self) -> None:
        if self.selected:
            self.goToSelected()
            self._edit(self._case.lesions, self.selected.segmentId)

    def delete(self) -> None:
        if self.selected:
            self._case.deleteLesion(self.selected.segmentId)
            self.show(self._case)


class StudyFields:
    def __init__(self, form: Form, changed: Callable[[], None]) -> None:
        self._holder = form
        self._changed = changed
        self._rows = form.group()
        self._fields: Sequence[Field] = ()
        self.controls: dict[str, Any] = {}
        self.define(())

    def define(self, fields: Sequence[Field]) -> None:
        self._rows.widget.visible = False
        self._fields = fields
        self._rows = self._holder.group()
        self.controls = {}
        self._holder.widget.visible = bool(fields)
        for field in fields:
            label = plainLabel()
            control = qt.QComboBox() if field.choices else qt.QLineEdit()
            label.text = f"{field.name}:"
            self.controls[field.name] = control
            self._rows.layout.addRow(label, control)
            if field.choices:
                setChoices(control, {"": "Not answered"} | {choice: choice for choice in field.choices})
                control.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
            control.connect("currentIndexChanged(int)" if field.choices else "textChanged(QString)", self._changed)

    def show(self, answers: Answers | None) -> None:
        self._rows.widget.enabled = answers is not None
        for field in self._fields:
            control = self.controls[field.name]
            answer = (answers or {}).get(field.name, "")
            if field.choices:
                control.currentIndex = max(control.findData(answer), 0)
            else:
                control.text = answer if isinstance(answer, str) else f"{answer:.15g}"

    def answers(self) -> Answers:
        """What is not yet a number is kept as typed."""
        answers: Answers = {}
        for field in self._fields:
            control = self.controls[field.name]
            if text := control.currentData if field.choices else control.text.strip():
                answers[field.name] = text
                with suppress(InputError):
                    answers[field.name] = field.answer(text)
        return answers


class CaseTable:
    """A review may hold thousands of cases, so only the rows that have changed are written again."""

    def __init__(self, form: Form, clicked: Callable[[], None]) -> None:
        self.table = form.table([], "Click a case to open it. Your work is saved first.")
        self.table.connect("cellClicked(int,int)", clicked)
        self._rows: Sequence[Sequence[str]] = []

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[str]], current: int) -> None:
        if (len(rows), len(headings)) != (len(self._rows), self.table.columnCount):
            self.table.columnCount = len(headings)
            self.table.setHorizontalHeaderLabels(list(headings))
            fillTable(self.table, rows)
        else:
            changed = [index for index, row in enumerate(rows) if row != self._rows[index]]
            for index in changed:
                for column, text in enumerate(rows[index]):
                    self.table.setItem(index, column, qt.QTableWidgetItem(text))
            if changed:
                self.table.resizeColumnsToContents()
        self._rows = rows
        self.table.selectRow(current)
