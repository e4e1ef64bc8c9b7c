from ..logic.job import Result
from ..scene.views import showCase
from .form import MASKS, VOLUMES, Form
from .panel import NO_SCAN, Panel

METHODS = {
    "": "The one that suits the scan",
    "n4": "N4, for any MRI",
    "hadamard": "Hadamard U-Net, for axial prostate MRI",
}


class BiasCorrectionPanel(Panel):
    title = "Bias"
    purpose = "Even out the brightness of an MRI."

    def build(self, form: Form, below: Form) -> None:
        self.volume = form.node("Scan", "Volume", VOLUMES, "An MRI.")
        self.method = form.choice("Method", "Bias.Method", METHODS, "The network is many times faster.")
        self.advanced = advanced = form.section("Advanced")
        self.mask = advanced.node("Mask", "Bias.Mask", MASKS, "Estimate the field only here.", "All tissue")
        self.n4 = {
            "shrink": advanced.number("Shrink factor", "Bias.Shrink", 4, (1, 16), 1, "Larger is faster."),
            "levels": advanced.number("Levels", "Bias.Levels", 4, (1, 6), 1, "More levels follow a finer field."),
            "iterations": advanced.number("Iterations", "Bias.Iterations", 50, (1, 500), 1, "For each level."),
        }
        self.runButton = form.mainButton(
            "Correct bias", "Make a corrected volume and its field. The input is not changed.", self.run
        )

    def refresh(self) -> None:
        self.advanced.widget.visible = self.method.currentData == "n4"
        self.allowMain(self.runButton, (self.volume.currentNode(), NO_SCAN))

    def run(self) -> None:
        volume, method = self.volume.currentNode(), self.method.currentData
        n4 = (
            {"mask": self.mask.currentNode()} | {name: round(box.value) for name, box in self.n4.items()}
            if method == "n4"
            else {}
        )

        def show(result: Result) -> None:
            self.settings.setNode("Volume", result.node)
            showCase(result.node)
            self.showSummary(result.summary)

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(volume, method or None, **n4), show))
