"""What Ctrl+Z takes back: Assist's last prompt, or else the Segment Editor's last step."""

from typing import TYPE_CHECKING

from ..scene.editor import activeEffectName, editorNode, editorWidget
from ..scene.modules import moduleIsOpen
from .keys import UndoKeys

if TYPE_CHECKING:
    from .assist import AssistPanel


def undoKeysFor(assist: "AssistPanel") -> UndoKeys:
    def undoesPrompts() -> bool:
        """Not while another of the editor's tools is in hand, whose stroke was then the last thing done."""
        return bool(assist.prompts.given) and (assist.effect is not None or not activeEffectName())

    def stepInEditor(step: str) -> None:
        """On our tabs, only for a mask that they show."""
        if not moduleIsOpen() or editorNode().GetSegmentationNode() in assist.case.editable:
            getattr(editorWidget(), step)()
            assist.status.text = ""
            assist.settings.caseChanged()

    def undo() -> None:
        if undoesPrompts():
            assist.prompts.takeBackLast()
        else:
            stepInEditor("undo")

    return UndoKeys(assist.guard(undo), assist.guard(lambda: stepInEditor("redo")), undoesPrompts)
