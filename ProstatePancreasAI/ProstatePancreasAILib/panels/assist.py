from typing import Any

import slicer

from ..scene.segmentations import addEmptySegmentationNode
from .form import SEGMENTATIONS, VOLUMES, Form, setChoices
from .prompting import PromptingPanel


class AssistPanel(PromptingPanel):
    title = "Assist"
    purpose = "Outline or correct any structure with a box and clicks. The Segment Editor has this too, as an effect."

    def addScanRows(self, form: Form) -> None:
        self.volume = form.node("Scan", "Volume", VOLUMES, "Any CT or MRI volume.")
        self.volume.connect("currentNodeChanged(vtkMRMLNode*)", self.clear)

    def addTargetRows(self, form: Form) -> None:
        self._observed: Any = None
        self.segmentation = form.node(
            "Segmentation", "Assist.Segmentation", SEGMENTATIONS, "Where the mask goes.", "A new segmentation"
        )
        self.segment = form.choice("Segment", "", {}, "The one segment that changes.")
        self.segment.connect("activated(int)", self._promptsChanged)

    def scan(self) -> Any:
        return self.volume.currentNode()

    def target(self) -> tuple[Any, str]:
        return self.segmentation.currentNode(), self.segment.currentData

    def _listSegments(self, *_: Any) -> None:
        node = self.segmentation.currentNode()
        if node is not self._observed:
            self.settings.removeObservers(self._listSegments)
            self._observed = node
            self.segment.clear()
            for event in ("SegmentAdded", "SegmentRemoved", "SegmentModified") if node else ():
                self.settings.addObserver(node, getattr(slicer.vtkSegmentation, event), self._listSegments)
        segments = node.GetSegmentation() if node else None
        names = {key: segments.GetSegment(key).GetName() for key in segments.GetSegmentIDs()} if segments else {}
        setChoices(self.segment, names | {"": "A new segment"})

    def refresh(self) -> None:
        if self.segmentation.currentNode() is not self._observed or not self.segment.count:
            self._listSegments()
        super().refresh()

    def change(self, operation: str) -> None:
        if not self.segmentation.currentNode():
            self.segmentation.setCurrentNode(addEmptySegmentationNode("Assisted", self.volume.currentNode()))
        segmentId = self.logic.apply(self.segmentation.currentNode(), self.segment.currentData, operation)
        self.segmentation.currentNode().SetDisplayVisibility(True)
        self._listSegments()
        self.segment.currentIndex = self.segment.findData(segmentId)
