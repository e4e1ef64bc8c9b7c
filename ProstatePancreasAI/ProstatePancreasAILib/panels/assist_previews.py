"""Keeps Assist's preview in step with its prompts, its options and the selected segment."""

from typing import TYPE_CHECKING, Any

from ..logic.previews import PreviewChain
from ..scene.case import Selection
from ..scene.editor import selectInEditor
from ..scene.prompts import Prompts
from ..scene.segmentations import EDIT_EVENTS

if TYPE_CHECKING:
    from .assist import AssistPanel


class Previews:
    def __init__(self, assist: "AssistPanel") -> None:
        self._assist = assist
        self._logic = assist.logic
        self.prompts = Prompts(self.outdate)
        self.chain = PreviewChain(self._logic)
        self.isStale = False
        self._promptedOn: Any = None
        self._correcting = Selection()

    def place(self, kind: str) -> None:
        if self._promptedOn not in (None, self._assist.scan()):
            self._assist.clear()
        self._promptedOn = self._assist.scan()
        self.prompts.place(kind)

    def outdate(self, *_: Any) -> None:
        if self._promptedOn is not None:
            self.isStale = True
            self._assist.timer.start()

    def update(self) -> None:
        """Prompts go with their scan, and a correction with its segment."""
        self.isStale = False
        assist, logic = self._assist, self._logic
        scan, target = assist.scan(), assist.target()
        if self._correcting.segment and self._correcting != target and logic.corrected and logic.hasPreview():
            logic.apply(*self._correcting, "replace")
            if target.segment:
                selectInEditor(*target, scan)
            assist.clear()
            assist.status.text = "The correction went into the segment that it was made on."
        elif scan is not self._promptedOn or scan is None:
            assist.clear()
        else:
            self._ask(scan, target)
        assist.refresh()

    def _ask(self, scan: Any, target: Selection) -> None:
        assist, logic, options = self._assist, self._logic, self._assist.options
        hasBox = any(prompt.kind == "box" for prompt in self.prompts.given)
        corrects = options.refine.checked and target.segment is not None and not hasBox
        self._follow(target if corrects else Selection())
        logic.modelFolder = options.folder.currentPath
        request = self.chain.advance(
            scan,
            self.prompts,
            self._correcting,
            view=options.view.currentData or None,
            one_slice=options.oneSlice.checked,
            organ_models=not options.samOnly.checked,
        )
        if request:
            assist.watch(request, self.outdate)
            assist.keepWorker()
        elif logic.preview:
            how = "Replace (Alt+R) applies it." if logic.corrected else "Add (Alt+A) or Replace (Alt+R)."
            assist.status.text = f"Preview: {logic.preview.summary['volume_ml']:.1f} ml. {how}"
        elif not self.prompts.given:
            assist.status.text = ""

    def _follow(self, correcting: Selection) -> None:
        """A correction is made again when its segment is painted on."""
        if correcting != self._correcting:
            self._correcting = correcting
            self._assist.settings.removeObservers(self.outdate)
            for event in EDIT_EVENTS if correcting.node else ():
                self._assist.settings.addObserver(correcting.node, event, self.outdate)

    def clear(self) -> None:
        self.prompts.clear()
        self._follow(Selection())
        self.chain.forget()
        self._logic.clearPreview()
        self._promptedOn = None
        self.isStale = False
