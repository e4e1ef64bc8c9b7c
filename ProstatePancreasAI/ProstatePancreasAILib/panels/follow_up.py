"""The Measure tab's section for two exams of one patient."""

import json
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.measure.change_words import KEY, lesion_table, patient_cells

from ..logic.job import Result
from ..scene.exams import examOf, newestWithRole, sequenceBeside
from ..scene.lesions import lesionsOf
from ..scene.reading import isBlind
from ..scene.two_exams import ExamNodes, LinkedExams
from .form import MASKS, PATH_SIGNALS, VOLUMES, Form, fillTable, fillTableWithHeadings, setChoices
from .panel import BLIND, Panel

_CORRECTIONS = "ProstatePancreasAI.Matches"
"""An attribute of the later mask, by the earlier mask's id, so that a saved scene keeps them."""
_VIEW_MM = 130


class FollowUpPanel(Panel):
    purpose = "Match the lesions of an earlier exam to those of a later one."

    def build(self, form: Form, below: Form) -> None:
        self.result: Result | None = None
        self.views = LinkedExams()
        self._compared: list[ExamNodes] = []
        self._scans: list[Any] = []
        ofMask = "With the organ, or else the AI outlines it. The exam's list of lesions is added."
        self.earlier = form.node("Earlier scan", "FollowUp.Earlier", VOLUMES, "The T2 or the CT of the earlier exam.")
        self.earlierMask = form.node("Its mask", "FollowUp.EarlierMask", MASKS, ofMask, "The one last used")
        self.later = form.node("Later scan", "FollowUp.Later", VOLUMES, "That of the later exam.", "The scan above")
        self.laterMask = form.node("Its mask", "FollowUp.LaterMask", MASKS, ofMask, "The one last used")
        self.days = form.add("Days between", qt.QDoubleSpinBox(), "For the doubling time.")
        self.days.setRange(0, 36_000)
        self.days.decimals = 0
        self.days.specialValueText = "Not known"
        self.allDrawn = form.add("", qt.QCheckBox("All lesions are drawn"), "A mask without any then has none.")
        self.samePatient = form.add("", qt.QCheckBox("Same patient"), "Go on despite a poor fit or other ids.")
        self.runButton = form.mainButton("Follow up", "Register the exams, and match their lesions.", self.run)
        self.lesions = form.table([], "Click a lesion to see it in both exams. Its table node has every column.")
        self.lesions.connect("cellClicked(int,int)", self.guard(lambda: self.goTo(self.lesions.currentRow())))

        self.afterwards = below.group()
        self.earlierLesion = self.afterwards.choice("Earlier lesion", "", {}, "None makes the later one new.")
        self.laterLesion = self.afterwards.choice("is now", "", {}, "None makes the earlier one gone.")
        self.matchButton, self.undoButton = self.afterwards.buttons(
            ("Match", "Correct the match to these two.", self.match),
            ("Undo corrections", "Match every lesion by its place again.", lambda: self._correct([])),
        )
        self.folder = self.afterwards.path("Folder", "", "A folder for this follow-up alone.", folder=True)
        for signal in PATH_SIGNALS:
            self.folder.connect(signal, self.guard(self.refresh))
        (self.saveButton,) = self.afterwards.buttons(
            ("Save", "Write the report, the figure and the tables.", self.save)
        )

    def _exam(self, scan: Any, mask: Any) -> ExamNodes:
        mask = mask or (self.case.mask if scan is self.case.scan else newestWithRole("mask", scan))
        lesions = lesionsOf(scan)
        adc = sequenceBeside(scan, "ADC", slicer.util.getNodesByClass(VOLUMES[0])) if scan else None
        return ExamNodes(scan, mask or lesions, None if mask in (None, lesions) else lesions, adc)

    def _exams(self) -> list[ExamNodes]:
        later = self.later.currentNode() or self.case.scan
        return [
            self._exam(self.earlier.currentNode(), self.earlierMask.currentNode()),
            self._exam(later, self.laterMask.currentNode()),
        ]

    def refresh(self) -> None:
        before, after = exams = self._exams()
        if self._compared and exams != self._compared:
            self._clear()
        self._forgetOtherPair([before.scan, after.scan])
        needs = [
            (before.scan, "Choose the earlier scan."),
            (after.scan and after.scan is not before.scan, "Choose another scan as the later one."),
            (before.mask and after.mask, "Segment both scans, or choose their masks."),
            (all(examOf(one.mask) in (None, examOf(one.scan)) for one in exams), "A mask is of another exam."),
            (not any(isBlind(one.scan) for one in exams), BLIND),
        ]
        self.allowMain(self.runButton, *needs)
        self.afterwards.widget.visible = bool(self._compared)
        self.allow(self.matchButton, *needs, (self.result, "Follow up first."))
        self.allow(self.undoButton, *needs, (self._compared and self._corrections(), "Nothing has been corrected."))
        self.allow(self.saveButton, *needs, (self.folder.currentPath, "Choose a folder."))

    def _clear(self) -> None:
        self.result = None
        self._compared = []
        self.status.text = ""
        self.views.leave()
        fillTable(self.lesions, [])

    def _forgetOtherPair(self, scans: list[Any]) -> None:
        """What was said of two exams must not pass on to two others."""
        isOther = self._scans and scans != self._scans
        self._scans = scans if all(scans) and scans[0] is not scans[1] else []
        if isOther:
            self.days.value = 0
            self.allDrawn.checked = self.samePatient.checked = False
            self.folder.currentPath = ""

    def forgetResult(self) -> None:
        """Its result stands as long as its own two exams are chosen."""
        self.views.leave()

    def _stored(self) -> dict[str, list[list[str]]]:
        return json.loads(self._compared[1].mask.GetAttribute(_CORRECTIONS) or "{}")

    def _corrections(self) -> list[list[str]]:
        """Pairs of names, of which one may be empty."""
        return self._stored().get(self._compared[0].mask.GetID(), [])

    def _correct(self, corrections: list[list[str]]) -> None:
        before, after = self._compared
        after.mask.SetAttribute(_CORRECTIONS, json.dumps(self._stored() | {before.mask.GetID(): corrections}))
        self.run()

    def match(self) -> None:
        pair = [self.earlierLesion.currentData or "", self.laterLesion.currentData or ""]
        kept = [old for old in self._corrections() if not any(a and a == b for a, b in zip(old, pair, strict=True))]
        self._correct([*kept, pair] if any(pair) else kept)

    def run(self, output: str | None = None, overwrite: bool = False) -> None:
        # The current case may now go to the earlier exam, to edit it.
        self.later.setCurrentNode(self.later.currentNode() or self.case.scan)
        self._compared = exams = self._exams()
        options = {
            "days": self.days.value or None,
            "match": ["=".join(pair) for pair in self._corrections()],
            "all_drawn": self.allDrawn.checked,
            "same_patient": self.samePatient.checked,
            "overwrite": overwrite,
        }

        def show(result: Result) -> None:
            if exams == self._compared:
                self._showResult(result)

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(*exams, output, **options), show))

    def _showResult(self, result: Result) -> None:
        self.result = result
        summary = result.summary
        fillTableWithHeadings(self.lesions, lesion_table(summary))
        for box, key in ((self.earlierLesion, "before_name"), (self.laterLesion, "after_name")):
            setChoices(box, {row[key]: row[key] for row in summary["lesions"] if row[key]} | {"": "None"})
        lines = [*(f"{title}: {text}" for title, text in patient_cells(summary).items()), KEY, *summary["notes"]]
        self.say([*lines, f"Wrote {summary['output']}"] if "output" in summary else lines)
        self.views.show(self._compared, summary["transform_lps"], _VIEW_MM)
        self.goTo(max(self.lesions.currentRow(), 0))

    def goTo(self, row: int) -> None:
        if self.result is None:
            return
        summary = self.result.summary
        if not self.views.isShown:
            self.views.show(self._compared, summary["transform_lps"], _VIEW_MM)
        if not 0 <= row < len(summary["lesions"]):
            self.views.jumpTo(*summary["organ_lps"])
            return
        lesion = summary["lesions"][row]
        self.views.jumpTo(lesion["before_lps"], lesion["after_lps"])
        for box, key in ((self.earlierLesion, "before_name"), (self.laterLesion, "after_name")):
            box.currentIndex = box.findData(lesion[key] or "")

    def save(self) -> None:
        self.saveIn(self.folder.currentPath, lambda overwrite: self.run(self.folder.currentPath, overwrite))

    def setOpen(self, isOpen: bool) -> None:
        self.isOpen = isOpen
        if not isOpen:
            self.views.leave()

    def cleanup(self) -> None:
        self.views.leave()
        super().cleanup()
