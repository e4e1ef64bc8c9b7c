"""The parts of the Review tab that follow the open case: the study's fields and the table of cases."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import qt

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.review.stored.protocol import Answers, Field

from .form import Form, fillTable, plainLabel, setChoices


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
            fillTable(self.table, rows, headings)
        else:
            changed = [index for index, row in enumerate(rows) if row != self._rows[index]]
            for index in changed:
                for column, text in enumerate(rows[index]):
                    self.table.setItem(index, column, qt.QTableWidgetItem(text))
            if changed:
                self.table.resizeColumnsToContents()
        self._rows = rows
        self.table.selectRow(current)
