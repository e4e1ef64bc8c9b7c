from typing import Any

from ..scene.case import MASK, SCAN, Selection
from .form import SEGMENTATIONS, VOLUMES, Form
from .prompting import PromptingPanel
from .segment_choice import SegmentChoice


class AssistPanel(PromptingPanel):
    title = "Assist"
    purpose = "Outline or correct any structure with a box and clicks. The Segment Editor has this too, as an effect."

    def addScanRows(self, form: Form) -> None:
        self.volume = form.node("Scan", SCAN, VOLUMES, "Any CT or MRI volume.")
        self.volume.connect("currentNodeChanged(vtkMRMLNode*)", self.clear)

    def addTargetRows(self, form: Form) -> None:
        self.segmentation = form.node("Mask", MASK, SEGMENTATIONS, "The mask to work on.", "A new one")
        self.segment = SegmentChoice(form, self.settings, self.guard)
        self.settings.onCaseChanged.append(self._promptsChanged)

    def scan(self) -> Any:
        return self.case.scan

    def target(self) -> Selection:
        return self.case.selected

    def change(self, operation: str) -> None:
        node, segmentId = self.target()
        node = node or self.case.ensureSegmentation()
        self.case.select(Selection(node, self.logic.apply(node, segmentId, operation)))
        node.SetDisplayVisibility(True)
        self.settings.caseChanged()
