"""The Segment Editor's widget and its host for scripted effects, on the real editor logic.

The effects' side follows the source of Slicer 5.10 and 5.12, and offers only members that both have.
"""

import importlib.util
import sys
import types
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets

from .pythonqt import unwrap

_registered = {}


class ScriptedEffect:
    """qSlicerSegmentEditorScriptedEffect. Like every PythonQt object, it takes no new attributes."""

    __slots__ = ("_editor", "_frame", "_python", "name", "showEffectCursorInSliceView", "title")

    def __init__(self, parent):
        self._frame = None

    def setPythonSource(self, source):
        """The module is named after the file's folder. Whatever it holds under the file's name is called."""
        path, folder = Path(source), QtCore.QDir(source)
        assert path.stem.endswith("Effect") and folder.cdUp()
        name = folder.dirName()
        if not hasattr(sys.modules.get(name), path.stem):
            spec = importlib.util.spec_from_file_location(name, path)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        self._python = getattr(sys.modules[name], path.stem)(self)

    def self(self):
        return self._python

    def parameterSetNode(self):
        return self._editor.logic.GetSegmentEditorNode()

    def addOptionsWidget(self, widget):
        self._frame.layout().addRow(unwrap(widget))

    def confirmCurrentSegmentVisible(self):
        """Slicer asks about a hidden segment. This user cancels."""
        node = self.parameterSetNode()
        return int(node.GetSegmentationNode().GetDisplayNode().GetSegmentVisibility(node.GetSelectedSegmentID()))

    def saveStateForUndo(self):
        self._editor.saveStateForUndo()

    def defaultModifierLabelmap(self):
        assert self._editor.logic.ResetModifierLabelmapToDefault()
        return self._editor.logic.GetModifierLabelmap()

    def modifySelectedSegmentByLabelmap(self, image, mode):
        node = self.parameterSetNode()
        self._editor.logic.ModifySegmentByLabelmap(
            node.GetSegmentationNode(), node.GetSelectedSegmentID(), image, mode, True, False
        )


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        _registered[self.scriptedEffect.name] = self.scriptedEffect


def provide_modules():
    sys.modules["SegmentEditorEffects"] = types.ModuleType("SegmentEditorEffects")
    sys.modules["SegmentEditorEffects"].AbstractScriptedSegmentEditorEffect = AbstractScriptedSegmentEditorEffect
    wrappers = types.ModuleType("qSlicerSegmentationsEditorEffectsPythonQt")
    wrappers.qSlicerSegmentEditorScriptedEffect = ScriptedEffect
    sys.modules[wrappers.__name__] = wrappers
    modes = [f"ModificationMode{name}" for name in ("Set", "Add", "Remove")]
    slicer.qSlicerSegmentEditorAbstractEffect = types.SimpleNamespace(
        **{mode: getattr(slicer.vtkSlicerSegmentEditorLogic, mode) for mode in modes}
    )


def _slicers_own(name):
    inert = types.SimpleNamespace(**dict.fromkeys(("activate", "deactivate", "cleanup"), lambda: None))
    return types.SimpleNamespace(name=name, self=lambda: inert)


class SegmentEditor:
    def __init__(self):
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSegmentEditorNode(self._singleton())
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self.setSourceVolumeNode = self.logic.SetSourceVolumeNode
        self.setCurrentSegmentID = self.logic.SetCurrentSegmentID
        self.segmentationNode, self.sourceVolumeNode = self.logic.GetSegmentationNode, self.logic.GetSourceVolumeNode
        self.saveStateForUndo, self.undo, self.redo = self.logic.SaveStateForUndo, self.logic.Undo, self.logic.Redo
        self._effects, self._active, self._observer = {}, None, None

    @staticmethod
    def _singleton():
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        return slicer.mrmlScene.AddNode(node)

    def setSegmentationNode(self, node):
        """For another segmentation, the widget selects the first segment and puts down its tool."""
        if node is not self.segmentationNode():
            self.logic.SetSegmentationNode(node)
            if node and node.GetSegmentation().GetNumberOfSegments():
                self.setCurrentSegmentID(node.GetSegmentation().GetNthSegmentID(0))
            self.setActiveEffectByName("")

    def activeEffect(self):
        return self._active

    def setActiveEffectByName(self, name):
        """Each editor works with its own clone of a registered effect."""
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        if self._active:
            interaction.RemoveObserver(self._observer)
            self._active.self().deactivate()
        if name == "Paint":
            self._effects[name] = _slicers_own(name)
        elif name and name not in self._effects:
            effect = self._effects[name] = _registered[name].self().clone()
            effect._editor, effect._frame = self, QtWidgets.QFrame()
            QtWidgets.QFormLayout(effect._frame)
        self._active = self._effects.get(name)
        self.logic.GetSegmentEditorNode().SetActiveEffectName(name)
        if self._active:
            interaction.SwitchToViewTransformMode()
            self._active.self().activate()
            self._observer = interaction.AddObserver(interaction.InteractionModeChangedEvent, self._interactionChanged)

    def _interactionChanged(self, interaction, _):
        if hasattr(self._active.self(), "interactionNodeModified"):
            self._active.self().interactionNodeModified(interaction)
        elif interaction.GetCurrentInteractionMode() != interaction.ViewTransform:
            self.setActiveEffectByName("")

    def close(self):
        self.setActiveEffectByName("")
        while self._effects:
            self._effects.popitem()[1].self().cleanup()
