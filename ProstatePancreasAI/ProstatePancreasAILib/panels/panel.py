"""What every panel shares: a form, one job at a time with progress and cancel, messages and shortcuts."""

import logging
from collections.abc import Callable
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.core.errors import NoConfidentResult, PpaiError, describe
from prostate_pancreas_ai.models.hub import DownloadNeeded

from ..logic.job import Cancelled, Pending, Result
from ..logic.runtime import Runtime
from .form import Form, plainLabel, setAvailable
from .settings import Settings

_POLL_MS = 50
NO_SCAN = "Load a scan first."


class Panel:
    title = purpose = ""

    def __init__(self, logic: Any, settings: Settings) -> None:
        self.logic, self.settings = logic, settings
        self.job: Pending | None = None
        self._then: Callable[[Any], None] = lambda _: None
        self._shortcuts: list[Any] = []
        self.widget, top, self._progressRow = qt.QWidget(), qt.QWidget(), qt.QWidget()
        self.status, self.progress, self.cancelButton = plainLabel(), qt.QProgressBar(), qt.QPushButton("Cancel")
        self.cancelButton.toolTip = "Stop the work. Nothing is changed."
        self.cancelButton.connect("clicked()", self.guard(self.cancel))
        row = qt.QHBoxLayout(self._progressRow)
        row.addWidget(self.progress)
        row.addWidget(self.cancelButton)
        self._progressRow.visible = False
        column = qt.QVBoxLayout(self.widget)
        heading, self.hint = plainLabel(), plainLabel()
        heading.text = self.purpose
        for part in (heading, top, self.hint, self._progressRow, self.status):
            column.addWidget(part)
        column.addStretch(1)
        self.timer = qt.QTimer()
        self.timer.interval = _POLL_MS
        self.timer.connect("timeout()", self.guard(self.poll))
        form = Form(top, settings, self.guard)
        form.layout.setContentsMargins(0, 0, 0, 0)
        self.build(form)
        settings.addObserver(slicer.mrmlScene, slicer.mrmlScene.EndCloseEvent, self._forgetResult)
        settings.onChange.append(self.refresh)
        settings.onNewModels.append(self.listModels)
        self.refresh()

    def build(self, form: Form) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Bring the buttons in line with the selections."""
        raise NotImplementedError

    def _forgetResult(self, *_: Any) -> None:
        self.status.text = ""
        self.settings.refresh()

    def listModels(self) -> None:
        """For panels that offer models, when one has been added."""

    def allow(self, button: Any, *needs: tuple[Any, str]) -> None:
        """Enable a button when no job runs and every (thing, what to do without it) is there."""
        lacking = next((advice for thing, advice in needs if not thing), "")
        setAvailable(button, "Wait for the running job, or cancel it." if self.job else lacking)

    def allowMain(self, button: Any, *needs: tuple[Any, str]) -> None:
        """`allow`, with the reason also written out, since few people hover over a disabled button."""
        self.allow(button, *needs)
        self.hint.text = "" if button.enabled or self.job else button.toolTip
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
        repeated = self.status.text == describe(error)
        self.status.text = describe(error)
        self.refresh()
        if isinstance(error, NoConfidentResult):
            self.declined(describe(error))
        elif isinstance(error, DownloadNeeded):
            self.status.text = "Nothing was downloaded."
            if slicer.util.confirmOkCancelDisplay(
                f"{str(error).partition(' Pass ')[0]} Download all that the model needs?"
            ):
                self.agreedToDownload()
        elif not isinstance(error, Cancelled) and not repeated:
            slicer.util.errorDisplay(describe(error))

    def agreedToDownload(self) -> None:
        raise NotImplementedError

    def showWritten(self, result: Result) -> None:
        self.status.text = "\n".join([*result.summary.get("notes", []), f"Wrote {result.summary['output']}"])

    def declined(self, message: str) -> None:
        slicer.util.warningDisplay(message)

    def withRuntime(self, runtime: Runtime, action: Callable[[], None]) -> None:
        """Install the runtime first if it is missing and the user agrees."""
        self.status.text = ""
        if runtime.isInstalled():
            action()
        elif slicer.util.confirmOkCancelDisplay(runtime.consentText()):
            self.watch(runtime.install(), lambda _: action())
        else:
            self.status.text = "Nothing was installed."

    def watch(self, job: Pending, then: Callable[[Any], None]) -> None:
        self.job, self._then = job, then
        self.showProgress(job)
        self.timer.start()
        self.refresh()

    def showProgress(self, job: Pending | None) -> None:
        self._progressRow.visible = job is not None
        if job:
            self.progress.setRange(0, 100 if job.fraction else 0)
            self.progress.value = round(100 * job.fraction)
            self.status.text = job.message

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

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def addShortcuts(self, actions: dict[str, Callable[[], Any]]) -> None:
        """They belong to the main window, so that they also work in the Segment Editor."""
        self.removeShortcuts()
        for keys, action in actions.items():
            shortcut = qt.QShortcut(slicer.util.mainWindow() or self.widget)
            shortcut.setKey(qt.QKeySequence(keys))
            shortcut.connect("activated()", self.guard(action))
            self._shortcuts.append(shortcut)

    def removeShortcuts(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.disconnect("activated()")
            shortcut.setParent(None)
        self._shortcuts = []

    def cleanup(self) -> None:
        self.timer.stop()
        self.timer.disconnect("timeout()")
        self.removeShortcuts()
        self.cancel()
