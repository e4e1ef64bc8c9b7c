"""Placing prompts and following them with a preview: what the Assist tab and the Segment Editor's effect share."""

import time
from typing import Any, ClassVar

import qt
import slicer
import vtk

from prostate_pancreas_ai.core.errors import InputError, NoConfidentResult
from prostate_pancreas_ai.models.hub import SAM, DownloadNeeded
from prostate_pancreas_ai.pipelines.prompted.prompts import VIEWS

from ..logic import workers
from ..logic.job import Result
from ..scene.frames import Frame
from ..scene.markups import addMarkupsNode, markupsFromNodes, startPlacing, stopPlacing
from ..scene.segmentations import segmentationFromNode
from .advice import forPanel
from .form import BOXES, POINTS, Form, setAvailable
from .keys import Shortcuts
from .panel import NO_SCAN, Panel

_PROMPTS = {
    "box": (BOXES[0], (1.0, 0.85, 0.2)),
    "include": (POINTS[0], (0.0, 0.8, 0.4)),
    "exclude": (POINTS[0], (0.9, 0.2, 0.2)),
}


class PromptingPanel(Panel):
    _wantingKeys: ClassVar[list["PromptingPanel"]] = []
    _all: ClassVar[list["PromptingPanel"]] = []

    @classmethod
    def finishAll(cls) -> None:
        """Before a case is left. A preview is applied where that can mean only one thing."""
        for panel in cls._all:
            while panel.job or panel._stale:
                time.sleep(0.02)
                panel.poll()
            if not panel.logic.hasPreview():
                continue
            node, segmentId = panel.target()
            if segmentId and not panel.refine.checked and segmentationFromNode(node, only=segmentId).mask().count:
                raise InputError(
                    "Assist's preview is not yet in the mask. Add (Alt+A), Replace (Alt+R) or Clear it (Alt+C)."
                )
            panel.change("replace")
            panel.clear()

    def scan(self) -> Any:
        raise NotImplementedError

    def target(self) -> tuple[Any, str]:
        """The segmentation node and the ID of the segment that is to change."""
        raise NotImplementedError

    def change(self, operation: str) -> None:
        """Add the preview to the target, subtract it, or replace the target with it."""
        raise NotImplementedError

    def addScanRows(self, form: Form) -> None:
        """For a panel that has its own selectors."""

    def addTargetRows(self, form: Form) -> None:
        """For a panel that has its own selectors."""

    def build(self, form: Form, below: Form) -> None:
        self._all.append(self)
        self.prompts: dict[str, Any] = {}
        self._stale = False
        self._asked: Any = None
        self.addScanRows(form)
        self.boxButton, self.includeButton, self.excludeButton, self.clearButton = form.buttons(
            ("Box", "Draw a box around the structure (Alt+B).", lambda: self.place("box")),
            ("Include", "Click on what belongs to it (Alt+I).", lambda: self.place("include")),
            ("Exclude", "Click on what does not (Alt+X).", lambda: self.place("exclude")),
            ("Clear", "Remove the prompts and the preview (Alt+C).", self.clear),
        )
        self.oneSlice = form.flag(
            "Use the box on its middle slice only",
            "Assist.OneSlice",
            "Otherwise the mask is carried through the whole box.",
        )
        self.addTargetRows(form)
        self.refine = form.flag(
            "Start from this segment", "Assist.Refine", "Clicks then correct the segment; finish with Replace."
        )
        advanced = form.section("Advanced")
        self.view = advanced.choice(
            "View",
            "Assist.View",
            {"": "The one drawn in"} | {view: view.capitalize() for view in VIEWS},
            "The slices that the model looks at.",
        )
        self.samOnly = advanced.flag(
            "Never use the organ models",
            "Assist.SamOnly",
            "By default, a box that fits the prostate or pancreas goes to its own model.",
        )
        self.folder = advanced.path(
            "Own model", "Assist.Folder", f"A copy of {SAM.name}, for computers without a network.", folder=True
        )
        self.addButton, self.subtractButton, self.replaceButton = form.buttons(
            ("Add", "Add the preview to the segment (Alt+A).", lambda: self.apply("add")),
            ("Subtract", "Take the preview out of the segment (Alt+S).", lambda: self.apply("subtract")),
            ("Replace", "Make the segment equal to the preview (Alt+R).", lambda: self.apply("replace")),
        )
        self.shortcuts = Shortcuts(lambda: self.target()[0])
        for flag in (self.oneSlice, self.refine, self.samOnly):
            flag.connect("toggled(bool)", self._promptsChanged)
        self.view.connect("currentIndexChanged(int)", self._promptsChanged)
        self._idleTimer = qt.QTimer()
        self._idleTimer.connect("timeout()", self._releaseWorker)

    def _keys(self) -> dict[str, Any]:
        buttons = (
            self.boxButton,
            self.includeButton,
            self.excludeButton,
            self.clearButton,
            self.addButton,
            self.subtractButton,
            self.replaceButton,
        )
        return {f"Alt+{key}": button.click for key, button in zip("BIXCASR", buttons, strict=True)}

    def setActive(self, active: bool) -> None:
        """Qt ignores a key that has two owners, so only the panel that became active last has them."""
        self.shortcuts.tabIsOpen = active
        for node in () if active else self.prompts.values():
            stopPlacing(node)
        for panel in self._wantingKeys:
            panel.shortcuts.set({})
        self._wantingKeys[:] = [panel for panel in self._wantingKeys if panel is not self] + ([self] if active else [])
        for panel in self._wantingKeys[-1:]:
            panel.shortcuts.set(panel._keys())

    def refresh(self) -> None:
        for button in (self.boxButton, self.includeButton, self.excludeButton):
            setAvailable(button, "" if self.scan() else NO_SCAN)
        for button in (self.addButton, self.subtractButton, self.replaceButton):
            self.allowMain(
                button,
                (self.scan(), NO_SCAN),
                (self.logic.hasPreview() and not self._stale, "Place a box or a point first."),
            )

    def place(self, kind: str) -> None:
        def begin() -> None:
            if kind == "box":
                self._remove(kind)
            if kind not in self.prompts or not slicer.mrmlScene.IsNodePresent(self.prompts[kind]):
                className, color = _PROMPTS[kind]
                node = self.prompts[kind] = addMarkupsNode(className, f"Assist {kind}", color)
                node.SetSaveWithScene(False)
                node.GetDisplayNode().SetTextScale(0)
                for event in (
                    node.PointPositionDefinedEvent,
                    node.PointModifiedEvent,
                    node.PointRemovedEvent,
                    vtk.vtkCommand.ModifiedEvent,
                ):
                    self.settings.addObserver(node, event, self._promptsChanged)
            startPlacing(self.prompts[kind], keepPlacing=kind != "box")

        self.withRuntime(self.logic.runtime, begin)

    def _promptsChanged(self, *_: Any) -> None:
        self._stale = bool(self.prompts)
        self.timer.start()

    def _placed(self) -> dict[str, Any]:
        return {kind: node for kind, node in self.prompts.items() if slicer.mrmlScene.IsNodePresent(node)}

    def poll(self) -> None:
        super().poll()
        if self._stale and not self.job:
            self._stale = False
            self._update()

    def _update(self) -> None:
        """Ask again only if something that matters has changed; a mouse moving over a view is not that."""
        volume, nodes = self.scan(), self._placed()
        exclude = nodes.pop("exclude", None)
        markups = markupsFromNodes(Frame.of(volume), nodes.values(), exclude) if volume else None
        target = self.target()
        options = (
            target if self.refine.checked and all(target) else None,
            self.view.currentData or None,
            self.oneSlice.checked,
            not self.samOnly.checked,
        )
        if not markups or not (markups.boxes or markups.points):
            self._asked = None
            self.logic.clearPreview()
        elif (asked := (repr(markups), options, self.folder.currentPath)) != self._asked:
            self._asked, self.logic.modelFolder = asked, self.folder.currentPath
            self.watch(self.logic.start(volume, nodes.values(), exclude, *options), self._show)
            self._idleTimer.interval = round(1000 * workers.IDLE_SECONDS)
            self._idleTimer.start()
        self.refresh()

    def _show(self, result: Result) -> None:
        self.status.text = (
            f"Preview: {result.summary['volume_ml']:.1f} ml, from {result.summary['models'][-1]['name']}."
        )

    def report(self, error: Exception) -> None:
        self.logic.clearPreview()
        if isinstance(error, DownloadNeeded):
            self.logic.mayDownload = slicer.util.confirmOkCancelDisplay(f"{SAM.consent_text} Download it now?")
            self.status.text = (
                "" if self.logic.mayDownload else f"Without a download, choose a copy of {SAM.name} under Advanced."
            )
            self._asked, self._stale = None, self.logic.mayDownload
        elif isinstance(error, InputError | NoConfidentResult):
            # A dialog after each stray click would be in the way.
            self.status.text = forPanel(str(error))
        else:
            super().report(error)
        self.refresh()

    def _releaseWorker(self) -> None:
        if not self.job:
            self._idleTimer.stop()
            self.logic.stopWorker()

    def apply(self, operation: str) -> None:
        try:
            self.change(operation)
        except InputError as error:
            # The preview stays, for another try.
            self.status.text = str(error)
            return
        self.clear()
        self.status.text = "Applied. The Segment Editor's Undo takes it back."

    def _remove(self, kind: str) -> None:
        node = self.prompts.pop(kind, None)
        if node is not None and slicer.mrmlScene.IsNodePresent(node):
            stopPlacing(node)
            slicer.mrmlScene.RemoveNode(node)

    def clear(self) -> None:
        # An installation goes on.
        if isinstance(self.job, workers.Request):
            self.cancel()
        self.settings.removeObservers(self._promptsChanged)
        for kind in list(self.prompts):
            self._remove(kind)
        self.logic.clearPreview()
        self._asked, self._stale, self.status.text = None, False, ""
        self.refresh()

    def cleanup(self) -> None:
        super().cleanup()
        self._all.remove(self)
        self.setActive(False)
        self._idleTimer.stop()
        self._idleTimer.disconnect("timeout()")
        self.logic.stopWorker()
