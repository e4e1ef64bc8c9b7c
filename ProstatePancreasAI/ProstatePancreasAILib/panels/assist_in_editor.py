"""Assist's controls inside a Segment Editor, whose volume, segment, masking and undo they use."""

from typing import Any

import vtk

from prostate_pancreas_ai.core.errors import InputError

from ..scene.editing import changeSelectedSegment
from .prompting import PromptingPanel
from .settings import Settings


class EditorAssistPanel(PromptingPanel):
    purpose = "Draw a box or click, and apply the preview to the selected segment."

    def __init__(self, logic: Any, settings: Settings, effect: Any) -> None:
        self._effect = effect
        self._worksOn: Any = None
        super().__init__(logic, settings)
        settings.onNewScene.append(self.clear)

    def scan(self) -> Any:
        editor = self._effect.parameterSetNode()
        return editor and editor.GetSourceVolumeNode()

    def target(self) -> tuple[Any, str]:
        editor = self._effect.parameterSetNode()
        return (editor.GetSegmentationNode(), editor.GetSelectedSegmentID() or "") if editor else (None, "")

    def setActive(self, active: bool) -> None:
        super().setActive(active)
        # Our own tab has its own panel.
        self.shortcuts.tabIsOpen = False
        self.settings.removeObservers(self._editorChanged)
        if active:
            self.settings.addObserver(
                self._effect.parameterSetNode(), vtk.vtkCommand.ModifiedEvent, self._editorChanged
            )
            self._worksOn = self.scan(), self.target()[0]
        self.clear()

    def _editorChanged(self, *_: Any) -> None:
        """Prompts go with the volume. Another segment keeps them, since people often choose it last."""
        before, self._worksOn = self._worksOn, (self.scan(), self.target()[0])
        if before != self._worksOn:
            self.clear()
        else:
            self._promptsChanged()
            self.refresh()

    def change(self, operation: str) -> None:
        if not self._effect.confirmCurrentSegmentVisible():
            raise InputError("The selected segment is hidden, and was not changed.")
        changeSelectedSegment(self._effect, self.logic.preview.node, operation)
