"""Assist applies previews, and spreads. There is one, wherever its buttons and keys are pressed."""

import time
from typing import Any

import qt
import slicer
import vtk

from prostate_pancreas_ai.core.errors import InputError, NoConfidentResult
from prostate_pancreas_ai.models.hub import SAM, DownloadNeeded

from ..logic import workers
from ..logic.job import Result
from ..scene.case import MASK, SCAN, Selection
from ..scene.editor import editorIsOpen, editorNode, selectInEditor
from ..scene.slices import goToSlice, sliceInView
from ..scene.snapshots import onScan
from .advice import forPanel
from .assist_controls import AssistOptions, PromptButtons, SpreadButtons
from .assist_previews import Previews
from .assist_undo import undoKeysFor
from .form import SEGMENTATIONS, VOLUMES, Form
from .keys import Shortcuts
from .panel import NO_SCAN, Panel
from .segment_choice import SegmentChoice

_UNAPPLIED = "Assist's preview is not yet in the mask. Add (Alt+A), Replace (Alt+R) or Clear it (Alt+C)."


class AssistPanel(Panel):
    title = "Assist"
    purpose = "Correct a few slices and Spread, or use a box, clicks and strokes. Also an effect in the Segment Editor."

    def build(self, form: Form, below: Form) -> None:
        self.views: list[Any] = []
        """Whatever shows its state, here or elsewhere."""
        self.effect: Any = None
        """The Segment Editor's effect, while that is in hand."""
        self.previews = Previews(self)
        self.prompts = self.previews.prompts
        self._told = ""
        self.volume = form.node("Scan", SCAN, VOLUMES, "Any CT or MRI volume.")
        self.segmentation = form.node("Mask", MASK, SEGMENTATIONS, "The mask to work on.", "A new one")
        self.segment = SegmentChoice(form, self.settings, self.guard)
        self.buttons = PromptButtons(form, self)
        self.spreading = SpreadButtons(form, self)
        self.options = AssistOptions(below, self)
        self.shortcuts = Shortcuts(lambda: self.target().node)
        self.shortcuts.set({keys: self.guard(action) for keys, action in self._keys().items()})
        self.undoKeys = undoKeysFor(self)
        self._idleTimer = qt.QTimer()
        self._idleTimer.connect("timeout()", self._releaseWorker)
        self.settings.onChange.append(self.previews.outdate)
        self.settings.onCaseChanged.append(self._targetChanged)
        self.settings.onNewScene.append(self._sceneChanged)
        self._watchEditor()

    def _keys(self) -> dict[str, Any]:
        buttons = self.buttons
        return {
            "Alt+B": buttons.boxButton.click,
            "Alt+I": buttons.includeButton.click,
            "Alt+X": buttons.excludeButton.click,
            "Alt+C": buttons.clearButton.click,
            # These wait for a preview that is under way, so that a quick hand loses no key.
            "Alt+A": lambda: self.apply("add"),
            "Alt+S": lambda: self.apply("subtract"),
            "Alt+R": lambda: self.apply("replace"),
            "Alt+G": self.spread,
            "Alt+K": lambda: self.spread(sliceIsRight=True),
        }

    def _editor(self) -> Any:
        """The settings of the Segment Editor that the user is in, if any."""
        if self.effect:
            return self.effect.parameterSetNode()
        return editorNode() if editorIsOpen() else None

    def scan(self) -> Any:
        editor = self._editor()
        return editor.GetSourceVolumeNode() if editor else self.case.scan

    def target(self) -> Selection:
        editor = self._editor()
        if editor is None:
            return self.case.selected
        return Selection(editor.GetSegmentationNode(), editor.GetSelectedSegmentID() or "")

    def setActive(self, active: bool) -> None:
        """Whether a tab is open on which its keys act."""
        self.shortcuts.tabIsOpen = active
        if not active:
            self.prompts.stopPlacing()

    def useEffect(self, effect: Any) -> None:
        """None when it is put down, as by Esc. The prompts and their preview stay."""
        self.effect = effect
        self.shortcuts.everywhere = effect is not None
        self._watchEditor()
        if effect is None:
            self.prompts.stopPlacing()
        self._targetChanged()

    def _watchEditor(self) -> None:
        self.settings.removeObservers(self._targetChanged)
        for editor in {editorNode(), self.effect and self.effect.parameterSetNode()} - {None}:
            self.settings.addObserver(editor, vtk.vtkCommand.ModifiedEvent, self._targetChanged)

    def _sceneChanged(self) -> None:
        self.logic.drafts.forget()
        self._watchEditor()
        self.clear()

    def _targetChanged(self, *_: Any) -> None:
        if self.settings.isChangingScene:
            return
        scan, target = self.scan(), self.target()
        if scan and scan.GetImageData() and target.segment:
            self.logic.drafts.notice(*target, scan)
        self.previews.outdate()
        self.refresh()

    def isReady(self) -> bool:
        return self.logic.hasPreview() and not self.previews.isStale

    def refresh(self) -> None:
        self.hint.text = "" if self.scan() else NO_SCAN
        self.hint.visible = bool(self.hint.text)
        for view in self.views:
            view.refresh()
        self.undoKeys.update()
        if self.status.text not in ("", self._told) and not self.job:
            slicer.util.showStatusMessage(self.status.text.replace("\n", " "))
        self._told = self.status.text

    def keepWorker(self) -> None:
        self.logic.modelFolder = self.options.folder.currentPath
        self.logic.readyWorker()
        self._idleTimer.interval = round(1000 * workers.IDLE_SECONDS)
        self._idleTimer.start()

    def _releaseWorker(self) -> None:
        if not self.job:
            self._idleTimer.stop()
            self.logic.stopWorker()

    def place(self, kind: str) -> None:
        def begin() -> None:
            self.previews.place(kind)
            # It starts while the user aims.
            if not self.job:
                self.keepWorker()

        self.withRuntime(self.logic.runtime, begin)

    def poll(self) -> None:
        super().poll()
        if self.previews.isStale and not self.job:
            self.previews.update()

    def report(self, error: Exception) -> None:
        if isinstance(error, DownloadNeeded):
            self.logic.mayDownload = slicer.util.confirmOkCancelDisplay(f"{SAM.consent_text} Download it now?")
            self.status.text = (
                "" if self.logic.mayDownload else f"Without a download, choose a copy of {SAM.name} under Advanced."
            )
            if self.logic.mayDownload:
                self.previews.chain.forget()
                self.previews.outdate()
        elif isinstance(error, InputError | NoConfidentResult):
            # A dialog after each stray click would be in the way.
            self.status.text = forPanel(str(error))
        else:
            super().report(error)
        self.refresh()

    def forgetResult(self) -> None:
        super().forgetResult()
        self.previews.outdate()

    def _catchUp(self) -> None:
        while isinstance(self.job, workers.Request) or (self.previews.isStale and not self.job):
            self.poll()
            time.sleep(0.01)

    def apply(self, operation: str) -> None:
        self._catchUp()
        if operation == "subtract" and self.logic.corrected:
            raise InputError("The preview is the whole corrected segment. Replace applies it.")
        if not self.logic.hasPreview():
            return
        node, segmentId = self.target()
        if self._editor() and not segmentId:
            raise InputError("Select the segment to change.")
        node = node or self.case.ensureSegmentation()
        selectInEditor(node, self.logic.apply(node, segmentId, operation, self.effect), self.scan())
        node.SetDisplayVisibility(True)
        self.clear()
        self.status.text = "Applied. Ctrl+Z takes it back."
        self.settings.caseChanged()

    def finish(self) -> None:
        """Before Spread, or before a case is left. A preview is applied where that can mean only one thing."""
        self._catchUp()
        if self.logic.hasPreview():
            target = self.target()
            if (
                target.segment
                and not self.logic.corrected
                and onScan(target.node, self.scan(), target.segmentId).filled
            ):
                raise InputError(_UNAPPLIED)
            self.apply("replace")
        elif self.prompts.given and self.previews.chain.hasAnswers:
            raise InputError("Assist's last prompt gave no preview. Take it back (Ctrl+Z), or Clear them all (Alt+C).")

    def spread(self, sliceIsRight: bool = False) -> None:
        """A second press while one runs is dropped, since it would be about a slice that nobody has seen."""
        if self.job and not self.prompts.given:
            return
        self.finish()
        scan, target = self.scan(), self.target()
        if scan is None or target.segment is None:
            raise InputError("Select the segment to spread.")
        right = [sliceInView(scan, self.options.view.currentData)] if sliceIsRight else []

        def start() -> None:
            self.keepWorker()
            self.watch(self.logic.startSpread(*target, scan, right), self._showSpread)

        self.withRuntime(self.logic.runtime, start)

    def _showSpread(self, result: Result) -> None:
        summary, count = result.summary, len(result.summary["fixed"])
        following = "No other is in doubt."
        if summary["next_slice"] is not None:
            goToSlice(result.nodes["volume"], summary["next_slice"])
            following = "Correct this one next, or say that it is right."
        self.say([f"{count} {'slice is' if count == 1 else 'slices are'} fixed. {following}", *summary["notes"]])
        self.settings.caseChanged()

    def startAfresh(self) -> None:
        if self.target().segment and self.scan():
            self.logic.drafts.startAfresh(*self.target(), self.scan())
            self.status.text = "No slice is fixed now."
            self.refresh()

    def clear(self) -> None:
        # An installation goes on, and so does Spread.
        if isinstance(self.job, workers.Request) and self.prompts.given:
            self.cancel()
        self.previews.clear()
        self.status.text = ""
        self.refresh()

    def cleanup(self) -> None:
        super().cleanup()
        self.views.clear()
        self.effect = None
        self.prompts.clear()
        self.logic.clearPreview()
        self.shortcuts.set({})
        self.undoKeys.cleanup()
        self._idleTimer.stop()
        self._idleTimer.disconnect("timeout()")
        self.logic.stopWorker()
