"""Assist: prompts with their preview, and Spread. There is one, wherever its buttons and keys are pressed."""

import time
from typing import Any

import qt
import slicer
import vtk

from prostate_pancreas_ai.core.errors import InputError, NoConfidentResult
from prostate_pancreas_ai.models.hub import SAM, DownloadNeeded

from ..logic import workers
from ..logic.job import Result
from ..logic.previews import PreviewChain
from ..scene.case import MASK, SCAN, Selection
from ..scene.editor import activeEffectName, editorIsOpen, editorNode, editorWidget, selectInEditor
from ..scene.modules import moduleIsOpen
from ..scene.prompts import Prompts
from ..scene.segmentations import EDIT_EVENTS
from ..scene.slices import goToSlice, sliceInView
from ..scene.snapshots import onScan
from .advice import forPanel
from .assist_controls import AssistOptions, PromptButtons, SpreadButtons
from .form import SEGMENTATIONS, VOLUMES, Form
from .keys import Shortcuts, UndoKeys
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
        self.prompts = Prompts(self._promptsChanged)
        self._chain = PreviewChain(self.logic)
        self._stale = False
        self._promptedOn: Any = None
        self._correcting = Selection()
        self._told = ""
        self.volume = form.node("Scan", SCAN, VOLUMES, "Any CT or MRI volume.")
        self.segmentation = form.node("Mask", MASK, SEGMENTATIONS, "The mask to work on.", "A new one")
        self.segment = SegmentChoice(form, self.settings, self.guard)
        self.buttons = PromptButtons(form, self)
        self.spreading = SpreadButtons(form, self)
        self.options = AssistOptions(below, self)
        self.shortcuts = Shortcuts(lambda: self.target().node)
        self.shortcuts.set({keys: self.guard(action) for keys, action in self._keys().items()})
        self.undoKeys = UndoKeys(self.guard(self.undo), self.guard(self.redo), self._undoesPrompts)
        self._idleTimer = qt.QTimer()
        self._idleTimer.connect("timeout()", self._releaseWorker)
        self.settings.onChange.append(self._promptsChanged)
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
        self._promptsChanged()
        self.refresh()

    def isReady(self) -> bool:
        return self.logic.hasPreview() and not self._stale

    def refresh(self) -> None:
        self.hint.text = "" if self.scan() else NO_SCAN
        self.hint.visible = bool(self.hint.text)
        for view in self.views:
            view.refresh()
        self.undoKeys.update()
        if self.status.text not in ("", self._told) and not self.job:
            slicer.util.showStatusMessage(self.status.text.replace("\n", " "))
        self._told = self.status.text

    def _keepWorker(self) -> None:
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
            if self._promptedOn not in (None, self.scan()):
                self.clear()
            self._promptedOn = self.scan()
            self.prompts.place(kind)
            # It starts while the user aims.
            if not self.job:
                self._keepWorker()

        self.withRuntime(self.logic.runtime, begin)

    def _promptsChanged(self, *_: Any) -> None:
        if self._promptedOn is not None:
            self._stale = True
            self.timer.start()

    def poll(self) -> None:
        super().poll()
        if self._stale and not self.job:
            self._stale = False
            self._update()

    def _update(self) -> None:
        """Prompts go with their scan, and a correction with its segment."""
        scan, target = self.scan(), self.target()
        if self._correcting.segment and self._correcting != target and self.logic.corrected and self.logic.hasPreview():
            self.logic.apply(*self._correcting, "replace")
            if target.segment:
                selectInEditor(*target, scan)
            self.clear()
            self.status.text = "The correction went into the segment that it was made on."
        elif scan is not self._promptedOn or scan is None:
            self.clear()
        else:
            self._ask(scan, target)
        self.refresh()

    def _ask(self, scan: Any, target: Selection) -> None:
        options = self.options
        hasBox = any(prompt.kind == "box" for prompt in self.prompts.given)
        corrects = options.refine.checked and target.segment is not None and not hasBox
        self._follow(target if corrects else Selection())
        self.logic.modelFolder = options.folder.currentPath
        request = self._chain.advance(
            scan,
            self.prompts,
            self._correcting,
            view=options.view.currentData or None,
            one_slice=options.oneSlice.checked,
            organ_models=not options.samOnly.checked,
        )
        if request:
            self.watch(request, self._promptsChanged)
            self._keepWorker()
        elif self.logic.preview:
            how = "Replace (Alt+R) applies it." if self.logic.corrected else "Add (Alt+A) or Replace (Alt+R)."
            self.status.text = f"Preview: {self.logic.preview.summary['volume_ml']:.1f} ml. {how}"
        elif not self.prompts.given:
            self.status.text = ""

    def _follow(self, correcting: Selection) -> None:
        """A correction is made again when its segment is painted on."""
        if correcting != self._correcting:
            self._correcting = correcting
            self.settings.removeObservers(self._promptsChanged)
            for event in EDIT_EVENTS if correcting.node else ():
                self.settings.addObserver(correcting.node, event, self._promptsChanged)

    def report(self, error: Exception) -> None:
        if isinstance(error, DownloadNeeded):
            self.logic.mayDownload = slicer.util.confirmOkCancelDisplay(f"{SAM.consent_text} Download it now?")
            self.status.text = (
                "" if self.logic.mayDownload else f"Without a download, choose a copy of {SAM.name} under Advanced."
            )
            if self.logic.mayDownload:
                self._chain.forget()
                self._promptsChanged()
        elif isinstance(error, InputError | NoConfidentResult):
            # A dialog after each stray click would be in the way.
            self.status.text = forPanel(str(error))
        else:
            super().report(error)
        self.refresh()

    def forgetResult(self) -> None:
        super().forgetResult()
        self._promptsChanged()

    def _catchUp(self) -> None:
        while isinstance(self.job, workers.Request) or (self._stale and not self.job):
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
        elif self.prompts.given and self._chain.hasAnswers:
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
            self._keepWorker()
            self.watch(self.logic.startSpread(*target, scan, right), self._showSpread)

        self.withRuntime(self.logic.runtime, start)

    def _showSpread(self, result: Result) -> None:
        summary, count = result.summary, len(result.summary["fixed"])
        following = "No other is in doubt."
        if summary["next_slice"]:
            goToSlice(result.nodes["volume"], summary["next_slice"])
            following = "Correct this one next, or say that it is right."
        self.say([f"{count} {'slice is' if count == 1 else 'slices are'} fixed. {following}", *summary["notes"]])
        self.settings.caseChanged()

    def startAfresh(self) -> None:
        if self.target().segment and self.scan():
            self.logic.drafts.startAfresh(*self.target(), self.scan())
            self.status.text = "No slice is fixed now."
            self.refresh()

    def _undoesPrompts(self) -> bool:
        """Not while another of the editor's tools is in hand, whose stroke was then the last thing done."""
        return bool(self.prompts.given) and (self.effect is not None or not activeEffectName())

    def undo(self) -> None:
        if self._undoesPrompts():
            self.prompts.takeBackLast()
        else:
            self._stepInEditor("undo")

    def redo(self) -> None:
        self._stepInEditor("redo")

    def _stepInEditor(self, step: str) -> None:
        """On our tabs, only for a mask that they show."""
        if not moduleIsOpen() or editorNode().GetSegmentationNode() in self.case.editable:
            getattr(editorWidget(), step)()
            self.status.text = ""
            self.settings.caseChanged()

    def clear(self) -> None:
        # An installation goes on, and so does Spread.
        if isinstance(self.job, workers.Request) and self.prompts.given:
            self.cancel()
        self.prompts.clear()
        self._follow(Selection())
        self._chain.forget()
        self.logic.clearPreview()
        self._promptedOn, self._stale, self.status.text = None, False, ""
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
