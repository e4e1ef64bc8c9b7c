"""The Segment Editor module's own editor. Its selection and its undo are the case's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer

from .modules import moduleIsOpen

_MODULE = "SegmentEditor"


def editorNode() -> Any:
    """The editor's settings, without the second that it takes to build its widget. The module adopts this node."""
    node = slicer.mrmlScene.GetSingletonNode(_MODULE, "vtkMRMLSegmentEditorNode")
    if node is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(_MODULE)
        node = slicer.mrmlScene.AddNode(node)
    return node


def editorWidget() -> Any:
    return slicer.util.getModuleWidget(_MODULE).editor


def editorIsOpen() -> bool:
    return moduleIsOpen(_MODULE)


def isBeingEdited(segmentation: Any) -> bool:
    return segmentation is not None and editorIsOpen() and editorNode().GetSegmentationNode() is segmentation


@contextmanager
def _keepingScansInView() -> Iterator[None]:
    """Given a new source volume, the Segment Editor would put it into the views of the ADC and high b too."""
    shown = [(view, view.GetBackgroundVolumeID()) for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")]
    yield
    for view, volumeId in shown:
        if volumeId:
            view.SetBackgroundVolumeID(volumeId)


def activeEffectName() -> str:
    return (editorNode().GetActiveEffectName() or "") if editorIsOpen() else ""


def selectInEditor(segmentation: Any, segmentId: str, volume: Any) -> Any:
    """Returns the editor. Its tool stays in hand, though the editor drops it for each other segmentation."""
    editor, effect = editorWidget(), activeEffectName()
    with _keepingScansInView():
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        if segmentId:
            editor.setCurrentSegmentID(segmentId)
        takeUp(effect)
    return editor


def takeUp(effect: str) -> None:
    if effect and editorIsOpen() and effect != activeEffectName():
        with _keepingScansInView():
            editorWidget().setActiveEffectByName(effect)


def openInEditor(segmentation: Any, segmentId: str, volume: Any) -> None:
    # First, since an editor that is opened with no segmentation takes any.
    selectInEditor(segmentation, segmentId, volume)
    with _keepingScansInView():
        slicer.util.selectModule(_MODULE)
