"""The module's panel: one tab for each task."""

from typing import Any

import qt

from ..logic.workers import WARM
from .assist import AssistPanel
from .bias import BiasCorrectionPanel
from .case_watcher import CaseWatcher
from .classify import ClassifyPanel
from .compare import ComparePanel
from .computer import ComputerSettings
from .exam import ExamFollower
from .form import Form
from .measure import MeasurePanel
from .review import ReviewPanel
from .segment import SegmentPanel
from .settings import Settings
from .train import TrainPanel


class Tabs:
    def __init__(self, logic: Any) -> None:
        self.widget, self.pages, below = qt.QWidget(), qt.QTabWidget(), qt.QWidget()
        # Every tab stays in sight, in as narrow a panel as can hold them.
        self.pages.usesScrollButtons, self.pages.styleSheet = False, "QTabBar::tab { padding: 5px 4px; }"
        column = qt.QVBoxLayout(self.widget)
        column.setContentsMargins(0, 0, 0, 0)
        for part in (self.pages, below):
            column.addWidget(part)
        self.settings = Settings(logic.getParameterNode)
        self.segment = SegmentPanel(logic.segmentation, self.settings)
        self.assist = AssistPanel(logic.assist, self.settings)
        self.compare = ComparePanel(logic.comparison, self.settings)
        self.review = ReviewPanel(logic.review, self.settings, self.assist)
        self.train = TrainPanel(logic.training, self.settings)
        self.bias = BiasCorrectionPanel(logic.biasCorrection, self.settings)
        self.classify = ClassifyPanel(logic.classification, self.settings)
        self.measure = MeasurePanel(logic.measurement, self.settings)
        # In the order of the work: one scan first, then a cohort.
        self.panels = [self.bias, self.segment, self.assist, self.classify, self.measure]
        self.panels += [self.compare, self.review, self.train]
        self.follower = ExamFollower(self.settings)
        self.watcher = CaseWatcher(self.settings)
        self.computer = ComputerSettings(Form(below, self.settings, self.segment.guard))
        for panel in self.panels:
            self.pages.addTab(panel.widget, panel.title)
        self.pages.setCurrentWidget(self.segment.widget)
        self.segment.setOpen(True)
        self.settings.caseChanged()
        self.pages.connect("currentChanged(int)", self._tabChanged)
        self.review.assistButton.connect("clicked()", lambda: self.pages.setCurrentWidget(self.assist.widget))

    def _tabChanged(self, index: int) -> None:
        for panel in self.panels:
            if panel.isOpen:
                panel.setOpen(False)
        self.panels[index].setOpen(True)
        annotating = self.panels[index] in (self.assist, self.review)
        self.assist.setActive(annotating)
        self.review.shortcuts.tabIsOpen = annotating
        # A model may have been trained or added on the command line meanwhile.
        self.settings.modelsChanged()

    def enter(self) -> None:
        """The case may have been edited in another module."""
        self.settings.caseChanged()

    def cleanup(self) -> None:
        self.settings.cleanup()
        self.follower.cleanup()
        self.watcher.cleanup()
        for panel in self.panels:
            panel.cleanup()
        WARM.stop()
