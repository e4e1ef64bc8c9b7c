"""The Review tab's loop: one button that learns, judges and drafts again, while the reader goes on."""

from typing import TYPE_CHECKING

import qt
import slicer

from prostate_pancreas_ai.review.workflow.outlook import BLIND_CASES, ask_for_blind, blind_note

from ..logic.job import Cancelled
from ..logic.learning import LearningLogic
from ..logic.long_job import LongJob
from ..scene.layouts import leavePlot
from .advice import forPanel
from .form import Form, plainLabel, setAvailable

if TYPE_CHECKING:
    from .review import ReviewPanel

_POLL_MS = 100
_ANYWAY = " To draft with the new model all the same, pass --anyway."
_FIXED = "This is a reader study with a fixed protocol, so its model never changes."


class Learning:
    def __init__(self, form: Form, panel: "ReviewPanel") -> None:
        self.logic = LearningLogic()
        self.steps: int | None = None
        """For scripts. By default the recipe decides."""
        self.running: LongJob | None = None
        self._panel = panel
        self.widget = form.widget
        self.learnButton, self.anywayButton, self.plotButton = form.buttons(
            ("Learn", "Learn from the accepted cases, and draft the unread ones again if that helps.", self.learn),
            ("Use it anyway", "Draft with the new model, whatever the verdict.", lambda: self._start(anyway=True)),
            ("Progress", "Show or hide the plot of reading time and of the drafts' Dice.", self.togglePlot),
        )
        self.anywayButton.visible = False
        self.headline = form.add("", plainLabel())
        self.message = form.add("", plainLabel())
        self.message.visible = False
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_MS
        self._timer.connect("timeout()", panel.guard(self._poll))

    def refresh(self) -> None:
        reading = self._panel.logic
        self.widget.visible = bool(reading.cases) and not reading.differences
        self.learnButton.text = "Stop learning" if self.running else "Learn"
        if reading.cases:
            setAvailable(self.learnButton, _FIXED if reading.review.protocol.keeps_model else "")

    def showOutlook(self) -> None:
        reading = self._panel.logic
        if reading.cases and not reading.differences:
            outlook = reading.outlook()
            self.headline.text = outlook.headline
            if self._panel.plot is not None:
                self.logic.plot(outlook)

    def togglePlot(self) -> None:
        if self._panel.plot is None:
            self._panel.showPlot(self.logic.plot(self._panel.logic.outlook()))
        else:
            self._panel.plot = None
            leavePlot()

    def _say(self, lines: list[str]) -> None:
        self.message.text = "\n".join(forPanel(line.replace(_ANYWAY, "")) for line in lines)
        self.message.visible = bool(lines)

    def learn(self) -> None:
        if self.running:
            self.stop()
            return
        reading = self._panel.logic
        if reading.current:
            reading.current.save()
        warning = self.logic.outlook(reading.review).warning
        question = f"{warning}\n\nDraw {BLIND_CASES} cases blind first? With No, it learns now."
        if warning and slicer.util.confirmYesNoDisplay(question):
            self._say([blind_note(ask_for_blind(reading.review, BLIND_CASES))])
            self._follow()
        else:
            self._panel.withRuntime(self.logic.runtime(reading.review), self._start)

    def _start(self, anyway: bool = False) -> None:
        self.running = LongJob(self.logic.start(self._panel.logic.review, self.steps, anyway))
        self.anywayButton.visible = False
        self._say(["Learning. You can go on reading."])
        self._timer.start()
        self.refresh()

    def stop(self) -> None:
        if self.running:
            self.running.job.cancel()
            self._poll()

    def forget(self) -> None:
        """Another review has been opened."""
        self.stop()
        self._say([])
        self.anywayButton.visible = False

    def _poll(self) -> None:
        running = self.running
        if running is None:
            return
        job = running.job
        job.poll()
        if running.update():
            state = f"Learning, {job.fraction:.0%} done. {running.timeLeft} You can go on reading."
            self._say([" ".join(state.split()), *running.notices])
        if job.running:
            return
        self._timer.stop()
        self.running = None
        self.refresh()
        if isinstance(job.error, Cancelled):
            self._say(["Stopped. Learn goes on from the last checkpoint, unless you accept more cases first."])
        elif job.error:
            self._say([])
            raise job.error
        else:
            self._say(job.result.summary["verdict_notes"])
            self.anywayButton.visible = not job.result.summary["is_used"]
            self._follow()
            self._panel.settings.modelsChanged()

    def _follow(self) -> None:
        """An open case that is still empty gets its draft too."""
        reading = self._panel.logic
        if not reading.cases or reading.differences:
            return
        reading.putUsefulFirst()
        current = reading.current
        isEmpty = current and current.unsavedSince is None and reading.review.is_untouched(current.case)
        if current and isEmpty and not current.verdict.blind:
            self._panel.goTo(reading.index)
        else:
            self._panel.showCases()

    def cleanup(self) -> None:
        self._timer.stop()
        self._timer.disconnect("timeout()")
        if self.running:
            self.running.job.cancel()
