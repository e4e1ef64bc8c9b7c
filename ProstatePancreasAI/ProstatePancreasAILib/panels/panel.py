"""What every panel shares: a form, one job at a time with progress and cancel, messages and shortcuts."""

import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.core.errors import NoConfidentResult, PpaiError, describe
from prostate_pancreas_ai.models.hub import DownloadNeeded
from prostate_pancreas_ai.tasks.outputs import RESULT_NAME
from prostate_pancreas_ai.tasks.wording import result_lines

from ..logic.job import Cancelled, Job, Result
from ..logic.runtime import Runtime
from ..scene.layouts import leavePlot
from ..scene.modules import moduleIsOpen
from ..scene.views import showPlot
from .advice import forPanel
from .form import Form, plainLabel, setAvailable
from .model_choice import withoutIntervals
from .settings import Settings

_POLL_MS = 25
# Each change of the bar repaints the window, which takes a core from the models where there is no GPU.
_PROGRESS_SECONDS = 0.5
BLIND = "This case is being read blind. Decide it on the Review tab first."
NO_SCAN = "Load a scan first."


class Panel:
    title = purpose = ""

    def __init__(self, logic: Any, settings: Settings) -> None:
        self.logic, self.settings = logic, settings
        self.case = settings.case
        self.isOpen = False
        self.plot: Any = None
        self.job: Job | None = None
        self._progressOf: Job | None = None
        self._progressDue = 0.0
        self._then: Callable[[Any], None] = lambda _: None
        self.widget, self._progressRow = qt.QWidget(), qt.QWidget()
        self.status, self.progress, self.cancelButton = plainLabel(), qt.QProgressBar(), qt.QPushButton("Cancel")
        # Slicer widens its panel to whatever a long message would like, and never narrows it again.
        self.status.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self.cancelButton.toolTip = "Stop the work. Nothing is changed."
        self.cancelButton.connect("clicked()", self.guard(self.cancel))
        row = qt.QHBoxLayout(self._progressRow)
        row.addWidget(self.progress)
        row.addWidget(self.cancelButton)
        self._progressRow.visible = False
        column, top, bottom = qt.QVBoxLayout(self.widget), qt.QWidget(), qt.QWidget()
        heading, self.hint = plainLabel(), plainLabel()
        heading.text = self.purpose
        for part in (heading, top, self.hint, self._progressRow, self.status, bottom):
            column.addWidget(part)
        column.addStretch(1)
        self.timer = qt.QTimer()
        self.timer.interval = _POLL_MS
        self.timer.connect("timeout()", self.guard(self.poll))
        form, below = (Form(part, settings, self.guard) for part in (top, bottom))
        for part in (form, below):
            part.layout.setContentsMargins(0, 0, 0, 0)
        self.build(form, below)
        settings.onNewScene.append(self.forgetResult)
        settings.onNewExam.append(self.forgetResult)
        settings.onChange.append(self.refresh)
        settings.onNewModels.append(self.listModels)
        self.refresh()

    def build(self, form: Form, below: Form) -> None:
        """`below` comes after the progress bar and the messages."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Bring the buttons in line with the selections."""
        raise NotImplementedError

    def forgetResult(self) -> None:
        """What was shown belongs to another exam now."""
        self.status.text = ""
        self.plot = None

    def setOpen(self, isOpen: bool) -> None:
        """Its tab has come to the front, or gone. A plot is shown only beside the tab that made it."""
        self.isOpen = isOpen
        if isOpen:
            self.showPlot(self.plot)
        else:
            leavePlot()

    def showPlot(self, chart: Any) -> None:
        self.plot = chart
        if chart is not None and self.isOpen and moduleIsOpen() and slicer.mrmlScene.IsNodePresent(chart):
            showPlot(chart)

    def listModels(self) -> None:
        """For panels that offer models, when one has been added."""

    def allow(self, button: Any, *needs: tuple[Any, str]) -> str:
        """Enable a button when no job runs and every (thing, what to do without it) is there. Returns the advice."""
        lacking = next((advice for thing, advice in needs if not thing), "")
        setAvailable(button, "Wait for the running job, or cancel it." if self.job else lacking)
        return "" if self.job else lacking

    def allowMain(self, button: Any, *needs: tuple[Any, str]) -> None:
        """`allow`, with the reason also written out, since few people hover over a disabled button."""
        self.hint.text = self.allow(button, *needs)
        self.hint.visible = bool(self.hint.text)

    def guard(self, action: Callable[[], Any]) -> Callable[[], None]:
        """PythonQt swallows a slot's exceptions, so each is shown here."""

        def guarded() -> None:
            try:
                action()
            except (PpaiError, OSError) as error:
                self.report(error)
            except Exception as error:
                self.report(error)
                raise

        return guarded

    def report(self, error: Exception) -> None:
        message = forPanel(describe(error))
        repeated, self.status.text = self.status.text == message, message
        self.refresh()
        if isinstance(error, NoConfidentResult):
            self.declined(message)
        elif isinstance(error, DownloadNeeded):
            self.status.text = "Nothing was downloaded."
            if slicer.util.confirmOkCancelDisplay(f"{message} Download all that the model needs?"):
                self.agreedToDownload()
        elif not isinstance(error, Cancelled) and not repeated:
            slicer.util.errorDisplay(message)

    def agreedToDownload(self) -> None:
        raise NotImplementedError

    def say(self, lines: Iterable[str]) -> None:
        self.status.text = "\n".join(map(forPanel, lines))

    def showSummary(self, summary: dict[str, Any]) -> None:
        """With the accuracy of the main model alone. That of its helpers is under About this model."""
        self.say(map(withoutIntervals, result_lines(summary, most_models=1)))

    def showWritten(self, result: Result) -> None:
        self.say([*result.summary.get("notes", []), f"Wrote {result.summary['output']}"])

    def saveIn(self, folder: str, save: Callable[[bool], None]) -> None:
        """`save` is told whether to overwrite."""
        isUsed = Path(folder, RESULT_NAME).exists()
        if not isUsed or slicer.util.confirmOkCancelDisplay("This folder holds earlier results. Replace them?"):
            save(isUsed)

    def declined(self, message: str) -> None:
        slicer.util.warningDisplay(message)

    def withRuntime(self, runtime: Runtime, action: Callable[[], None]) -> None:
        """Install the runtime first if it is missing and the user agrees."""
        self.status.text = ""
        if runtime.isInstalled():
            action()
            return
        runtime.checkInstallable()
        if slicer.util.confirmOkCancelDisplay(runtime.consentText()):
            self.watch(runtime.install(), lambda _: action())
        else:
            self.status.text = "Nothing was installed."

    def watch(self, job: Job, then: Callable[[Any], None]) -> None:
        self.job, self._then = job, then
        self.showProgress(job)
        self.timer.start()
        self.refresh()

    def showProgress(self, job: Job | None) -> None:
        if job is None:
            self._progressRow.visible, self._progressOf = False, None
        elif job is not self._progressOf:
            self._progressOf, self._progressDue = job, time.monotonic() + _PROGRESS_SECONDS
            self.status.text = job.message
        elif time.monotonic() > self._progressDue:
            self._progressRow.visible, self._progressDue = True, time.monotonic() + _PROGRESS_SECONDS
            self.progress.setRange(0, 100 if job.fraction else 0)
            self.progress.value = round(100 * job.fraction)
            self.status.text = job.message
            self._echo(job.message)

    def poll(self) -> None:
        job = self.job
        if job is None:
            self.timer.stop()
            return
        job.poll()
        self.showProgress(job if job.running else None)
        if job.running or self.job is not job:
            return
        self.job, self.status.text = None, ""
        if job.error:
            if not isinstance(job.error, PpaiError):
                logging.error("A result could not be loaded", exc_info=job.error)
            self.report(job.error)
        else:
            self._then(job.result)
            self.refresh()
        self._echo(self.status.text)

    def _echo(self, text: str) -> None:
        """On a laptop's screen, the panel's own messages are often below the fold."""
        if self.isOpen and moduleIsOpen():
            slicer.util.showStatusMessage(" | ".join(text.splitlines()))

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def cleanup(self) -> None:
        self.timer.stop()
        self.timer.disconnect("timeout()")
        self.cancel()
