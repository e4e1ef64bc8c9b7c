import time
from collections import Counter
from pathlib import Path
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.anatomy.targets import PRESETS
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.models.catalogue import listed_models
from prostate_pancreas_ai.models.published import download_text
from prostate_pancreas_ai.review.stored.reviews import SETTINGS_NAME
from prostate_pancreas_ai.review.stored.verdicts import CONSENSUS, RATINGS
from prostate_pancreas_ai.review.workflow.start import start_review
from prostate_pancreas_ai.training.recipes.registry import STRUCTURES

from ..logic.job import Result
from ..logic.readers import lendReaders
from ..logic.runtime import runtimeFor
from ..scene.case import ADC, HIGH_B, MASK, SCAN, Selection
from ..scene.editor import activeEffectName, isBeingEdited, openInEditor, takeUp
from .assist import AssistPanel
from .assist_controls import SpreadButtons, StatusLine
from .form import Form, plainLabel, setChoices
from .keys import Shortcuts
from .lesion_list import LesionList
from .model_choice import offerOf
from .panel import Panel
from .review_learning import Learning
from .review_parts import CaseTable, StudyFields
from .segment_choice import SegmentChoice
from .settings import Settings

# A held key repeats, and a double click is two, so a decision needs this long a pause before it.
LOOK_SECONDS = 0.8
_RATINGS = {"": "Not rated"} | {str(stars): f"{stars}, {words}" for stars, words in RATINGS.items()}
_BLIND_SHARES = {"": "Each reader chooses", "0.5": "Half of the patients, by lot", "1": "All", "0": "None"}
_READER_COLUMNS = ("Case", "State", "Confidence", "Organ ml", "Lesion ml", "Rating")
_ADJUDICATOR_COLUMNS = ("Case", "State", "Lowest Dice", "Difference")


