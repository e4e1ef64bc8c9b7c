import time
from collections import Counter
from pathlib import Path
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.core.structures import ORGANS
from prostate_pancreas_ai.models.catalogue import listed_models

from ..logic.job import Result
from ..logic.runtime import runtimeFor
from ..scene.views import openInSegmentEditor, segmentEditor
from .form import Form, plainLabel, setChoices
from .keys import Shortcuts
from .model_choice import offerOf
from .panel import Panel
from .settings import MASK_KEYS

# A held key repeats, and a double click is two, so a decision needs this long a pause before it.
LOOK_SECONDS = 0.8
_RATINGS = {
    "": "Not rated",
    "1": "1, unusable",
    "2": "2, major edits",
    "3": "3, some edits",
    "4": "4, minor edits",
    "5": "5, usable as it is",
}


class ReviewPanel(Panel):
    title = "Review"
    purpose = "Go through a cohort: correct each mask, then accept or reject it."

    def build(self, form: Form, below: Form) -> None:
        self._shown: Any = None
        self._quietSince = 0.0
        self.shortcuts = Shortcuts(lambda: self._shown.segmentation if self._shown else None)
        self.setup = setup = form.section("Cohort", collapsed=False)
        self.cohortFolder = setup.path(
            "Scans", "Review.Scans", "A folder of scans or DICOM studies, or a data set.", folder=True
        )
        self.cohortTable = setup.path("Or a table", "Review.Table", "A CSV with columns case and image.", folder=False)
        self.folder = setup.path(
            "Review folder", "Review.Folder", "Where the work is kept. Readers may share it.", folder=True
        )
        self.reader = setup.text("Reader", "Review.Reader", "Your name, which keeps your work apart from others'.")
        self.organ = setup.choice(
            "Organ", "Review.Organ", {name: name.capitalize() for name in ORGANS}, "For a new review."
        )
        advanced = setup.section("Advanced")
        self.model = advanced.choice("Model", "Review.Model", self._models(), "For a new review. It decides the organ.")
        self.leastConfident = advanced.flag(
            "Least confident cases first", "Review.Sorted", "Segments every case before the first is shown."
        )
        self.blind = advanced.flag(
            "Blind: draw before seeing the AI", "Review.Blind", "The AI's mask appears once yours is saved."
        )
        self.openButton = setup.mainButton("Open", "Start the review, or resume it.", self.open)
        self.heading = form.add("", plainLabel())
        self.case = form.choice("Case", "", {}, "Go to any case. Your work is saved first.")
        self.case.connect("activated(int)", self.guard(lambda: self.goTo(self.case.currentIndex)))
        self.previousButton, self.nextButton, self.editButton, self.assistButton = form.buttons(
            ("Previous", "Save and go back (Alt+P).", lambda: self.step(-1)),
            ("Next", "Save and go on without deciding (Alt+N).", lambda: self.step(1)),
            ("Edit", "Correct the mask in the Segment Editor (Ctrl+Shift+E).", self.edit),
            ("Assist", "Correct it with a box and clicks. Assist's shortcuts also work here.", lambda: None),
        )
        self.rating = form.choice("Rating", "", _RATINGS, "How good the AI's mask was (Alt+1 to Alt+5).")
        self.rating.connect("currentIndexChanged(int)", self._noteChanged)
        self.comment = form.text("Comment", "", "Saved with your decision.")
        self.comment.connect("textChanged(QString)", self._noteChanged)
        self.acceptButton = form.mainButton(
            "Accept", "Save the mask as it now is, and go on (Ctrl+Return).", lambda: self.decide(True)
        )
        self.rejectButton, self.reportButton = form.buttons(
            ("Reject", "Mark the case as unusable, and go on (Ctrl+Shift+Return).", lambda: self.decide(False)),
            ("Report", "Compare your accepted masks with the AI's originals.", self.makeReport),
        )

    def _models(self) -> dict[str, str]:
        ready = [one for one in listed_models() if one.card.task == "segmentation" and not one.card.source]
        return {"": "The organ's default"} | {offer.key: offer.title for offer in map(offerOf, ready)}

    def forgetResult(self) -> None:
        """A case's message must outlast the choosing of its scan."""

    def listModels(self) -> None:
        setChoices(self.model, self._models())

    def refresh(self) -> None:
        self.allowMain(
            self.openButton,
            (self.folder.currentPath, "Choose a review folder."),
            (self.reader.text.strip(), "Give your name."),
        )
        isOpen = (self.logic.cases, "Open a review first.")
        self.allow(self.previousButton, isOpen, (self.logic.index > 0, "This is the first case."))
        self.allow(self.nextButton, isOpen, (self.logic.index + 1 < len(self.logic.cases), "This is the last case."))
        self.allow(self.reportButton, isOpen)
        for button in (self.editButton, self.assistButton, self.acceptButton, self.rejectButton):
            self.allow(button, isOpen, (self.logic.current, "No case is loaded."))
        self.rating.enabled = self.comment.enabled = self.logic.current is not None

    def open(self) -> None:
        def start() -> None:
            cohort = self.cohortTable.currentPath or self.cohortFolder.currentPath
            self.logic.open(
                self.folder.currentPath,
                self.reader.text,
                cohort,
                self.organ.currentData,
                self.blind.checked,
                self.leastConfident.checked,
                self.model.currentData,
            )
            model = self.logic.review.model or ORGANS[self.logic.review.organ].default_model
            for key, value in {"Task": model, "Review": self.folder.currentPath, "Table": ""}.items():
                self.settings.node.SetParameter(f"Train.{key}", value)
            self.setup.widget.collapsed = True
            buttons = {
                "Alt+P": self.previousButton,
                "Alt+N": self.nextButton,
                "Ctrl+Shift+E": self.editButton,
                "Ctrl+Return": self.acceptButton,
                "Ctrl+Shift+Return": self.rejectButton,
            }
            ratings = {f"Alt+{stars}": lambda stars=stars: self.rating.setCurrentIndex(stars) for stars in range(1, 6)}
            self.shortcuts.set({**{keys: button.click for keys, button in buttons.items()}, **ratings})
            self.timer.start()
            self._showCase()

        self.withRuntime(runtimeFor(self.model.currentData, self.logic.runtime), start)

    def goTo(self, index: int) -> None:
        self.logic.goTo(index)
        self._showCase()

    def step(self, by: int) -> None:
        self.goTo(self.logic.index + by)

    def decide(self, accepted: bool) -> None:
        tooSoon, self._quietSince = time.monotonic() - self._quietSince < LOOK_SECONDS, time.monotonic()
        if tooSoon:
            slicer.util.showStatusMessage("Not decided: the case has only just appeared.")
            return
        self.logic.decide(accepted)
        self._showCase()

    def edit(self) -> None:
        openInSegmentEditor(self.logic.current.segmentation, self.logic.current.volume)

    def makeReport(self) -> None:
        def show(result: Result) -> None:
            self.status.text = f"Wrote {result.summary['report']}"
            qt.QDesktopServices.openUrl(qt.QUrl(Path(result.summary["report"]).as_uri()))

        self.watch(self.logic.startReport(), show)

    def _noteChanged(self) -> None:
        if self._shown is not None and self._shown is self.logic.current:
            self._shown.update(rating=self.rating.currentIndex or None, comment=self.comment.text)

    def _showCase(self) -> None:
        logic, self._shown = self.logic, None
        statuses = [logic.statusOf(case) for case in logic.cases]
        self.case.clear()
        self.case.addItems([f"{case.id} ({status})" for case, status in zip(logic.cases, statuses, strict=True)])
        self.case.currentIndex, counts = logic.index, Counter(statuses)
        self.heading.text = (
            f"Case {logic.index + 1} of {len(statuses)}. {counts['accepted']} accepted, {counts['rejected']} rejected."
        )
        self.showProgress(None)
        self.say(logic.problem.splitlines())
        if current := logic.current:
            self.rating.currentIndex, self.comment.text = current.verdict.rating or 0, current.verdict.comment
            masks = dict.fromkeys(MASK_KEYS, current.segmentation) | {"Compare.Reference": current.earlier}
            self.settings.setNodes({"Volume": current.volume} | masks)
            segmentEditor(current.segmentation, current.volume)
            slicer.util.showStatusMessage(f"{current.case.id}: {self.heading.text}")
        self._shown, self._quietSince = current, time.monotonic()
        self.refresh()
        if logic.problem and not current:
            # The views are empty, and the reader may be in the Segment Editor, where our messages are out of sight.
            slicer.util.warningDisplay(f"{self.status.text}\n\nNext (Alt+N) goes on to the following case.")

    def poll(self) -> None:
        if self.job or not self.logic.cases:
            super().poll()
            return
        wasWaiting = self.logic.waiting
        self.logic.poll()
        if self.logic.waiting:
            self.showProgress(self.logic.job)
        elif wasWaiting or self._shown is not self.logic.current:
            self._showCase()

    def cancel(self) -> None:
        super().cancel()
        self.logic.cancel()
        self.showProgress(None)

    def cleanup(self) -> None:
        super().cleanup()
        self.shortcuts.set({})
        self.logic.close()
