from prostate_pancreas_ai.wording import result_lines

from ..logic.job import Result
from ..scene.views import showCase, showPlot
from .form import MASKS, VOLUMES, Form
from .panel import Panel


class ClassifyPanel(Panel):
    title = "Classify"

    def build(self, form: Form) -> None:
        self.volume = form.node("Volume", "Volume", VOLUMES, "A contrast-enhanced abdominal CT.")
        self.mask = form.node(
            "Pancreas", "Classify.Mask", MASKS, "Your own mask of the pancreas, tumor included.", "Found by the AI"
        )
        advanced = form.section("Advanced")
        self.steps = advanced.flag(
            "Keep each preprocessing step as a volume", "Classify.Steps", "Shows what the network is given."
        )
        self.folder = advanced.path(
            "Own model", "Classify.Folder", "A folder with a model.json, used instead of ours.", folder=True
        )
        (self.runButton,) = form.buttons(
            ("Classify", "Make probability and attention volumes, a plot and a table.", self.run)
        )

    def refresh(self) -> None:
        self.allow(self.runButton, (self.volume.currentNode(), "Load a scan first."))

    def run(self) -> None:
        volume = self.volume.currentNode()
        arguments = (volume, self.mask.currentNode(), self.folder.currentPath, self.steps.checked)

        def show(result: Result) -> None:
            showCase(volume, overlay=result.nodes["probability"])
            showPlot(result.nodes["plot"])
            self.status.text = "\n".join(result_lines(result.summary))

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.startPancreas(*arguments), show))
