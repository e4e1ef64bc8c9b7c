"""Assist as a Segment Editor effect.

Slicer runs this file as a top-level module with its folder's name, replacing any of that name, and looks for a class
with the file's name. So the folder holds nothing else, and imports are absolute.
It makes an effect for every editor, so the controls are built only when one is first chosen.
"""

from pathlib import Path
from typing import Any

import qt
import slicer
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic


def newEffect() -> Any:
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource(Path(__file__).as_posix())
    return effect


class ProstatePancreasAssistEffect(AbstractScriptedSegmentEditorEffect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name, scriptedEffect.title = "ProstatePancreasAssist", "Assist"
        scriptedEffect.showEffectCursorInSliceView = False
        AbstractScriptedSegmentEditorEffect.__init__(self, scriptedEffect)
        self.panel: Any = None

    def clone(self) -> Any:
        return newEffect()

    def icon(self) -> Any:
        return qt.QIcon(slicer.modules.ProstatePancreasAIInstance.resourcePath("Icons/ProstatePancreasAI.png"))

    def helpText(self) -> str:
        return "Outline or correct any structure with a box and clicks.<br>It runs on this computer. For research only."

    def activate(self) -> None:
        if self.panel is None:
            from ProstatePancreasAILib.logic import AssistLogic
            from ProstatePancreasAILib.panels.assist_in_editor import EditorAssistPanel
            from ProstatePancreasAILib.panels.settings import Settings

            # The settings are those of the module's own panels.
            module = ScriptedLoadableModuleLogic()
            module.moduleName = "ProstatePancreasAI"
            self.panel = EditorAssistPanel(AssistLogic(), Settings(module.getParameterNode), self.scriptedEffect)
            self.scriptedEffect.addOptionsWidget(self.panel.widget)
        self.panel.setActive(True)

    def deactivate(self) -> None:
        if self.panel:
            self.panel.setActive(False)

    def interactionNodeModified(self, interactionNode: Any) -> None:
        """Left to itself, an effect ends as soon as a point is to be placed."""

    def cleanup(self) -> None:
        panel, self.panel = self.panel, None
        if panel:
            panel.cleanup()
            panel.settings.cleanup()
