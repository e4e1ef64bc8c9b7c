"""The module's entry. Slicer runs this file at startup, so everything else is imported when first needed."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class ProstatePancreasAI(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Prostate and Pancreas AI"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations", "SegmentEditor", "Terminologies", "Markups"]
        parent.contributors = ["The ProstatePancreasAI contributors"]
        parent.helpText = (
            "Segment the prostate on MRI and the pancreas on CT, correct the masks, compare them with manual ones, "
            "train on them, and score suspected cancer. Scans stay on this computer. For research only."
        )
        parent.acknowledgementText = "Each model's card credits the public data that it was trained on."
        # A saved scene needs our zone codes and our layout even if the panel is never opened.
        slicer.app.connect("startupCompleted()", self.prepareScene)
        slicer.app.connect("startupCompleted()", self.registerEditorEffect)

    def registerEditorEffect(self) -> None:
        from ProstatePancreasAILib.ProstatePancreasEffects.ProstatePancreasAssistEffect import newEffect

        newEffect().self().register()

    def prepareScene(self) -> None:
        from ProstatePancreasAILib.scene.layouts import registerLayouts

        registerLayouts()
        slicer.modules.terminologies.logic().LoadTerminologyFromFile(
            self.resourcePath("Terminology/ProstatePancreasAI.term.json")
        )


class ProstatePancreasAILogic(ScriptedLoadableModuleLogic):
    """Every task's logic, for the panels and for the Python console."""

    def __init__(self) -> None:
        from ProstatePancreasAILib import logic

        ScriptedLoadableModuleLogic.__init__(self)
        self.segmentation = logic.SegmentationLogic()
        self.assist = logic.AssistLogic()
        self.biasCorrection = logic.BiasCorrectionLogic()
        self.comparison = logic.ComparisonLogic()
        self.review = logic.ReviewLogic()
        self.training = logic.TrainingLogic()
        self.classification = logic.ClassificationLogic()
        self.measurement = logic.MeasurementLogic()


class ProstatePancreasAIWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from ProstatePancreasAILib.panels.tabs import Tabs

        ScriptedLoadableModuleWidget.setup(self)
        slicer.modules.ProstatePancreasAIInstance.prepareScene()
        self.logic = ProstatePancreasAILogic()
        self.tabs = Tabs(self.logic)
        self.layout.addWidget(self.tabs.widget)

    def enter(self) -> None:
        self.tabs.enter()

    def cleanup(self) -> None:
        self.tabs.cleanup()


class ProstatePancreasAITest(ScriptedLoadableModuleTest):
    def test_segmentAndCompareAPhantom(self) -> None:
        from ProstatePancreasAILib.selftest import runSelfTest

        runSelfTest(self)
