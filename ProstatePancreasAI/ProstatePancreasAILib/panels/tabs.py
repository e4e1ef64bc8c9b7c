"""The module's panel: one tab for each task."""

from typing import Any

import qt

from .assist import AssistPanel
from .bias import BiasCorrectionPanel
from .classify import ClassifyPanel
from .compare import ComparePanel
from .review import ReviewPanel
from .segment import SegmentPanel
from .settings import Settings


class Tabs:
    def __init__(self, logic: Any) -> None:
        self.widget = qt.QTabWidget()
        self.settings = Settings(logic.getParameterNode)
        self.segment = SegmentPanel(logic.segmentation, self.settings)
        self.assist = AssistPanel(logic.assist, self.settings)
        self.compare = ComparePanel(logic.comparison, self.settings)
        self.review = ReviewPanel(logic.review, self.settings)
        self.bias = BiasCorrectionPanel(logic.biasCorrection, self.settings)
        self.classify = ClassifyPanel(logic.classification, self.settings)
        self.panels = [self.segment, self.assist, self.compare, self.review, self.bias, self.classify]
        for panel in self.panels:
            self.widget.addTab(panel.widget, panel.title)
        self.widget.connect("currentChanged(int)", self._tabChanged)
        self.review.assistButton.connect("clicked()", lambda: self.widget.setCurrentWidget(self.assist.widget))

    def _tabChanged(self, index: int) -> None:
        self.assist.setActive(self.panels[index] in (self.assist, self.review))

    def cleanup(self) -> None:
        self.settings.cleanup()
        for panel in self.panels:
            panel.cleanup()
