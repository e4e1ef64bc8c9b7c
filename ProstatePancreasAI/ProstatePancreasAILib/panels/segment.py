import slicer

from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import model_folder
from prostate_pancreas_ai.structures import ORGANS
from prostate_pancreas_ai.wording import result_lines

from ..logic.job import Result
from ..scene.markups import addMarkupsNode, startPlacing
from ..scene.views import openInSegmentEditor, showCase
from .form import BOXES, VOLUMES, Form
from .panel import Panel


class SegmentPanel(Panel):
    title = "Segment"

    def build(self, form: Form) -> None:
        defaults = [organ.default_model for organ in ORGANS.values()]
        cards = sorted(self.logic.models(), key=lambda card: [*defaults, card.name].index(card.name))
        self.volume = form.node("Volume", "Volume", VOLUMES, "An axial T2 MRI of the prostate, or an abdominal CT.")
        self.model = form.choice(
            "Model", "Segment.Model", {card.name: card.description for card in cards}, "What to segment."
        )
        self.advanced = advanced = form.section("Advanced")
        self.roi = advanced.node(
            "Search in", "Segment.Roi", BOXES, "Look for the organ only inside this box.", "The whole scan"
        )
        self.threshold = advanced.number(
            "Threshold",
            "Segment.Threshold",
            0,
            (0, 0.95),
            0.05,
            "The probability at the organ's edge. Lower gives larger masks.",
            "The model's own",
        )
        self.correctBias = advanced.flag(
            "Correct the MRI's bias first", "Segment.CorrectBias", "With the Hadamard U-Net. The volume is not changed."
        )
        self.folder = advanced.path(
            "Own model", "Segment.Folder", "A folder with a model.json, used instead of the model above.", folder=True
        )
        self.python = advanced.path(
            "External Python", "", "A Python of your own that has this project installed.", folder=False
        )
        self.python.currentPath = self.logic.runtime.externalPython
        self.python.connect("currentPathChanged(QString)", self._setPython)
        self.runButton, self.editButton = form.buttons(
            ("Segment", "Make a new segmentation. Existing ones are never changed.", self.run),
            ("Edit in Segment Editor", "Correct the latest result by hand.", self.edit),
        )

    def _setPython(self, path: str) -> None:
        self.logic.runtime.externalPython = path

    def refresh(self) -> None:
        self.allow(self.runButton, (self.volume.currentNode(), "Load a scan first."))
        self.allow(self.editButton, (self.settings.node.GetNodeReference("Segment.Result"), "Segment a scan first."))

    def run(self) -> None:
        volume, model = self.volume.currentNode(), self.folder.currentPath or self.model.currentData
        arguments = (
            volume,
            ModelCard.read(model_folder(model)).organ,
            model,
            self.threshold.value or None,
            self.roi.currentNode(),
            self.correctBias.checked,
        )

        def show(result: Result) -> None:
            for key in ("Segment.Result", "Compare.Prediction"):
                self.settings.setNode(key, result.node)
            showCase(volume, result.node)
            self.status.text = "\n".join(result_lines(result.summary))

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(*arguments), show))

    def edit(self) -> None:
        openInSegmentEditor(self.settings.node.GetNodeReference("Segment.Result"))

    def declined(self, message: str) -> None:
        if self.roi.currentNode():
            super().declined(message)
        elif slicer.util.confirmYesNoDisplay(f"{message}\n\nDraw an ROI around the organ now?"):
            self.roi.setCurrentNode(addMarkupsNode(BOXES[0], "Search region"))
            self.advanced.widget.collapsed = False
            startPlacing(self.roi.currentNode())
            self.status.text = "Draw the box in a slice view, adjust it in the others, and press Segment again."
