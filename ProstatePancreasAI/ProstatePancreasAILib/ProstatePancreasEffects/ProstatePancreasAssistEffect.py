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
        self.controls: Any = None

    def clone(self) -> Any:
        return newEffect()

    def icon(self) -> Any:
        return qt.QIcon(slicer.modules.ProstatePancreasAIInstance.resourcePath("Icons/ProstatePancreasAI.png"))

    def helpText(self) -> str:
        return "AI help, on this computer. For research only."

    def activate(self) -> None:
        from ProstatePancreasAILib.panels.assist_in_editor import EffectControls

        assist = slicer.util.getModuleWidget("ProstatePancreasAI").tabs.assist
        # Reloading the module makes another.
        if self.controls is None or self.controls.assist is not assist:
            if self.controls:
                self.controls.widget.visible = False
            self.controls = EffectControls(assist)
            self.scriptedEffect.addOptionsWidget(self.controls.widget)
        assist.useEffect(self.scriptedEffect)
        self.controls.comeIntoView()

    def deactivate(self) -> None:
        if self.controls and self.controls.assist.effect:
            self.controls.assist.useEffect(None)

    def interactionNodeModified(self, interactionNode: Any) -> None:
        """Left to itself, an effect ends as soon as a point is to be placed."""

    def cleanup(self) -> None:
        self.controls = None