def _shown(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


class ReviewPanel(Panel):
    title = "Review"
    purpose = "Go through a cohort: correct each mask, then accept or reject it."

    def __init__(self, logic: Any, settings: Settings, assist: AssistPanel) -> None:
        self._assist = assist
        super().__init__(logic, settings)

    def build(self, form: Form, below: Form) -> None:
        self._shown: Any = None
        self._quietSince = 0.0
        self._inHand = ("", "")
        self.shortcuts = Shortcuts(
            lambda: next(filter(isBeingEdited, self._shown.editable if self._shown else ()), None)
        )
        self._buildSetup(form.section("Cohort", collapsed=False))
        self.heading = form.add("", plainLabel())
        self.previousButton, self.nextButton, self.editButton, self.assistButton = form.buttons(
            ("Previous", "Save and go back (Alt+P).", lambda: self.step(-1)),
            ("Next", "Save and go on without deciding (Alt+N).", lambda: self.step(1)),
            ("Edit", "Correct the mask in the Segment Editor (Ctrl+Shift+E).", self.edit),
            ("Assist", "Correct it with a box and clicks. Assist's shortcuts also work here.", lambda: None),
        )
        self.takeButtons = form.group()
        self.whose = self.takeButtons.choice("Mask of", "", {}, "The mask to take.")
        (self.takeButton,) = self.takeButtons.buttons(
            ("Take", "Make that mask yours, to accept or to edit.", self.take)
        )
        self.onCase = form.group()
        self.segment = SegmentChoice(self.onCase, self.settings, self.guard)
        self.spreading = SpreadButtons(self.onCase, self._assist)
        self.assistStatus = StatusLine(self.onCase, self._assist)
        self.lesions = LesionList(self.onCase.group(), self.settings, self.guard)
        self.fields = StudyFields(form.group(), self._noteChanged)
        self.ratingRow = form.group()
        self.rating = self.ratingRow.choice("Rating", "", _RATINGS, "How good the AI's mask was (Alt+1 to Alt+5).")
        self.rating.connect("currentIndexChanged(int)", self._noteChanged)
        self.comment = form.text("Comment", "", "Saved with your decision.")
        self.comment.connect("textChanged(QString)", self._noteChanged)
        self.acceptButton = form.mainButton(
            "Accept", "Save the mask as it now is, and go on (Ctrl+Return).", lambda: self.decide(True)
        )
        self.rejectButton, self.reportButton = form.buttons(
            ("Reject", "Mark the case as unusable, and go on (Ctrl+Shift+Return).", lambda: self.decide(False)),
            ("Report", "Your masks against the AI's; or, for the adjudicator, the whole study.", self.makeReport),
        )
        self.learning = Learning(below.group(), self)
        self.cases = CaseTable(below, self.guard(lambda: self.goTo(self.cases.table.currentRow())))
        self.takeButtons.widget.visible = False

    def _buildSetup(self, setup: Form) -> None:
        self.setup = setup
        self.cohortFolder = setup.path(
            "Scans", "Review.Scans", "A folder of scans or DICOM studies, or a data set.", folder=True
        )
        self.cohortTable = setup.path("Or a table", "Review.Table", "A CSV with columns case and image.", folder=False)
        self.folder = setup.path(
            "Review folder", "Review.Folder", "Where the work is kept. Readers may share it.", folder=True
        )
        self.reader = setup.text("Your name", "Review.Reader", "It keeps your work apart from others'.")
        self.organ = setup.choice(
            "Organ", "Review.Organ", {name: name.capitalize() for name in PRESETS}, "For a new review."
        )
        self.structures = setup.text(
            "Or structures",
            "Review.Structures",
            "Any that you name, in place of the organ above. The first may be prostate or pancreas.",
            "prostate, urethra",
        )
        study = setup.section("Protocol of a new study")
        self.ownFields = study.text(
            "Own fields",
            "Review.Fields",
            "What to ask of each case, with ; between.",
            "Quality=poor,good; Size=number; Note=text",
        )
        self.blindShare = study.choice("Read blind", "Review.BlindShare", _BLIND_SHARES, "The same for every reader.")
        self.seed = study.number("Seed", "Review.Seed", 0, (0, 1_000_000), 1, "The same seed draws the same lots.")
        self.zonesOnly = study.flag("Zones only", "Review.ZonesOnly", "The AI outlines no prostate lesions.")
        self.fixedModel = study.flag(
            "Never learn a new model", "Review.FixedModel", "Own fields, or a share to read blind, also fix the model."
        )
        advanced = setup.section("Advanced")
        self.model = advanced.choice("Model", "Review.Model", self._models(), "For a new review. It decides the organ.")
        self.leastConfident = advanced.flag(
            "Least confident cases first", "Review.Sorted", "Segments every case before the first is shown."
        )
        self.blind = advanced.flag(
            "Blind: draw before seeing the AI", "Review.Blind", "Unless the study's protocol decides that."
        )
        self.openButton = setup.mainButton("Open", "Start the review, or resume it.", self.open)
        (self.adjudicateButton,) = setup.buttons(
            ("Adjudicate", "Settle the cases on which the readers differ, worst first.", self.adjudicate)
        )

    def _models(self) -> dict[str, str]:
        segmenters = [entry for entry in listed_models() if entry.card.task == "segmentation"]
        ready = [entry for entry in segmenters if not (entry.card.published_name or download_text(entry.card))]
        return {"": "The organ's default"} | {offer.key: offer.title for offer in map(offerOf, ready)}

    def forgetResult(self) -> None:
        """A case's message must outlast the choosing of its scan."""

    def listModels(self) -> None:
        setChoices(self.model, self._models())

    def refresh(self) -> None:
        needs = (self.folder.currentPath, "Choose a review folder."), (self.reader.text.strip(), "Give your name.")
        self.allowMain(self.openButton, *needs)
        self.allow(self.adjudicateButton, *needs)
        isOpen = (self.logic.cases, "Open a review first.")
        current = self.logic.current
        self.allow(self.previousButton, isOpen, (self.logic.index > 0, "This is the first case."))
        self.allow(self.nextButton, isOpen, (self.logic.index + 1 < len(self.logic.cases), "This is the last case."))
        self.allow(self.reportButton, isOpen)
        self.learning.refresh()
        onCase = (self.editButton, self.assistButton, self.acceptButton, self.rejectButton)
        for button in (*onCase, self.takeButton):
            self.allow(button, isOpen, (current, "No case is loaded."))
        self.onCase.widget.visible = current is not None
        self.lesions.widget.visible = current is not None and self.logic.review.target.is_preset
        self.comment.enabled = current is not None
        # A blind reader has no AI mask to rate until their own is saved.
        self.rating.enabled = current is not None and (not current.verdict.blind or current.revealed is not None)

    @property
    def _cohort(self) -> str:
        return self.cohortTable.currentPath or self.cohortFolder.currentPath

    def _startStudy(self) -> None:
        model = self.model.currentData
        share = self.blindShare.currentData
        lendReaders(self.logic.runtime)
        start_review(
            self._cohort,
            self.folder.currentPath,
            organ=self.structures.text.strip() or (None if model else self.organ.currentData),
            model=model or None,
            fields=[text for text in self.ownFields.text.split(";") if text.strip()],
            blind_share=float(share) if share else None,
            seed=round(self.seed.value),
            lesions=not self.zonesOnly.checked,
            fixed_model=self.fixedModel.checked,
        )

    def open(self) -> None:
        def start() -> None:
            if self._cohort and not Path(self.folder.currentPath, SETTINGS_NAME).exists():
                self._startStudy()
            blind = self.blind.checked
            sort = self.leastConfident.checked
            self.logic.open(
                self.folder.currentPath, self.reader.text, self._cohort, blind=blind, leastConfidentFirst=sort
            )
            self._begin()
            chosen, used = self.model.currentData, self.logic.review.ai_model
            if chosen and chosen != used and not self.logic.review.rounds.drafting:
                slicer.util.warningDisplay(
                    f"This review goes on with {Path(used).name or 'no model'}, so that its cases are drafted alike. "
                    f"To draft with {Path(chosen).name}, choose a new review folder."
                )

        self.withRuntime(runtimeFor(self.model.currentData, self.logic.runtime), start)

    def adjudicate(self) -> None:
        folder = self.folder.currentPath
        name = self.reader.text
        cohort = self._cohort

        def start(result: Result) -> None:
            self.logic.adjudicate(folder, name, cohort, result.summary["cases"])
            self._begin()

        self.logic.close()
        self._showCase()
        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.startRanking(folder, cohort), start))

    def _begin(self) -> None:
        review = self.logic.review
        isRuling = bool(self.logic.differences)
        for key, value in {
            "Task": review.ai_model or STRUCTURES,
            "Review": self.folder.currentPath,
            "Table": "",
        }.items():
            self.settings.node.SetParameter(f"Train.{key}", value)
        self.setup.widget.collapsed = True
        self.learning.forget()
        self._shown = None
        self.takeButtons.widget.visible = isRuling
        self.ratingRow.widget.visible = not isRuling
        self.fields.define(() if isRuling else review.protocol.fields)
        buttons = {
            "Alt+P": self.previousButton,
            "Alt+N": self.nextButton,
            "Ctrl+Shift+E": self.editButton,
        }
        # Only by hearing every repeat can `decide` tell a held key from a new press.
        decisions = {"Ctrl+Return": self.acceptButton, "Ctrl+Shift+Return": self.rejectButton}
        ratings = {f"Alt+{stars}": lambda stars=stars: self._rate(stars) for stars in RATINGS if not isRuling}
        self.shortcuts.set({keys: button.click for keys, button in (buttons | decisions).items()} | ratings, decisions)
        self.timer.start()
        self._showCase()

    def _rate(self, stars: int) -> None:
        if self.rating.enabled:
            self.rating.setCurrentIndex(stars)

    def setOpen(self, isOpen: bool) -> None:
        super().setOpen(isOpen)
        if isOpen and not self._isCurrentCase():
            self._returnToCase()

    def _isCurrentCase(self) -> bool:
        return self.logic.current is None or self.logic.current.segmentation is self.case.mask

    def _returnToCase(self) -> None:
        self._chooseNodes(self.logic.current)
        self.case.show(sideBySide=True)

    def _beforeLeaving(self, keepsWork: bool = True) -> None:
        """No preview is dropped unseen, and the next case opens on the same segment with the same tool."""
        if self.logic.current is None:
            return
        if keepsWork:
            self._assist.finish()
        selected = self.case.selected
        self._inHand = (selected.segmentId if selected.node is self.case.mask else "", activeEffectName())

    def goTo(self, index: int) -> None:
        self._beforeLeaving()
        with slicer.util.NodeModify(self.settings.node):
            self.logic.goTo(index)
        self._showCase()

    def step(self, by: int) -> None:
        self.goTo(self.logic.index + by)

    def decide(self, accepted: bool) -> None:
        tooSoon = time.monotonic() - self._quietSince < LOOK_SECONDS
        self._quietSince = time.monotonic()
        if tooSoon:
            slicer.util.showStatusMessage("Not decided: the case has only just appeared.")
            return
        if not self._isCurrentCase():
            self._returnToCase()
            raise InputError("Not decided: another mask was being shown. This is the one that the review saves.")
        self._beforeLeaving(keepsWork=accepted)
        # The tabs follow once, and not for each node that goes.
        with slicer.util.NodeModify(self.settings.node):
            self.logic.decide(accepted)
        self._showCase()

    def edit(self) -> None:
        self.case.showMasks()
        openInEditor(*self.case.selected, self.case.scan)

    def take(self) -> None:
        self.logic.current.take(self.whose.currentData)
        self._chooseNodes(self.logic.current)
        self.refresh()

    def makeReport(self) -> None:
        def show(result: Result) -> None:
            self.status.text = f"Wrote {result.summary['report']}"
            qt.QDesktopServices.openUrl(qt.QUrl(Path(result.summary["report"]).as_uri()))

        self.watch(self.logic.startReport(), show)

    def _noteChanged(self) -> None:
        if self._shown is not None and self._shown is self.logic.current:
            answers = self.fields.answers()
            self._shown.update(rating=self.rating.currentIndex or None, comment=self.comment.text, answers=answers)

    def _cells(self, case: Any) -> tuple[str, ...]:
        status = self.logic.statusOf(case)
        if difference := self.logic.differences.get(case.id):
            return case.id, status, _shown(difference.dice, 2), difference.about
        row = self.logic.rowOf(case)
        figures = (_shown(row.confidence, 2), _shown(row.organ_ml, 1), _shown(row.lesions_ml, 1), _shown(row.rating, 0))
        return case.id, f"{status}, blind" if row.is_blind else status, *figures

    def showCases(self) -> None:
        logic = self.logic
        columns = _ADJUDICATOR_COLUMNS if logic.differences else _READER_COLUMNS
        self.cases.show(columns, [self._cells(case) for case in logic.cases], logic.index)
        counts = Counter(map(logic.statusOf, logic.cases))
        decided = f"{counts['accepted']} accepted, {counts['rejected']} rejected"
        self.heading.text = f"Case {logic.index + 1} of {len(logic.cases)}. {decided}." if logic.cases else ""
        self.learning.showOutlook()

    def _chooseNodes(self, current: Any) -> None:
        beside = {key: current.sequences.get(name) for key, name in ((ADC, "adc"), (HIGH_B, "high_b"))}
        self.settings.setNodes(
            {SCAN: current.volume, **beside, MASK: current.segmentation, "Compare.Reference": current.earlier}
        )
        segmentId, effect = self._inHand
        same = Selection(current.segmentation, segmentId)
        self.case.select(same if same.segment else self.case.selected)
        takeUp(effect)
        self.settings.caseChanged()

    def _showCase(self) -> None:
        logic = self.logic
        current = self.logic.current
        self._shown = None
        self.showCases()
        self.showProgress(None)
        self.say(logic.problem.splitlines() if logic.cases else [])
        self.fields.show(current and current.verdict.answers)
        if current:
            self.rating.currentIndex = current.verdict.rating or 0
            self.comment.text = current.verdict.comment
            setChoices(self.whose, {CONSENSUS: "The readers' consensus"} | {name: name for name in current.readers})
            self._chooseNodes(current)
            slicer.util.showStatusMessage(f"{current.case.id}: {self.heading.text}")
        self._shown = current
        self._quietSince = time.monotonic()
        self.refresh()
        if logic.cases and logic.problem and not current:
            # The views are empty, and the reader may be in the Segment Editor, where our messages are out of sight.
            slicer.util.warningDisplay(f"{self.status.text}\n\nNext (Alt+N) goes on to the following case.")

    def poll(self) -> None:
        if self.job or not self.logic.cases:
            super().poll()
            return
        wasWaiting = self.logic.waiting
        wasComputing = self.logic.job
        self.logic.poll()
        if self.logic.waiting:
            self.showProgress(self.logic.job)
        elif wasWaiting or self._shown is not self.logic.current:
            self._showCase()
        elif wasComputing and self.logic.job is not wasComputing:
            self.showCases()

    def cancel(self) -> None:
        super().cancel()
        self.logic.cancel()
        self.showProgress(None)

    def cleanup(self) -> None:
        super().cleanup()
        self.learning.cleanup()
        self.shortcuts.set({})
        self.logic.close()
