"""Assist's buttons. Its tab, the Segment Editor's effect and Review each show some, and all drive the one Assist."""

from typing import TYPE_CHECKING, Any

from prostate_pancreas_ai.imaging.slices import VIEWS
from prostate_pancreas_ai.models.hub import SAM

from .form import Form, plainLabel, setAvailable
from .panel import NO_SCAN

if TYPE_CHECKING:
    from .assist import AssistPanel

_STROKES = "Click, scribble, or draw a loop around"


class SpreadButtons:
    def __init__(self, form: Form, assist: "AssistPanel") -> None:
        self._assist = assist
        self.spreadButton, self.rightButton = form.buttons(
            (
                "Spread",
                "Keep the slices that you have corrected, with any tool, and let the others follow (Alt+G).",
                assist.guard(assist.spread),
            ),
            (
                "This slice is right",
                "Keep the slice in view as it is, even if it is empty, and spread (Alt+K).",
                assist.guard(lambda: assist.spread(sliceIsRight=True)),
            ),
        )
        assist.views.append(self)

    def refresh(self) -> None:
        assist = self._assist
        for button in (self.spreadButton, self.rightButton):
            assist.allow(button, (assist.scan(), NO_SCAN), (assist.target().segment, "Select a segment first."))


class PromptButtons:
    def __init__(self, form: Form, assist: "AssistPanel") -> None:
        self._assist = assist
        self.boxButton, self.includeButton, self.excludeButton, self.clearButton = form.buttons(
            ("Box", "Draw a box around the structure (Alt+B).", lambda: assist.place("box")),
            ("Include", f"{_STROKES} what belongs to it (Alt+I).", lambda: assist.place("include")),
            ("Exclude", f"{_STROKES} what does not (Alt+X).", lambda: assist.place("exclude")),
            ("Clear", "Remove all prompts and the preview (Alt+C). Ctrl+Z takes back the last.", assist.clear),
        )
        self.addButton, self.subtractButton, self.replaceButton = form.buttons(
            ("Add", "Add the preview to the segment (Alt+A).", lambda: assist.apply("add")),
            ("Subtract", "Take the preview out of the segment (Alt+S).", lambda: assist.apply("subtract")),
            ("Replace", "Make the segment equal to the preview (Alt+R).", lambda: assist.apply("replace")),
        )
        assist.views.append(self)

    def refresh(self) -> None:
        assist = self._assist
        for button in (self.boxButton, self.includeButton, self.excludeButton):
            setAvailable(button, "" if assist.scan() else NO_SCAN)
        ready = (assist.scan(), NO_SCAN), (assist.isReady(), "Place a box or a point first.")
        for button in (self.addButton, self.replaceButton):
            assist.allow(button, *ready)
        isWhole = "The preview is the whole corrected segment. Replace applies it."
        assist.allow(self.subtractButton, *ready, (assist.logic.corrected is None, isWhole))


class StatusLine:
    """What Assist says on its own tab."""

    def __init__(self, form: Form, assist: "AssistPanel") -> None:
        self._assist = assist
        self.label: Any = form.add("", plainLabel())
        assist.views.append(self)

    def refresh(self) -> None:
        self.label.text = self._assist.status.text
        self.label.visible = bool(self.label.text)


class AssistOptions:
    """They are settings of the scene, so every copy of them agrees."""

    def __init__(self, form: Form, assist: "AssistPanel") -> None:
        self.refine = form.flag(
            "Start from this segment",
            "Assist.Refine",
            "Clicks and strokes then correct it. Otherwise, and after a box, they draw something new.",
            checked=True,
        )
        advanced = form.section("Advanced")
        self.oneSlice = advanced.flag(
            "Change one slice only", "Assist.OneSlice", "Otherwise prompts act in 3D, and a box over all its depth."
        )
        self.view = advanced.choice(
            "View",
            "Assist.View",
            {"": "The one drawn in"} | {view: view.capitalize() for view in VIEWS},
            "The slices that the model looks at, and that This slice is right means.",
        )
        self.samOnly = advanced.flag(
            "Never use the organ models",
            "Assist.SamOnly",
            "By default, a box that fits the prostate or pancreas goes to its own model.",
        )
        self.folder = advanced.path(
            "Own model", "Assist.Folder", f"A copy of {SAM.name}, for computers without a network.", folder=True
        )
        (self.afreshButton,) = advanced.buttons(
            ("Forget the fixed slices", "Spread may then change every slice of this segment again.", assist.startAfresh)
        )
